"""The checks of single workloads. Waiting for room or quota is ordinary, and needs nobody."""

from collections.abc import Iterator

from billet.queries import Affected
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.time import to_datetime
from billet_scheduling.model.wording import some_of
from billet_scheduling.model.workload import Workload
from billet_scheduling.views import advice
from billet_scheduling.views.listed_guests import listed_twice
from billet_scheduling.views.status.check import Check, Survey
from billet_scheduling.views.warnings.inventory import Inventory
from billet_scheduling.views.warnings.never_fits import NEVER
from billet_scheduling.views.warnings.requests import all_that_is_checked, why_it_never_fits

_REQUESTS_CHECKED = 200
"""Each different request takes a pass over the targets, so only the oldest few are checked."""
_MAY_LAST = (
    WaitReason.QUOTA,
    WaitReason.CAPACITY_UNKNOWN,
    WaitReason.INSUFFICIENT_CAPACITY,
    WaitReason.NO_ELIGIBLE_TARGET,
)


def _affected(workload: Workload, detail: str) -> Affected:
    return Affected(name=workload.id, detail=detail, since=to_datetime(workload.changed_at))


def _lost(survey: Survey) -> Iterator[Affected]:
    for workload in survey.workloads(lambda workload: workload.phase == "lost"):
        yield _affected(workload, f"lost from {workload.target}")


def _listed_twice(survey: Survey) -> Iterator[Affected]:
    pool = survey.pool
    for workload in survey.workloads(lambda w: w.phase != "released" and listed_twice(pool, w)):
        yield Affected(name=workload.id, detail=f"on {some_of(listed_twice(pool, workload))}")


def _overdue(survey: Survey) -> Iterator[Affected]:
    for workload in survey.workloads(lambda workload: workload.is_overdue):
        yield _affected(workload, f"overdue on {workload.target}")


def _still_evicting(survey: Survey) -> Iterator[Affected]:
    due = survey.pool.now - survey.pool.policy.eviction_timeout_us
    for workload in survey.workloads(lambda w: w.phase == "evicting"):
        if workload.eviction and workload.eviction.since <= due:
            order = f"move to {workload.moving_to}" if workload.moving_to else "stop"
            detail = f"on {workload.target}, and told to {order}"
            since = to_datetime(workload.eviction.since)
            yield Affected(name=workload.id, detail=detail, since=since)


def _waiting_for(survey: Survey, reason: WaitReason) -> Iterator[Affected]:
    for workload in survey.waiting:
        if workload.wait and workload.wait.reason == reason:
            yield _affected(workload, workload.wait.message)


def _never_fitting(survey: Survey) -> Iterator[Affected]:
    waiting = [one for one in survey.waiting if one.wait and one.wait.reason in _MAY_LAST]
    if not waiting:
        return
    fleet, index = Inventory(survey.pool), survey.index()
    why_not: dict[object, str] = {}
    for workload in waiting:
        request = all_that_is_checked(workload)
        if request not in why_not and len(why_not) < _REQUESTS_CHECKED:
            findings = why_it_never_fits(fleet, index, workload)
            why_not[request] = findings[0].message.removeprefix(NEVER) if findings else ""
        if why := why_not.get(request):
            yield _affected(workload, why)


LOST = Check(
    code="lost",
    kind="workload",
    find=_lost,
    one="1 workload is lost",
    many="workloads are lost",
    advice=f"{advice.IF_LOST}.",
)
LISTED_TWICE = Check(
    code="listed_twice",
    kind="workload",
    find=_listed_twice,
    one="1 workload is listed twice",
    many="workloads are listed twice",
    advice=f"{advice.IF_LISTED_TWICE}.",
)
OVERDUE = Check(
    code="overdue",
    kind="workload",
    find=_overdue,
    one="1 workload is overdue",
    many="workloads are overdue",
    advice=f"{advice.IF_OVERDUE}.",
)
EVICTION_OVERDUE = Check(
    code="eviction_overdue",
    kind="workload",
    find=_still_evicting,
    one="1 eviction or move is overdue",
    many="evictions or moves are overdue",
    advice="Check that its provisioner or migrator runs, and read its log. If it only takes this "
    "long, raise the pool's eviction_timeout.",
)
SET_ASIDE = Check(
    code="set_aside",
    kind="workload",
    find=lambda survey: _waiting_for(survey, WaitReason.SET_ASIDE),
    one="1 workload is set aside",
    many="workloads are set aside",
    advice="Report the bug, with what `billet doctor` says. To try it now, request it again.",
)
UNKNOWN_QUEUE = Check(
    code="unknown_queue",
    kind="workload",
    find=lambda survey: _waiting_for(survey, WaitReason.UNKNOWN_QUEUE),
    one="1 workload names a queue that cannot take it",
    many="workloads name a queue that cannot take them",
    advice="Configure its queue, or request it again in another. `{billet} queues` lists them.",
)
NEVER_FITS = Check(
    code="never_fits",
    kind="workload",
    find=_never_fitting,
    one="1 waiting workload can never fit",
    many="waiting workloads can never fit",
    advice="Change its request or the pool, or release it. `{billet} explain ID` has the figures.",
)
