"""Adopting a workload, or following it, when reports show it somewhere unexpected."""

from msgspec.structs import replace

from billet.events import WorkloadNotReady
from billet_scheduling.facts.departures import is_leaving
from billet_scheduling.facts.listed import follow_request, to_adopt
from billet_scheduling.facts.sizes import follow_size
from billet_scheduling.model.reasons import ReleaseReason
from billet_scheduling.model.target import Target
from billet_scheduling.model.workload import PLACELESS, PRESENT, Workload
from billet_scheduling.state import lifecycle, resizing
from billet_scheduling.state.events import announce
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload


def reconcile(pool: Pool, workload: Workload) -> Workload:
    """Bring a workload into line with the stored reports, and store it."""
    if workload.phase != "released" and (found := _found_on(pool, workload)):
        if workload.phase in PLACELESS:
            workload = lifecycle.place(
                pool, workload, found.name, None, workload.hardware_on(found.name)
            )
        else:
            workload = lifecycle.relocate(
                pool, workload, found.name, workload.hardware_on(found.name)
            )
    if workload.phase in PRESENT and workload.target:
        workload = _follow_own_report(pool, workload, pool.targets[workload.target])
        # A resize that needed a move is ordered once the workload has arrived.
        resize = workload.resize
        if resize and not (resize.is_ordered or resize.done_at or workload.phase == "evicting"):
            return resizing.order(pool, workload)
    return store_workload(pool, workload)


def adopt_if_listed(pool: Pool, key: str) -> None:
    if workload := to_adopt(pool, key, pool.workloads.get(key)):
        reconcile(pool, workload)


def lose_or_release(pool: Pool, workload: Workload) -> Workload:
    """Its target no longer has it. If nobody requested it, nobody is waiting to hear of it."""
    if workload.request.from_report and not _found_on(pool, replace(workload, phase="lost")):
        # With no target it is not leaving there, so it is adopted anew if it comes back.
        return lifecycle.release(pool, replace(workload, target=None), ReleaseReason.GONE)
    return lifecycle.lose(pool, workload)


def _found_on(pool: Pool, workload: Workload) -> Target | None:
    """The target where the reports put it, if Billet does not have it there already."""
    names = pool.listed_on.get(workload.key, ())
    listing = [pool.targets[name] for name in names if not is_leaving(pool, workload, name)]
    if workload.phase not in PLACELESS:
        listing = [target for target in listing if pool.is_fresh(target)]
    if workload.phase in PRESENT and any(target.name == workload.target for target in listing):
        return None
    expected = workload.moving_to or workload.target
    return min(
        listing,
        key=lambda target: (target.name != expected, -(target.observed_at or 0), target.name),
        default=None,
    )


def _follow_own_report(pool: Pool, workload: Workload, target: Target) -> Workload:
    """Note whether its own target's report omits it, lists it, or lists it as ready."""
    if not target.report.lists(workload.key):
        if workload.seen and workload.missing_since is None and pool.is_fresh(target):
            return replace(workload, missing_since=pool.now)
        return workload
    assert workload.placement
    if not workload.seen or workload.missing_since is not None:
        placement = replace(workload.placement, confirmed=True)
        workload = replace(
            workload,
            seen=True,
            missing_since=None,
            placement=placement,
            in_stores={},
            is_restart=False,
        )
    if target.report.details or workload.resize:
        workload = follow_request(workload, target.report.details.get(workload.key))
        workload = follow_size(pool, workload, target)
    is_ready = workload.key in target.report.ready
    workload = _follow_readiness(pool, workload, is_ready=is_ready)
    if not is_ready:
        return workload
    if workload.phase == "placed":
        return lifecycle.mark_running(pool, workload)
    if workload.eviction and workload.eviction.from_phase == "placed":
        return replace(workload, eviction=replace(workload.eviction, from_phase="running"))
    return workload


def _follow_readiness(pool: Pool, workload: Workload, *, is_ready: bool) -> Workload:
    """Tell when a running workload turns not ready, and when it is ready again."""
    if not workload.is_running or workload.turned_not_ready != is_ready:
        return workload
    workload = replace(workload, turned_not_ready=not is_ready)
    if workload.eviction_under_way:
        # It is expected to stop. If the eviction is called off, that event says how it is.
        return workload
    return announce(pool, workload, None if is_ready else WorkloadNotReady)
