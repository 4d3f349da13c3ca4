"""Where a workload stands and what to do about it, in words."""

from collections import Counter
from datetime import datetime, tzinfo

from billet import WorkloadEvicting, queries
from billet_scheduling.views.advice import IF_LISTED_TWICE, IF_LOST, IF_OVERDUE
from billet_services.formatting import (
    added_nodes,
    assignments,
    in_order,
    zoned_timestamp,
)

IF_NOT_READY = "Check on its target whether it is switched on and healthy"
WHY_EVICTED = {
    "not_ready": "no report showed it ready within ready_timeout",
    "overrun": "it borrowed held room, and did not end in time",
}
"""For the reasons that their code alone does not explain."""

_ARRIVALS = {"adoption": "adopted", "drift": "drifted", "move": "moved"}
_RELEASES = {
    "finished": "its target reported that it has finished",
    "refused": "its provisioner refused it for good; see why with `billet show`",
    "gone": "it was adopted from a report, and its target has stopped listing it",
    "expired": "it had no place within its wait_timeout",
    "overdue": "no report listed it within provision_timeout; check its provisioner",
}


def phase_in_words(row: queries.WorkloadView) -> str:
    """Its phase, with `adopted`, `drifted` or `moved` for `placed` if that is how it arrived."""
    return _ARRIVALS.get(row.arrived_by or "", row.phase) if row.phase == "placed" else row.phase


def phase_counts(found: queries.Found) -> Counter[str]:
    """How many there are of each `phase_in_words`."""
    others = Counter({word: found.arrivals.get(way, 0) for way, word in _ARRIVALS.items()})
    return Counter(found.phases) - Counter(placed=others.total()) + others


def headline(row: queries.WorkloadView) -> str:
    phase = phase_in_words(row)
    if phase in ("drifted", "moved"):
        return f"{row.workload} has {phase} from {row.came_from} to {row.target}"
    return f"{row.workload} is {phase}" + (f" on {row.target}" if row.target else "")


def remarks(row: queries.WorkloadView) -> str:
    """What the phases `placed` and `running` leave unsaid: `drifted from a, not ready`."""
    resizes = [_resize_in_brief(row, one) for one in row.resizes]
    if row.phase not in ("placed", "running"):
        held = "room is held for it" if row.guarded else ""
        return ", ".join(filter(None, (held, *resizes, _listed_twice(row))))
    said = []
    # Once it runs, only a drift is still worth a remark.
    if row.arrived_by in _ARRIVALS and (row.phase == "placed" or row.arrived_by == "drift"):
        source = f" from {row.came_from}" if row.came_from else ""
        said.append(_ARRIVALS[row.arrived_by] + source)
    said += ["not ready" if row.not_ready else "", "overdue" if row.overdue else ""]
    said.append(f"in room held for {row.held_for}" if row.held_for else "")
    return ", ".join(filter(None, (*said, *resizes, _listed_twice(row))))


def note(row: queries.WorkloadView) -> str:
    """Why a workload waits or is being evicted, or what else its phase leaves unsaid."""
    return ", ".join(filter(None, (reason_in_words(row), remarks(row))))


def reason_in_words(row: queries.WorkloadView) -> str:
    if row.phase == "evicting":
        claimant = f" for {row.for_workload}" if row.for_workload else ""
        move = f"moving to {row.to}, " if row.to else ""
        return f"{move}{row.reason}{claimant}: {row.message}"
    if row.needs_scale_up:
        nodes = f" by {added_nodes(row.scale_up)}" if row.scale_up else ""
        return f"the target must scale up{nodes}"
    released = why_released(row.reason, failed=row.failed) if row.phase == "released" else None
    return ": ".join(filter(None, (row.reason, released, row.message)))


def _resize_in_brief(row: queries.WorkloadView, resize: queries.ResizeView) -> str:
    change = size_change(row, resize)
    return (
        f"resize to {change} waits ({resize.reason})" if resize.reason else f"resizing to {change}"
    )


def size_change(row: queries.WorkloadView, resize: queries.ResizeView) -> str:
    """The amounts that a resize changes, or its whole size if the workload has that already."""
    names = in_order(row.resources | resize.resources)
    size = {name: resize.resources.get(name, "0") for name in names}
    changed = {name: new for name, new in size.items() if new != row.resources.get(name, "0")}
    return assignments(changed or size)


def _about_resize(row: queries.WorkloadView, resize: queries.ResizeView) -> str:
    change = size_change(row, resize)
    if resize.reason:
        return f"Its resize to {change} waits ({resize.reason}): {resize.message}."
    if row.phase == "evicting":
        return f"Its resize to {change} goes on once it has {'moved' if row.to else 'a new place'}."
    return (
        f"It is being resized to {change}, which ends when a report shows that. "
        "If that takes long, read its provisioner's log."
    )


def _listed_twice(row: queries.WorkloadView) -> str:
    return f"listed by {' and '.join(row.listed_twice)}" if row.listed_twice else ""


def plan_in_words(planned_start: datetime | None, zone: tzinfo | None = None) -> str:
    """The planned start of a guarded workload."""
    if planned_start is None:
        return "it has no planned start, since no known durations free enough room"
    return f"its planned start is {zoned_timestamp(planned_start, zone)}"


def _about_time(row: queries.WorkloadView, zone: tzinfo | None) -> list[str]:
    said = []
    if row.guarded:
        plan = plan_in_words(row.planned_start, zone)
        said.append(f"It has waited too long, so room is held for it; {plan}.")
    if row.expires_at:
        said.append(
            f"It is released if it has no place by {zoned_timestamp(row.expires_at, zone)}."
        )
    if row.held_for and row.ends_at and row.phase != "evicting":
        said.append(
            f"It has borrowed room that is held for {row.held_for}, "
            f"and may be evicted if it runs past {zoned_timestamp(row.ends_at, zone)}."
        )
    return said


def next_steps(row: queries.WorkloadView, zone: tzinfo | None = None) -> list[str]:
    """What is wrong with a workload or lies ahead of it, and what to do. Each is a paragraph."""
    steps = _about_time(row, zone)
    if row.phase == "lost":
        steps.append(f"{why_lost(row.target)}. {IF_LOST}.")
    if row.overdue:
        steps.append(f"It is overdue: {why_overdue(row.target)}. {IF_OVERDUE}.")
    if row.not_ready and row.phase != "evicting":
        steps.append(f"{row.target} lists it as not ready. {IF_NOT_READY}.")
    if row.listed_twice:
        steps.append(f"It is {_listed_twice(row)}. {IF_LISTED_TWICE}.")
    if row.phase == "evicting":
        how = f"move it to {row.to}" if row.to else "stop it"
        steps.append(f"Its provisioner was told to {how}. If that takes long, read its log.")
        if row.reason == "not_ready":
            steps.append(
                f"Once stopped, it is placed again. Check on {row.target} why it did not start; "
                "if it was only slow, raise the pool's ready_timeout."
            )
        elif row.reason == "overrun":
            steps.append(
                "Once stopped, it waits again, and borrows no room until it has another duration."
            )
    return steps + [_about_resize(row, one) for one in row.resizes]


def if_leaving(shown: queries.Shown) -> str:
    """Advice about a target that it is leaving. After a failover, its only copy may be there."""
    is_spare = shown.phase == "released" or shown.target in shown.reality.ready_on
    advice = "delete it" if is_spare else "it may be the only copy"
    return f"waiting for a report that shows it gone; if it is still there, {advice}"


def refusal_since(shown: queries.Shown, time: datetime) -> str:
    """The provisioner's latest refusal, or nothing if that was before `time`."""
    refusals = [one for one in shown.timeline if one.what == "refused" and one.time >= time]
    return f"its provisioner refused {refusals[-1].message}" if refusals else ""


def not_moved(shown: queries.Shown, move: WorkloadEvicting) -> str:
    why = refusal_since(shown, move.time) or f"{headline(shown)}; see `billet show`"
    return f"{shown.workload} has not moved to {move.to}: {why}"


def why_lost(target: str | None) -> str:
    return f"{target} has stopped reporting it, so Billet freed its room"


def why_overdue(target: str | None) -> str:
    return f"{target} has not listed it within provision_timeout"


def why_released(reason: str | None, *, failed: bool) -> str:
    """Empty for a reason that needs no explanation."""
    return "its target reported that it has failed" if failed else _RELEASES.get(reason or "", "")
