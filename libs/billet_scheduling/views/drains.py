"""How far a target's drain has come, and what it cannot move."""

from billet import queries, subjects
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.intents.targets import existing_target
from billet_scheduling.model.workload import PLACELESS, Workload
from billet_scheduling.select.movers import (
    PAUSED_WORDS,
    Cause,
    MoveTerms,
    first_obstacle,
    with_its_bundle,
)
from billet_scheduling.select.moves import why_no_room
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.current_waits import Waits
from billet_scheduling.views.listed_guests import guests_not_held, unknown_guests
from billet_scheduling.views.workloads import row_of

_WHY = {
    "unknown": "it was never requested, or was released; move or remove it yourself",
    "left": "it was moved or stopped, but the report still lists it; remove it here if it stays",
    "duplicate": "Billet does not have it on this target; remove the copy that is here",
}


def drain_progress(index: PoolIndex, request: queries.DrainRequest) -> queries.Drain:
    pool, waits = index.pool, Waits(lambda: index)
    name = subjects.dotted_name(request.target)
    target = existing_target(pool, "target", name)
    leaving, staying = [], []
    for key in sorted(index.holders.on_target[name]):
        workload = pool.workloads[key]
        row = row_of(pool, workload, waits)
        if workload.phase == "evicting" and workload.target == name:
            leaving.append(queries.WorkloadView(**row))
        else:
            cause, why = why_it_stays(index, workload, name)
            staying.append(queries.Staying(**row, cause=cause, why=why))
    return queries.Drain(
        target=name,
        draining=target.draining,
        leaving=leaving,
        staying=staying,
        unknown=unknown_guests(pool, target),
        listed=[_listed(pool, key, cause) for key, cause in guests_not_held(pool, target)],
        fresh=pool.is_fresh(target),
    )


def _listed(pool: Pool, key: str, cause: str) -> queries.Listed:
    workload = pool.workloads.get(key)
    return queries.Listed(workload=workload.id if workload else key, cause=cause, why=_WHY[cause])


def why_it_stays(index: PoolIndex, workload: Workload, name: str) -> tuple[Cause, str]:
    pool, terms = index.pool, MoveTerms(may_use_reserve=True)
    if workload.phase in PLACELESS or workload.target != name:
        return Cause.TURN, "it is on its way to this target; look again once it has arrived"
    movers = with_its_bundle(index, workload)
    obstacle = first_obstacle(pool, movers, terms)
    if obstacle and obstacle.cause in (Cause.NOT_MOVABLE, Cause.STALE, Cause.NO_ROOM):
        return obstacle.cause, obstacle.words
    if not pool.policy.max_moves:
        return Cause.NOT_MOVABLE, "the pool's max_moves is 0; raise it"
    if pool.state.paused:
        return Cause.PAUSED, PAUSED_WORDS
    if wait := why_no_room(index, movers, terms):
        return Cause.NO_ROOM, wait.message
    if obstacle:
        return obstacle.cause, obstacle.words
    most = pool.policy.max_moves
    return Cause.TURN, f"only {most} may move at a time; wait, or raise max_moves"
