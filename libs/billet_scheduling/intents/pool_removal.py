"""Removing a pool: `begin`, then `release` for each workload, then `finish`.

A stored pool may be too large for one transaction, so placement spreads these steps over many,
and deletes the rows between them. A dry run takes them all at once.
"""

from msgspec.structs import replace

from billet.errors import Rejected, quoted
from billet.messages import PoolRemoved
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.intents.refs import with_ref
from billet_scheduling.messages.answers import confirm_config
from billet_scheduling.model.pool import PoolState
from billet_scheduling.model.reasons import ReleaseReason
from billet_scheduling.model.workload import Workload
from billet_scheduling.state import lifecycle
from billet_scheduling.state.pool import Pool


def begin(
    pool: Pool, message: PoolRemoved, ref: str | None, holders: int, first: Workload | None
) -> bool:
    """Pause the pool for its removal. For a resend, only answer it, and return False.

    `holders` counts the workloads that hold a target, and `first` is the one with the lowest key.
    Raises `Rejected`.
    """
    if ref in pool.state.removal_refs:
        confirm_config(pool, "pool", pool.name)
        return False
    if first and not (message.force or pool.state.removing):
        others = f" and {holders - 1:,} more hold" if holders > 1 else " holds"
        raise Rejected(
            "in_use",
            f"workload {quoted(first.id)}{others} a target in pool {pool.name}; "
            "release every such workload, or remove the pool with force",
        )
    pool.put_state(replace(pool.state, paused=True, removing=True))
    return True


def release(pool: Pool, workload: Workload) -> None:
    """Tell whoever follows the workload that Billet holds nothing for it. Nothing is destroyed."""
    lifecycle.release(pool, workload, ReleaseReason.POOL_REMOVED)


def finish(pool: Pool, ref: str | None) -> None:
    """Answer the removal of a pool that has no record left, and leave it as if it were new."""
    pool.put_state(PoolState(removal_refs=with_ref(pool.state.removal_refs, ref)))
    pool.changes.removes_pool = True
    confirm_config(pool, "pool", pool.name)


def remove_at_once(index: PoolIndex, message: PoolRemoved, ref: str | None) -> None:
    pool = index.pool
    holders = [key for key, workload in pool.workloads.items() if workload.held_targets]
    if not begin(pool, message, ref, len(holders), pool.workloads.get(min(holders, default=""))):
        return
    index.is_outdated = True
    for key in sorted(pool.workloads):
        if (workload := pool.workloads[key]).phase != "released":
            release(pool, workload)
    pool.clear()
    finish(pool, ref)
