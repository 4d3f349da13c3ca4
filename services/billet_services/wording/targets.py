"""Where a target, a drain or the failover reserve stands, in words."""

from collections import Counter
from collections.abc import Iterable
from datetime import tzinfo
from typing import NamedTuple

from billet import queries
from billet_services.formatting import (
    counted,
    percent,
    tally,
    zoned_timestamp,
)

_DRAIN_GROUPS = {"turn": "yet to move", "protected": "yet to move", "left": "leaving"}
_ON_EVERY_NODE = ("cpu", "memory", "pods", "ephemeral-storage", "hugepages-")


class RealUse(NamedTuple):
    used: queries.Number
    capacity: queries.Number
    """As reported, with no overcommit or headroom."""

    @property
    def share(self) -> str:
        return percent(self.used / self.capacity) if self.capacity else "-"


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


def main_splits(splits: list[queries.Split]) -> list[queries.Split]:
    """The splits of GPUs and the like, or else those of cpu and memory."""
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
    until = zoned_timestamp(target.ceiling_retry_at, zone)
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
    """The losses that the pool would not survive, with the most workloads at stake first."""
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
