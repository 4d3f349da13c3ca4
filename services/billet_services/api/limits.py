"""What one API process takes. A message also has the contract's limits."""

HEAD_BYTES = 64 * 1024
"""The request line and the headers."""
QUERY_BYTES = 4 * 1024 * 1024
BODY_TIMEOUT_S = 30
REQUESTS = 4000
"""Those under way, with the waits and the streams."""
WAITS = 1000
LONGEST_WAIT_S = 600
STREAMS = 100
STREAM_BACKLOG = 2000
"""The live events that are kept for one reader. Past that, it is served from the stored ones."""
STALLED_READER_S = 30
KEEP_ALIVE_S = 15
