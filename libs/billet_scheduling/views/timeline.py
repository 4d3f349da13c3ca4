"""A workload's timeline: its past from its stays, and its request and present from its record.

Stays may be missing, because they were deleted or are from before history was recorded. The
latest attempt is then taken from the record too.
"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from billet.quantities import format_resources
from billet.queries import Moment
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.stay import IN_PLACE, Cause, Stay
from billet_scheduling.model.time import NEVER, to_datetime
from billet_scheduling.model.workload import QUEUED, Placement, Relocation, Workload
from billet_scheduling.views.arrival import first_target, has_unrecorded_relocation

_Moment = tuple[int, str, str]
_NEW_ATTEMPT = (Cause.PLACED, Cause.ADOPTED)


def timeline_of(workload: Workload, stays: Sequence[Stay] = ()) -> list[Moment]:
    """`stays` are the latest of its ID, the oldest first."""
    own = [stay for stay in stays if stay.arrival == workload.arrival]
    past = list(_past(workload, own))
    told = {moment[:2] for moment in past}
    present = [moment for moment in _present(workload, own) if moment[:2] not in told]
    moments = sorted((*past, *present), key=lambda moment: moment[0])
    return [Moment(time=to_datetime(at), what=what, message=text) for at, what, text in moments]


def _past(workload: Workload, stays: list[Stay]) -> Iterator[_Moment]:
    placement, first = workload.placement, stays[0].began_at if stays else NEVER
    if workload.arrival:
        # `arrival` is a `seq`, which runs a little ahead of the clock within a batch.
        known = (placement.at if placement else None, workload.short_since, workload.changed_at)
        yield min(workload.arrival, first, *filter(None, known)), "requested", ""
    if placement and _lacks_its_placement(workload, stays):
        yield from (moment for moment in _attempt(workload, placement) if moment[0] <= first)
    before = None
    for stay, after in zip_longest(stays, stays[1:]):
        if stay.attempt == workload.attempt and placement:
            before = placement.previous_target
        if stay.began_by in _NEW_ATTEMPT:
            yield stay.began_at, str(stay.began_by), f"on {stay.target}{_after(before)}"
        if stay.ready_at and _adds_a_ready_moment(workload, stay):
            yield stay.ready_at, "running", _listed_as_ready(stay.target)
        yield from _end_of(stay, after)
        before = stay.target


def _lacks_its_placement(workload: Workload, stays: list[Stay]) -> bool:
    """Whether the stay that began its latest attempt is not among these."""
    return not any(
        one.attempt == workload.attempt and one.began_by in _NEW_ATTEMPT for one in stays
    )


def _adds_a_ready_moment(workload: Workload, stay: Stay) -> bool:
    """False if the stay before has that moment already, or if `_latest` will give it."""
    was_ready = stay.began_by in IN_PLACE and stay.ready_at == stay.began_at
    return not was_ready and (stay.ending is not None or workload.phase != "running")


def _end_of(stay: Stay, after: Stay | None) -> Iterator[_Moment]:
    at, ending, target = stay.ended_at, stay.ending, stay.target
    if not (at and ending):
        return
    if stay.ordered_at:
        yield stay.ordered_at, "evicting", _why(ending.reason, ending.claimant, ending.message)
    match ending.cause:
        case Cause.MOVED:
            yield at, "moved", f"from {target} to {ending.to}: {ending.message}"
        case Cause.DRIFTED:
            yield at, "drifted", f"from {target} to {ending.to}"
        case Cause.RESIZED if after:
            sizes = f"from {_size(stay.size)} to {_size(after.size)}"
            yield at, "resized", f"{sizes}, as {ending.reason}"
        case Cause.CHANGED:
            yield at, "changed", f"its {ending.message}"
        case Cause.EVICTED:
            yield at, "evicted", f"from {target}"
        case Cause.STOPPED:
            yield at, "stopped", f"on {target}, by its provisioner"
        case Cause.REFUSED:
            yield at, "refused", ending.message or ""
        case Cause.TARGET_FAILED:
            yield at, "target_failed", f"{target} was declared to have failed"
        case Cause.LOST:
            yield at, "lost", _no_longer_reported(target)
    if after and after.began_by == Cause.FOUND:
        yield after.began_at, "found", f"on {after.target}{' again' * (after.target == target)}"


def _present(workload: Workload, stays: list[Stay]) -> Iterator[_Moment]:
    if eviction := workload.eviction:
        yield eviction.since, "evicting", _why(eviction.reason, eviction.claimant, eviction.rule)
    for what, resize in (("resizing", workload.resize), ("resize_waiting", workload.next_resize)):
        if resize:
            yield resize.since, what, f"to {_size(resize.resources)}"
    if workload.refusal:
        yield workload.refusal.at, "refused", workload.refusal.message
    for name, departure in sorted(workload.departures.items()):
        yield departure.since, "leaving", f"{name}; waiting for a report that shows it gone"
    if workload.missing_since:
        yield workload.missing_since, "missing", f"{workload.target} stopped listing it"
    # The last stay has the time of a loss. The record has only that of its latest event.
    if not (workload.phase == "lost" and stays):
        yield from _latest(workload)


def _attempt(workload: Workload, placement: Placement) -> Iterator[_Moment]:
    what = "placed" if placement.decision else "adopted"
    if has_unrecorded_relocation(workload):
        yield placement.at, what, ""
        yield workload.since, "moved", f"to {placement.target}"
        return
    yield placement.at, what, f"on {first_target(workload)}{_after(placement.previous_target)}"
    yield from map(_relocated, placement.relocations)


def _relocated(one: Relocation) -> _Moment:
    if one.source == one.target:
        return one.at, "found", f"on {one.target} again"
    if one.move:
        return one.at, "moved", f"from {one.source} to {one.target}: {one.move.rule}"
    return one.at, "drifted", f"from {one.source} to {one.target}"


def _latest(workload: Workload) -> Iterator[_Moment]:
    at, target, placement = workload.changed_at, workload.target, workload.placement
    match workload.phase:
        case "waiting":
            yield workload.short_since or at, "waiting", (workload.wait or QUEUED).reason
        case "probing" | "nominated":
            yield workload.since, workload.phase, f"on {target}"
        case "placed" if workload.is_overdue:
            yield at, "overdue", f"{target} did not list it within provision_timeout"
        case "placed" if placement and placement.confirmed:
            # An adoption or a relocation is its own confirmation.
            if placement.decision and not placement.relocations:
                yield at, "confirmed", f"on {target}"
        case "running" if workload.turned_not_ready:
            yield at, "not_ready", f"it was ready, and then {target} listed it as not ready"
        case "running":
            yield at, "running", _listed_as_ready(target)
        case "lost":
            yield at, "lost", _no_longer_reported(target)
        case "released":
            outcome = ", and failed" if workload.failed else ""
            yield workload.since, "released", f"{workload.release_reason}{outcome}"


def _why(reason: str | None, claimant: str | None, rule: str | None) -> str:
    return f"{reason}, for {claimant}: {rule}" if claimant else f"{reason}: {rule}"


def _after(previous_target: str | None) -> str:
    return f"; before that it was on {previous_target}" if previous_target else ""


def _size(amounts: Amounts) -> str:
    pairs = (f"{resource}={amount}" for resource, amount in format_resources(amounts).items())
    return ", ".join(pairs) or "nothing"


def _listed_as_ready(target: str | None) -> str:
    return f"a report of {target} listed it as ready"


def _no_longer_reported(target: str | None) -> str:
    return f"{target} no longer reports it, so Billet freed its room"
