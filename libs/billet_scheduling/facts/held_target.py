"""The last check of a target that has been held for a probe or a move, before the placement."""

from msgspec.structs import replace

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import needs_of, total_of
from billet_scheduling.model.holds import reserved_by
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.choose import choose_target
from billet_scheduling.select.scope import Scope
from billet_scheduling.state.capacity import account_of
from billet_scheduling.state.pool import Pool


def may_still_use(pool: Pool, workload: Workload, name: str) -> bool:
    """Whether it would still be given this target, which may have changed since it was chosen.

    A fact has only a slice of the pool, so the choice is made again in a pool of this one target.
    The workload has counted in its queue all along, and `actions.held_domains` checks its domains.
    """
    move = workload.eviction if workload.moving_to else None
    if workload.request.gates or (move and move.outside_domain):
        return False
    target, alone = pool.targets[name], Pool(pool.name)
    alone.begin(pool.now)
    alone.load_state(pool.state)
    alone.load_target(
        replace(target, report=replace(target.report, ready=frozenset(), not_ready={}))
    )
    room, own = Availability(PoolIndex(alone)), reserved_by(workload).get(name, {})
    alone.observe(None)
    account = account_of(pool, target)
    room.take(name, total_of((account.starting, account.reserved)), None)
    room.free(name, own)
    together_by = gang.together_by if (gang := workload.request.gang) else None
    scope = Scope(may_probe=workload.phase == "probing", together_by=together_by)
    if choose_target(room, workload, needs_of(own), scope):
        return True
    # Nominees hold room that is not free yet, so they do not count against it.
    for other in map(pool.workloads.__getitem__, pool.reservations[name]):
        if other.phase == "nominated":
            room.free(name, reserved_by(other)[name])
    return choose_target(room, workload, needs_of(own), scope) is not None
