"""The contract's limits. Past one, a message is rejected as `too_large`."""

MESSAGE_BYTES = 512 * 1024
METADATA_BYTES = 4 * 1024
REF_LENGTH = 128
POOL_NAME_LENGTH = 63
NAME_LENGTH = 253
WORKLOAD_ID_LENGTH = 512
RESOURCE_NAMES = 64
ITEMS = 64
"""Labels, taints, tolerations or gates on one object."""
QUANTITY = 1024**5
GANG_SIZE = 4096
QUEUE_DEPTH = 16
PAGE_SIZE = 500
WARNINGS = 20
"""A reply has at most this many. The rest are left out."""
