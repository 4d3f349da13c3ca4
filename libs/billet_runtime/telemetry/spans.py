"""What a span holds: its IDs and its attributes.

The IDs in a workload's trace are derived from its record, so all services agree. Its `metadata`
may hold secrets, so that is left out.
"""

from collections.abc import Mapping
from hashlib import blake2b
from zlib import crc32

from msgspec import Struct

from billet import events
from billet._traceparent import Traceparent, parse_traceparent
from billet.quantities import format_resources
from billet_scheduling.model.workload import Decision, Workload
from billet_scheduling.state.pool import Pool

Attributes = dict[str, str | int | float]

SUBJECT = "messaging.destination.name"

_EVENT_FIELDS = (
    *("seq", "phase", "attempt", "target", "shard", "previous_target", "needs_scale_up"),
    *("reason", "message", "intended", "for_workload", "to", "candidate"),
)


class Span(Struct, frozen=True, gc=False):
    name: str
    ids: Traceparent
    parent: Traceparent | None
    attributes: Attributes
    link: Traceparent | None = None
    error: str | None = None


def request_span(pool: str, workload: Workload) -> Traceparent:
    """The workload's first span, which is in its caller's trace or else begins a new one."""
    name = f"{pool} {workload.arrival} {workload.key}"
    digest = blake2b(name.encode(), digest_size=24).hexdigest()
    caller = parse_traceparent(workload.traceparent)
    return Traceparent(caller.trace_id if caller else digest[:32], digest[32:])


def lot_of(workload: Workload) -> int:
    """The number by which a busy service samples it. It is quick to find, and never changes."""
    return crc32(workload.key.encode(), workload.arrival & 0xFFFF_FFFF)


def trace_id_of(pool: str, workload: Workload) -> str:
    return request_span(pool, workload).trace_id


def span_id_of(pool: str, seq: int) -> str:
    """The span of an event. It is known before the commit, so it can go in the event's header."""
    return blake2b(f"{pool} {seq}".encode(), digest_size=8).hexdigest()


def rejection_attributes(event: events.InputRejected) -> Attributes:
    # Its message is left out, because that may quote any part of what was sent.
    workload = {"billet.workload": event.workload} if event.workload else {}
    return {SUBJECT: event.subject, "billet.reason": event.reason, **workload}


def request_attributes(workload: Workload) -> Attributes:
    found: Attributes = {
        "billet.workload": workload.id,
        "billet.resources": _as_text(format_resources(workload.request.resources)),
        "billet.queue": workload.request.queue,
        "billet.priority": workload.request.priority,
    }
    if pods := workload.request.constraints.pods:
        found["billet.pods"] = sum(one.count for one in pods)
    return found


def event_attributes(pool: Pool, workload: Workload, event: events.Event) -> Attributes:
    found = {f"billet.{f}": v for f in _EVENT_FIELDS if (v := getattr(event, f, None)) is not None}
    found["billet.workload"] = workload.id
    if size := _size_decided_on(pool, workload, event):
        found["billet.resources"] = _as_text(size)
    if free := pool.changes.free_room.get(event.seq):
        found["billet.free"] = _as_text(format_resources(free))
    if isinstance(event, events.WorkloadPlaced | events.WorkloadProbing | events.WorkloadEvicting):
        found |= _hardware_attributes(event)
    match event:
        case events.WorkloadWaiting() | events.WorkloadResizeWaiting():
            found |= {f"billet.ruled_out.{cause}": n for cause, n in event.detail.items()}
        case events.WorkloadPlaced() if workload.placement and workload.attempt == event.attempt:
            found |= _decision_attributes(
                pool, workload.placement.target, workload.placement.decision
            )
        case events.WorkloadProbing() if event.target and workload.target == event.target:
            found |= _decision_attributes(pool, event.target, workload.probe_decision)
        case events.WorkloadEvicting() if workload.eviction:
            found["billet.why"] = workload.eviction.rule
    return found


def _hardware_attributes(event: events.Event) -> Attributes:
    devices = {name: ",".join(of) for name, of in getattr(event, "devices", {}).items()}
    found: Attributes = {
        "billet.devices": _as_text(devices),
        "billet.models": _as_text(getattr(event, "models", {})),
        "billet.scale_up": _as_text(getattr(event, "scale_up", {})),
        "billet.pods": sum(one.count for one in getattr(event, "pods", ())),
    }
    return {name: value for name, value in found.items() if value}


def _size_decided_on(pool: Pool, workload: Workload, event: events.Event) -> Mapping[str, str]:
    """The size with the pool's default and learned amounts, which the request may not state."""
    match event:
        case events.WorkloadPlaced() | events.WorkloadProbing():
            return event.resources
        case events.WorkloadResizeWaiting() | events.WorkloadResizing() | events.WorkloadResized():
            return event.resources
        case events.WorkloadEvicting() if event.resources:
            return event.resources
        case events.WorkloadWaiting() | events.WorkloadNominated() | events.WorkloadEvicting():
            return format_resources(pool.size_of(workload))
    return {}


def _as_text(resources: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={amount}" for name, amount in resources.items())


def _decision_attributes(pool: Pool, target: str, decision: Decision | None) -> Attributes:
    if decision is None:
        return {}
    basis = decision.basis.name.lower()
    steps = ", ".join(f"{step} {left}" for step, left in decision.narrowed)
    found: Attributes = {
        "billet.strategy": pool.policy.strategy,
        "billet.fitted_to": basis,
        "billet.why": f"{target} won on its {basis} capacity; left after each step: {steps}",
    }
    found |= {f"billet.left_after.{step}": left for step, left in decision.narrowed}
    if decision.score is not None:
        found["billet.score"] = float(decision.score)
    return found
