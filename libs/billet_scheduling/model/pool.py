"""The record of the pool itself."""

from msgspec import Struct

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.fault import Fault
from billet_scheduling.model.policy import Policy


class PoolState(Struct, frozen=True, kw_only=True):
    policy: Policy = Policy()
    paused: bool = False
    removing: bool = False
    """Its removal has begun, and is not checked again. It is paused meanwhile."""
    removal_refs: tuple[str, ...] = ()
    """The refs of the latest removals of a pool of this name, so that a resend removes nothing."""
    learned: Amounts = {}
    resources: frozenset[str] = frozenset()
    """The resource names in use, which are limited in number."""
    configured_seq: int = 0
    """The `seq` at which the pool or a queue was last configured."""
    last_release: dict[str, int] = {}
    """For each queue with a restrained workload, the `seq` of the latest release in it, or 0."""
    faults: dict[str, Fault] = {}
    """The latest failure of each task."""
    uneven_since: int | None = None
    """Since when the targets' loads have differed by more than the threshold of `rebalance`."""
    too_high: tuple[str, ...] = ()
    """Until evening out begins, the targets that have been too far above the lowest since then."""
    even_since: int | None = None
    """Since when they have not, while evening out has yet to end."""
    attentive: bool = False
    """Placement has work that a new fact could help, so writers must wake it."""
