"""How far a target's drain has come, and what it cannot move."""

from billet import queries, subjects
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.intents.targets import unknown_target
from billet_scheduling.model.time import SECOND
from billet_scheduling.model.workload import PLACELESS, Workload
from billet_scheduling.select.move_destination import destination, why_no_destination
from billet_scheduling.select.trial import Trial
from billet_scheduling.state.min_runtime import safe_until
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
    if (target := pool.live_target(name)) is None:
        raise unknown_target("target", name)
    leaving, staying = [], []
    for key in sorted(index.holders.on_target[name]):
        workload = pool.workloads[key]
        row = row_of(pool, workload, waits)
        if workload.phase == "evicting" and workload.target == name:
            leaving.append(queries.WorkloadView(**row))
        else:
            cause, why = _why_it_stays(index, workload, name)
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


def _why_it_stays(index: PoolIndex, workload: Workload, name: str) -> tuple[str, str]:
    pool = index.pool
    if workload.phase in PLACELESS or workload.target != name:
        return "turn", "it is on its way to this target; look again once it has arrived"
    if not workload.request.movable:
        return "not_movable", "it is not movable; request it again as movable, or release it"
    if not pool.policy.max_moves:
        return "not_movable", "the pool's max_moves is 0; raise it"
    if pool.state.paused:
        return "paused", "the pool is paused; run `billet resume` to move anything"
    if destination(Trial(index), workload) is None:
        return "no_room", why_no_destination(Trial(index), workload).message
    if (until := safe_until(pool, workload)) > pool.now:
        has_refused = until == workload.spared_until
        cause = "it refused to stop" if has_refused else "it is younger than the pool's min_runtime"
        return "protected", f"{cause}; wait {-(-(until - pool.now) // SECOND)} s for it to be moved"
    return "turn", f"only {pool.policy.max_moves} may move at a time; wait, or raise max_moves"
