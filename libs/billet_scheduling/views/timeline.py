"""A workload's history, as far as its record has it: the request, and the latest attempt.

The events hold all of it, but their subjects name no workload, so finding one's would mean
reading the whole pool's.
"""

from collections.abc import Iterator

from billet.quantities import format_resources
from billet.queries import Moment
from billet_scheduling.model.time import to_datetime
from billet_scheduling.model.workload import QUEUED, Placement, Relocation, Workload
from billet_scheduling.views.arrival import first_target, has_unrecorded_relocation


def timeline_of(workload: Workload) -> list[Moment]:
    moments = sorted(_moments(workload), key=lambda moment: moment[0])
    return [Moment(time=to_datetime(at), what=what, message=text) for at, what, text in moments]


def _moments(workload: Workload) -> Iterator[tuple[int, str, str]]:
    placement, eviction = workload.placement, workload.eviction
    if workload.arrival:
        # `arrival` is a `seq`, which runs a little ahead of the clock within a batch.
        known = (placement.at if placement else None, workload.short_since, workload.changed_at)
        yield min(workload.arrival, *filter(None, known)), "requested", ""
    if placement:
        yield from _attempt(workload, placement)
    if eviction:
        claimant = f", for {eviction.claimant}" if eviction.claimant else ""
        yield eviction.since, "evicting", f"{eviction.reason}{claimant}: {eviction.rule}"
    for what, resize in (("resizing", workload.resize), ("resize_waiting", workload.next_resize)):
        if resize:
            sizes = (f"{r}={amount}" for r, amount in format_resources(resize.resources).items())
            yield resize.since, what, f"to {', '.join(sizes)}"
    if workload.refusal:
        yield workload.refusal.at, "refused", workload.refusal.message
    for name, departure in sorted(workload.departures.items()):
        yield departure.since, "leaving", f"{name}; waiting for a report that shows it gone"
    if workload.missing_since:
        yield workload.missing_since, "missing", f"{workload.target} stopped listing it"
    yield from _latest(workload)


def _attempt(workload: Workload, placement: Placement) -> Iterator[tuple[int, str, str]]:
    what = "placed" if placement.decision else "adopted"
    if has_unrecorded_relocation(workload):
        yield placement.at, what, ""
        yield workload.since, "moved", f"to {placement.target}"
        return
    before = (
        f"; before that it was on {placement.previous_target}" if placement.previous_target else ""
    )
    yield placement.at, what, f"on {first_target(workload)}{before}"
    yield from map(_relocated, placement.relocations)


def _relocated(one: Relocation) -> tuple[int, str, str]:
    if one.source == one.target:
        return one.at, "found", f"on {one.target} again"
    if one.move:
        return one.at, "moved", f"from {one.source} to {one.target}: {one.move.rule}"
    return one.at, "drifted", f"from {one.source} to {one.target}"


def _latest(workload: Workload) -> Iterator[tuple[int, str, str]]:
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
            yield at, "running", f"a report of {target} listed it as ready"
        case "lost":
            yield at, "lost", f"{target} no longer reports it, so Billet freed its room"
        case "released":
            outcome = ", and failed" if workload.failed else ""
            yield workload.since, "released", f"{workload.release_reason}{outcome}"
