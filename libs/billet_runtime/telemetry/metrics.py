"""The services' metrics. Each function returns at once when metrics are off.

The SDK takes tens of microseconds to record a value, so values are recorded once a batch.
"""

import time
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from billet import events
from billet_runtime.telemetry import otlp
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.state.pool import Pool

if TYPE_CHECKING:
    from opentelemetry.metrics import Meter, Observation

Labels = tuple[tuple[str, str], ...]

GAUGES = {
    "heartbeat.time": ("s", "When the service was last at work"),
    "consumer.backlog": ("{message}", "Messages that are not yet handled"),
    "consumer.lag": ("s", "The age of the oldest message that is not yet handled"),
    "outbox.age": ("s", "The age of the oldest event that is not yet published"),
    "targets": ("{target}", "Targets, by state"),
    "workloads": ("{workload}", "Workloads that are not released, by phase"),
    "workloads.overdue": ("{workload}", "Placed workloads that no report has shown in time"),
    "waiting": ("{workload}", "Waiting workloads, by reason"),
    "longest_wait": ("s", "How long the oldest of them has waited"),
    "capacity.used": ("", "What the reports show, with what starting workloads will add"),
    "capacity.reserved": ("", "What is promised, and not yet in a report"),
    "capacity.free": ("", "What is available now, on targets that take work"),
    "capacity.room": ("", "What could still be placed, with any scale-up that the policy allows"),
    "capacity.ceiling": ("", "What may be given out when every target is fully scaled up"),
    "failover.domains": (
        "{domain}",
        "Failure domains, by whether the pool would survive their loss",
    ),
    "failover.without_place": (
        "{workload}",
        "Workloads with nowhere to go if the domain were lost",
    ),
    "queue.allocated": ("", "What the queue's workloads hold"),
    "queue.demand": ("", "That and what waits, up to its limit"),
    "queue.share": ("", "Its fair share"),
    "queue.quota": ("", "Its quota"),
}
"""Each one's unit and meaning. Query measures the lags, since a stuck writer could not."""

_BUCKETS_S = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


def record_batch(
    service: str, pool: Pool, messages: Sequence[ParsedMessage], started_ns: int, stored_ns: int
) -> None:
    """Count a committed transaction, with its messages, events, rejections, drift and overdue.

    The times are when it began, and when NATS stored its oldest message.
    """
    if (instruments := _instruments()) is None:
        return
    labels = {"service": service}
    instruments.batches.record(max(0, time.time_ns() - started_ns) / 1e9, labels)
    if messages:
        instruments.messages.add(len(messages), labels)
        instruments.latency.record(max(0, time.time_ns() - stored_ns) / 1e9, labels)
    kinds: Counter[type] = Counter(map(type, pool.changes.events))
    for kind, count in kinds.items():
        assert issubclass(kind, events.Event)
        instruments.events.add(count, labels | {"type": str(kind.__struct_config__.tag)})
    labels = labels | {"pool": pool.name}
    if drifted := kinds[events.WorkloadDrifted]:
        instruments.drifts.add(drifted, labels)
    if overdue := kinds[events.WorkloadOverdue]:
        instruments.overdue.add(overdue, labels)
    if kinds[events.InputRejected]:
        rejections = (e for e in pool.changes.events if isinstance(e, events.InputRejected))
        for reason, count in Counter(event.reason for event in rejections).items():
            instruments.rejections.add(count, labels | {"reason": reason})


def record_failure(service: str, pool: str, task: str, cause: str) -> None:
    if instruments := _instruments():
        instruments.failures.add(
            1, {"service": service, "pool": pool, "task": task, "cause": cause}
        )


def record_gauge(name: str, labels: Labels, value: float) -> None:
    """Set one of `GAUGES` for the next export only, so a value that is not renewed disappears."""
    if instruments := _instruments():
        instruments.unsent[name][labels] = value


class _Instruments:
    def __init__(self, meter: "Meter") -> None:
        counter = meter.create_counter
        histogram = partial(meter.create_histogram, explicit_bucket_boundaries_advisory=_BUCKETS_S)
        self.batches = histogram("billet.batch.duration", "s", "The time that one transaction took")
        self.latency = histogram(
            "billet.decision.latency",
            "s",
            "From stored to answered, for the oldest message of each batch",
        )
        self.messages = counter("billet.messages", "{message}", "Messages handled")
        self.events = counter("billet.events", "{event}", "Events committed")
        self.rejections = counter("billet.rejections", "{message}", "Messages rejected")
        self.drifts = counter("billet.drifts", "{workload}", "Workloads found on another target")
        self.overdue = counter("billet.overdue", "{workload}", "Placements that no report showed")
        self.failures = counter("billet.rule_failures", "{failure}", "Rules that raised or hung")
        self.unsent: dict[str, dict[Labels, float]] = {name: {} for name in GAUGES}
        for name, (unit, meaning) in GAUGES.items():
            observe = partial(_take_unsent, self.unsent[name])
            meter.create_observable_gauge(f"billet.{name}", [observe], unit, meaning)


def _take_unsent(unsent: dict[Labels, float], _options: object) -> list["Observation"]:
    from opentelemetry.metrics import Observation

    # This runs in the exporter's thread. A value that is set meanwhile waits for the next export.
    points = [unsent.popitem() for _ in range(len(unsent))]
    return [Observation(value, dict(labels)) for labels, value in points]


_instruments_of = lru_cache(maxsize=1)(_Instruments)


def _instruments() -> _Instruments | None:
    return None if otlp.meter is None else _instruments_of(otlp.meter)
