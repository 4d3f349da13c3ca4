"""The IDs in a workload's trace. They are derived from its record, so all services agree."""

from hashlib import blake2b

from billet._traceparent import Traceparent, parse_traceparent
from billet_scheduling.model.workload import Workload


def request_span(pool: str, workload: Workload) -> Traceparent:
    """The workload's first span, which is in its caller's trace or else begins a new one."""
    name = f"{pool} {workload.arrival} {workload.key}"
    digest = blake2b(name.encode(), digest_size=24).hexdigest()
    caller = parse_traceparent(workload.traceparent)
    return Traceparent(caller.trace_id if caller else digest[:32], digest[32:])


def trace_id_of(pool: str, workload: Workload) -> str:
    return request_span(pool, workload).trace_id


def span_id_of(pool: str, seq: int) -> str:
    """The span of an event. It is known before the commit, so it can go in the event's header."""
    return blake2b(f"{pool} {seq}".encode(), digest_size=8).hexdigest()
