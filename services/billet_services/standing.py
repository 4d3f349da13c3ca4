"""How the CLI and the console say where a workload, a target or a drain stands."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, tzinfo
from typing import NamedTuple

from billet import WorkloadEvicting, queries
from billet_scheduling.views.advice import IF_LISTED_TWICE, IF_LOST, IF_OVERDUE
from billet_services.formatting import assignments, counted, in_order, percent, tally, timestamp

_ARRIVALS = {"adoption": "adopted", "drift": "drifted", "move": "moved"}
_DRAIN_GROUPS = {"turn": "yet to move", "protected": "yet to move", "left": "leaving"}
_ON_EVERY_NODE = ("cpu", "memory", "pods", "ephemeral-storage", "hugepages-")

HAS_A_PLACE = ("placed", "running", "evicting")

SHARED_ROOM = (
    "That leaves out room that no queue can get: what is free on cordoned or unhealthy targets, "
    "and what is held outside the queues"
)
IF_NOT_READY = "Check on its target whether it is switched on and healthy"
IF_FAILOVER = "More is free, but the pool's survive_loss_of keeps it in reserve"
IF_FRAGMENTED = "More is free in all, but split over devices or nodes in pieces that are too small"
WHY_EVICTED = {
    "not_ready": "no report showed it ready within ready_timeout",
    "overrun": "it borrowed held room, and did not end in time",
}
"""For the reasons whose code does not say it all."""
_RELEASES = {
    "finished": "its target reported that it has finished",
    "refused": "its provisioner refused it for good; see why with `billet show`",
    "gone": "it was adopted from a report, and its target has stopped listing it",
    "expired": "it had no place within its wait_timeout",
    "overdue": "no report listed it within provision_timeout; check its provisioner",
}


class RealUse(NamedTuple):
    used: queries.Number
    capacity: queries.Number
    """As reported, with no overcommit or headroom."""

    @property
    def share(self) -> str:
        return percent(self.used / self.capacity) if self.capacity else "-"


def phase_in_words(row: queries.WorkloadView) -> str:
    """Its phase, except that one which Billet did not place on its target is not "placed"."""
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


def _moment(time: datetime, zone: tzinfo | None) -> str:
    return timestamp(time, zone) + (f" {zone}" if zone else "")


def plan_in_words(planned_start: datetime | None, zone: tzinfo | None = None) -> str:
    """For a guarded workload."""
    if planned_start is None:
        return "it has no planned start, since no known durations free enough room"
    return f"its planned start is {_moment(planned_start, zone)}"


def _about_time(row: queries.WorkloadView, zone: tzinfo | None) -> list[str]:
    said = []
    if row.guarded:
        plan = plan_in_words(row.planned_start, zone)
        said.append(f"It has waited too long, so room is held for it; {plan}.")
    if row.expires_at:
        said.append(f"It is released if it has no place by {_moment(row.expires_at, zone)}.")
    if row.held_for and row.ends_at and row.phase != "evicting":
        said.append(
            f"It has borrowed room that is held for {row.held_for}, "
            f"and may be evicted if it runs past {_moment(row.ends_at, zone)}."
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
    """After a failover, the copy on the target that it leaves may be the only one."""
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
    """It is empty where the code says it all."""
    return "its target reported that it has failed" if failed else _RELEASES.get(reason or "", "")


def slip_in_words(slip: queries.Slip) -> str:
    others = f" and {counted(slip.others, 'other')}" if slip.others else ""
    return f"{slip.kind} {slip.name}{others}: {slip.message}"


def causes_in_words(causes: dict[str, int], ruled_out: list[queries.RuledOut]) -> dict[str, int]:
    """The counts of `causes`, with a filter's words in place of its code."""
    worded = {one.cause for one in ruled_out}
    others = {cause: count for cause, count in causes.items() if cause not in worded}
    return others | {one.message: one.count for one in ruled_out}


def place_in_queue(why: queries.Explanation) -> str:
    """What follows its place in the pool's line, if other queues have workloads in that too."""
    if why.queue_position is None or why.queue_in_line == why.in_line:
        return ""
    return f", and number {why.queue_position:,} of {why.queue_in_line:,} in queue {why.queue}"


def states_in_words(target: queries.TargetView) -> list[str]:
    """Its states, with a drain that has finished as `drained`."""
    return ["drained" if s == "draining" and target.drained else s for s in target.states]


def real_use(targets: Iterable[queries.TargetView]) -> dict[str, RealUse]:
    """For each resource, what is in use and the capacity, summed over those that report its use."""
    totals: dict[str, RealUse] = {}
    for target in targets:
        for name, used in target.usage.items():
            before = totals.get(name, RealUse(0, 0))
            totals[name] = RealUse(
                before.used + used, before.capacity + target.capacity.get(name, 0)
            )
    return totals


def deciding_splits(verdict: queries.Verdict) -> list[queries.Split]:
    """Those that rule the target out, or the main ones if it fits."""
    if not verdict.causes:
        return main_splits(verdict.split)
    return [one for one in verdict.split if f"fragmented:{one.resource}" in verdict.causes]


def main_splits(splits: list[queries.Split]) -> list[queries.Split]:
    """Those of GPUs and the like. Where there are none, those of cpu and memory."""
    special = [one for one in splits if not one.resource.startswith(_ON_EVERY_NODE)]
    return special or [one for one in splits if one.resource in ("cpu", "memory")]


def pods_in_words(target: queries.TargetView) -> str:
    """The room that a cluster's figures keep for pods which no node has yet."""
    if not target.unbound_pods:
        return ""
    text = f"Room is kept for {counted(target.unbound_pods, 'pod')} that no node has yet."
    if target.stuck_pods:
        text += f" No node has room today for {target.stuck_pods:,} of them."
    return text


def ceiling_in_words(target: queries.TargetView, zone: tzinfo | None = None) -> str:
    if target.ceiling_retry_at is None:
        return ""
    until = _moment(target.ceiling_retry_at, zone)
    return f"A scale-up did not come, so its ceiling is not counted until {until}."


def losses_in_words(fleet: queries.Targets) -> str:
    """Which losses the pool would survive. It is empty without `survive_loss_of`."""
    if not fleet.losses:
        return ""
    noun = "target" if fleet.survive_loss_of == "name" else fleet.survive_loss_of
    survived = sum(loss.survives for loss in fleet.losses)
    if survived == len(fleet.losses):
        return f"The pool would survive the loss of any one {noun}."
    cases = f"{survived:,} of {counted(len(fleet.losses), 'case')}"
    return f"The pool would survive the loss of one {noun} in {cases}."


def loss_of(target: queries.TargetView, fleet: queries.Targets) -> str:
    """What the loss of a target's domain would mean. It is empty if that was not judged."""
    label = fleet.survive_loss_of or ""
    domain = target.name if label == "name" else target.labels.get(label)
    loss = next((one for one in fleet.losses if one.domain == domain), None)
    if loss is None:
        return ""
    what = "it" if label == "name" else f"{label} {domain}"
    if loss.survives:
        return f"The pool would survive losing {what}."
    return f"Losing {what} would leave {counted(loss.without_place, 'workload')} with no place."


def worst_losses(fleet: queries.Targets) -> list[queries.Loss]:
    """Those that the pool would not survive, with the most workloads at stake first."""
    failing = (loss for loss in fleet.losses if not loss.survives)
    return sorted(failing, key=lambda loss: (-loss.without_place, loss.domain))


def drain_summary(drain: queries.Drain) -> str:
    if drain.is_empty:
        return f"{drain.target} is drained"
    causes = [one.cause for one in drain.staying] + [one.cause for one in drain.listed]
    counts = Counter({"leaving": len(drain.leaving)})
    counts.update(_DRAIN_GROUPS.get(cause, "cannot move") for cause in causes if cause != "unknown")
    counts["that Billet does not know"] = drain.unknown
    state = "is draining" if drain.draining else "is no longer draining"
    return f"{drain.target} {state}: {tally(+counts)}"
