"""The reply that gives a pool at a glance."""

from datetime import datetime

from billet.queries.reply import Reply


class Affected(Reply, frozen=True, kw_only=True):
    """One of the things that a concern is about."""

    name: str
    detail: str = ""
    since: datetime | None = None
    """Since when it has been so, if that is known. For a workload, its latest event."""


class Concern(Reply, frozen=True, kw_only=True):
    """One kind of trouble that needs a person, with all that has it."""

    code: str
    """`paused`, `no_targets`, `action_set_aside`, `stale`, `unhealthy`, `lost`, `listed_twice`,
    `overdue`, `eviction_overdue`, `failover_at_risk`, `broken_constraint`, `drain_blocked`,
    `set_aside`, `unknown_queue` or `never_fits`."""
    message: str
    advice: str
    """What to do next."""
    kind: str
    """What `affected` names: a `workload`, `target`, `domain`, `action` or `pool`."""
    total: int
    affected: list[Affected]
    """The first few of the `total`. It is empty for a concern about the pool itself."""


class Status(Reply, frozen=True, kw_only=True):
    pool: str
    time: datetime
    states: dict[str, int]
    """How many targets are in each state."""
    phases: dict[str, int]
    """How many workloads are in each phase but `released`."""
    reasons: dict[str, int]
    """How many workloads wait for each reason."""
    concerns: list[Concern]
    """All that needs a person. What may be the cause of another comes before it."""
