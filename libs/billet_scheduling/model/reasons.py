"""The codes that say why a workload waits, is evicted or was released.

Clients see these codes in events, so they never change. The causes that rule a target out belong
to the filters in `select.filters`.
"""

from enum import StrEnum, auto


class WaitReason(StrEnum):
    QUEUED = auto()
    PAUSED = auto()
    GATED = auto()
    SET_ASIDE = auto()
    UNKNOWN_QUEUE = auto()
    GANG_INCOMPLETE = auto()
    QUOTA = auto()
    CAPACITY_UNKNOWN = auto()
    INSUFFICIENT_CAPACITY = auto()
    NO_ELIGIBLE_TARGET = auto()


class EvictionReason(StrEnum):
    CONSOLIDATION = auto()
    RECLAIM = auto()
    PREEMPT = auto()
    STALE_GANG = auto()
    DRAIN = auto()
    RESIZE = auto()
    REQUESTED = auto()
    REPAIR = auto()
    REBALANCE = auto()
    NOT_READY = auto()
    OVERRUN = auto()


class ReleaseReason(StrEnum):
    DELETED = auto()
    FINISHED = auto()
    REFUSED = auto()
    OVERDUE = auto()
    GONE = auto()
    EXPIRED = auto()
    POOL_REMOVED = auto()


class SkipCause(StrEnum):
    """Why a workload avoids a target for `retry_after`."""

    REFUSED = auto()
    PROBE_GATED = auto()
    PROBE_UNSCHEDULABLE = auto()
    PROBE_TIMEOUT = auto()
    NOT_READY = auto()
