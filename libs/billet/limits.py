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
POD_SETS = 8
PODS = 10_000
"""In all the sets of one workload."""
DEVICES = 256
"""Of one resource, on one target."""
NODE_GROUPS = 1024
NODES = 10_000
"""In all the groups of one target. It is also the most that one group's `can_add` may be."""
QUEUE_DEPTH = 16
PAGE_SIZE = 500
WARNINGS = 20
"""A reply has at most this many. The rest are left out."""
