"""A pool as a few numbers. Their count is bounded, however many targets and workloads it has."""

import math
from dataclasses import dataclass, field

from billet.queries import Loss, Shared, Summary, Usage
from billet_runtime.telemetry.metrics import Labels
from billet_scheduling.index.queues import QueueTree
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.time import SECOND
from billet_scheduling.model.workload import QUEUED, Workload
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.losses import losses
from billet_scheduling.views.stores import shared_shown
from billet_scheduling.views.targets import summarize, target_figures
from billet_services.query.snapshots import Snapshot

Series = tuple[str, Labels]

MOST_QUEUE_SERIES = 1000
"""For each of a pool's queue gauges. The queues nearest the root come first."""
MOST_MODELS = 100
"""The label that tells models apart could differ on every target. The largest come first."""
MOST_DOMAINS = 100
"""Every target can be a failure domain. Those whose loss would be worst come first."""


@dataclass
class Reading:
    """It holds until the pool is next written, or until `good_for_s` has passed."""

    pool: str
    good_for_s: float = math.inf
    values: dict[Series, float] = field(default_factory=dict)
    """All but the longest waits, which grow with time."""
    waits_s: dict[Series, float] = field(default_factory=dict)

    def series(self, name: str, **labels: str) -> Series:
        return name, (("pool", self.pool), *labels.items())

    def after(self, elapsed_s: float) -> dict[Series, float]:
        return self.values | {series: s + elapsed_s for series, s in self.waits_s.items()}


def read(snapshot: Snapshot) -> Reading:
    """From the same summary as the console and the CLI show, so that all three agree."""
    pool = snapshot.pool
    fleet = target_figures(pool)
    stale_at = (s.target.stale_at(pool.policy.report_ttl_us) for s in fleet if s.fresh)
    reading = Reading(pool.name, (min(stale_at, default=math.inf) - pool.now) / SECOND)
    _read_summary(reading, summarize(pool, fleet))
    _read_shared(reading, shared_shown(pool))
    _read_delays(reading, pool)
    if pool.policy.survive_loss_of:
        _read_losses(reading, losses(snapshot.index()))
    if pool.queues and (tree := snapshot.index().queues):
        _read_queues(reading, tree)
    return reading


def _read_summary(reading: Reading, summary: Summary) -> None:
    for state, count in summary.states.items():
        reading.values[reading.series("targets", state=state)] = count
    for reason, count in summary.reasons.items():
        reading.values[reading.series("waiting", reason=reason)] = count
    for phase, count in summary.phases.items():
        if phase != "released":
            reading.values[reading.series("workloads", phase=phase)] = count
    # A model is a `resource` of its own, as in the queue gauges. Resources are never added up.
    for resource, use in (_largest(summary.models) | summary.resources).items():
        room = use.free if summary.fit_against == "current" else use.free_at_ceiling
        _read_capacity(reading, resource, use, room)


def _read_shared(reading: Reading, stores: list[Shared]) -> None:
    """Each is a `resource` like any other, so it has the same panels and the same alert."""
    for store in stores:
        _read_capacity(reading, store.name, store.account, store.account.free)


def _read_capacity(reading: Reading, resource: str, use: Usage, room: float) -> None:
    if not use.checked:
        return
    parts = {
        "used": use.used + use.starting,
        "reserved": use.reserved,
        "free": max(0, use.free),
        "room": max(0, room),
        "ceiling": use.ceiling,
    }
    for part, amount in parts.items():
        # Some targets may have a resource of their own under the name of a shared one.
        series = reading.series(f"capacity.{part}", resource=resource)
        reading.values[series] = reading.values.get(series, 0.0) + amount


def _read_losses(reading: Reading, judged: list[Loss]) -> None:
    survived = sum(loss.survives for loss in judged)
    reading.values[reading.series("failover.domains", state="covered")] = survived
    reading.values[reading.series("failover.domains", state="at_risk")] = len(judged) - survived
    for loss in sorted(judged, key=lambda one: (-one.without_place, one.domain))[:MOST_DOMAINS]:
        series = reading.series("failover.without_place", domain=loss.domain)
        reading.values[series] = loss.without_place


def _largest(models: dict[str, Usage]) -> dict[str, Usage]:
    return dict(sorted(models.items(), key=lambda pair: (-pair[1].ceiling, pair[0]))[:MOST_MODELS])


def _read_delays(reading: Reading, pool: Pool) -> None:
    since: dict[WaitReason, int] = {}
    overdue = 0
    for workload in pool.workloads.values():
        if workload.phase == "waiting":
            reason = (workload.wait or QUEUED).reason
            since[reason] = min(_waiting_since(workload), since.get(reason, pool.now))
        elif workload.is_overdue:
            overdue += 1
    if overdue:
        reading.values[reading.series("workloads.overdue")] = overdue
    for reason, began in since.items():
        reading.waits_s[reading.series("longest_wait", reason=reason)] = (pool.now - began) / SECOND


def _waiting_since(workload: Workload) -> int:
    # `arrival` follows the clock, but one that lost its place has not been waiting all along.
    since = workload.short_since or workload.changed_at
    if workload.placement is None:
        # After the clock is set back, `arrival` stays ahead of it until the clock has caught up.
        return min(workload.arrival, since or workload.arrival)
    return since


def _read_queues(reading: Reading, tree: QueueTree) -> None:
    names = sorted(
        filter(tree.is_rooted, tree.queues), key=lambda name: (len(tree.path(name)), name)
    )
    for name in names[: MOST_QUEUE_SERIES // max(1, len(tree.governed))]:
        parts = {
            "allocated": tree.allocation[name],
            "demand": tree.demand(name),
            "share": tree.share(name),
            "quota": tree.queues[name].quota,
        }
        for part, amounts in parts.items():
            for resource in tree.governed:
                series = reading.series(f"queue.{part}", queue=name, resource=resource)
                reading.values[series] = amounts.get(resource, 0) / 1000
