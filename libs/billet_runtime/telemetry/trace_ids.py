"""The IDs in a workload's trace. They follow from its record, so every service finds the same."""

from hashlib import blake2b

from billet_scheduling.model.workload import Workload

_NO_TRACE, _NO_SPAN = "0" * 32, "0" * 16


def trace_id_of(pool: str, workload: Workload) -> str:
    """The trace that follows this workload: its request's, or else one of its own."""
    caller = usable(workload.traceparent)
    return trace_id_in(caller) if caller else fingerprint_of(pool, workload)[:32]


def fingerprint_of(pool: str, workload: Workload) -> str:
    """48 hex digits: a trace ID, then the span ID of the request. An ID used anew gets others."""
    name = f"{pool} {workload.arrival} {workload.key}"
    return blake2b(name.encode(), digest_size=24).hexdigest()


def span_id_of(pool: str, seq: int) -> str:
    """The span of an event. It is known before the commit, so it can go in the event's header."""
    return blake2b(f"{pool} {seq}".encode(), digest_size=8).hexdigest()


def usable(traceparent: str | None) -> str | None:
    """A well-formed header, unless the W3C says to ignore it."""
    if not traceparent or traceparent.startswith("ff"):
        return None
    is_blank = trace_id_in(traceparent) == _NO_TRACE or span_id_in(traceparent) == _NO_SPAN
    return None if is_blank else traceparent


def traceparent_of(trace_id: str, span_id: str, *, sampled: bool = True) -> str:
    return f"00-{trace_id}-{span_id}-{'01' if sampled else '00'}"


def trace_id_in(traceparent: str) -> str:
    return traceparent[3:35]


def span_id_in(traceparent: str) -> str:
    return traceparent[36:52]


def is_sampled(traceparent: str) -> bool:
    return bool(int(traceparent[53:55], 16) & 1)
