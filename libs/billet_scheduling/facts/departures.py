"""When a workload has left a target, and when it turns out to be there after all.

Reports lag, so a target goes on listing a workload for a while after it has left. Such a listing
is neither adoption nor drift. But the workload may really have come back, or the provisioner may
have been wrong. Two successive reports of each target settle that.
"""

from msgspec.structs import replace

from billet_scheduling.model.target import Target
from billet_scheduling.model.workload import PRESENT, Departure, Workload
from billet_scheduling.state import lifecycle
from billet_scheduling.state.pool import Pool

_REPORTS_TO_SETTLE = 2


def is_leaving(pool: Pool, workload: Workload, name: str) -> bool:
    """Whether this target's listing of the workload is only a leftover."""
    departure = workload.departures.get(name)
    if departure is None:
        return False
    if departure.listed < _REPORTS_TO_SETTLE or not _may_return(workload, departure):
        return True
    is_heard_from = workload.phase in PRESENT and pool.is_fresh(pool.targets[workload.target or ""])
    return is_heard_from and departure.omitted < _REPORTS_TO_SETTLE


def has_returned(pool: Pool, workload: Workload, name: str) -> bool:
    """Whether the reports have settled that this attempt is back on a target that it had left."""
    departure, placement = workload.departures.get(name), workload.placement
    is_this_attempt = departure and placement and departure.since > placement.at
    return bool(is_this_attempt) and not is_leaving(pool, workload, name)


def after_report(pool: Pool, workload: Workload, target: Target, *, is_repeat: bool) -> Workload:
    """The workload with its departures as a target's current report leaves them."""
    name, report, observed_at = target.name, target.report, target.observed_at or 0
    is_listed = report.lists(workload.key)
    if is_listed and observed_at <= workload.gone_at and name not in workload.departures:
        # The report was on its way when the ID was released or stopped.
        is_own = workload.phase in PRESENT and name in workload.held_targets
        return workload if is_own else lifecycle.leaving(pool, workload, [name], workload.gone_at)
    departures = dict(workload.departures)
    for other, departure in workload.departures.items():
        if observed_at <= departure.since:
            continue
        # While `finished` names it, a new workload of that ID would be released on arrival.
        is_named = is_listed or workload.key in report.finished
        if other == name and not is_named:
            del departures[name]
        elif is_repeat or not _may_return(workload, departure):
            continue
        elif other == name:
            departures[name] = replace(departure, listed=_counted(departure.listed, is_named))
        elif name == workload.target:
            omitted = _counted(departure.omitted, not is_listed)
            departures[other] = replace(departure, omitted=omitted)
    if departures == workload.departures:
        return workload
    return replace(workload, departures=departures)


def _may_return(workload: Workload, departure: Departure) -> bool:
    """Whether a listing on a target that it left may be the present attempt.

    A copy from an earlier attempt that is slow to stop is not. But it is the only copy there is if
    the present attempt is lost, or is a restart that nobody has begun.
    """
    has_begun = workload.phase in PRESENT and workload.placement and workload.placement.confirmed
    if workload.is_restart and not has_begun:
        return True
    if workload.phase not in PRESENT or workload.placement is None:
        return workload.phase == "lost"
    return departure.since > workload.placement.at


def _counted(so_far: int, agrees: bool) -> int:
    return min(so_far + 1, _REPORTS_TO_SETTLE) if agrees else 0
