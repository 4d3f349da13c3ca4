"""One trace for each workload's life, written by whichever service records each step.

the caller's span, if the request had a `traceparent`
└─ workload.requested       placement
   ├─ workload.placed       placement, with what was chosen and why
   ├─ workload.confirmed    placement sync
   ├─ workload.listed       capacity reporting: a report took over the reservation
   └─ workload.running      capacity reporting, and so on for each event
"""

import logging
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from billet import events
from billet._traceparent import NOT_SAMPLED, SAMPLED, Traceparent, parse_traceparent
from billet.subjects import workload_key
from billet_runtime.telemetry import otlp, spans
from billet_runtime.telemetry.spans import SUBJECT, Attributes, Span, span_id_of, trace_id_of
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.model.workload import Workload
from billet_scheduling.state.pool import Pool

_ABOUT_A_WORKLOAD = (events.WorkloadEvent, events.ProbeCancelled)
_ERRORS = (events.WorkloadDrifted, events.WorkloadOverdue, events.WorkloadLost)

_log = logging.getLogger(__name__)


class _WorkloadTrace(Struct, gc=False):
    workload: Workload
    request: Traceparent
    is_kept: bool
    events: list[tuple[events.Event, Traceparent]]


def follow_decisions(pool: Pool) -> None:
    """Have the pool note the free room at each decision whose span may be kept."""
    pool.is_traced = _may_be_kept if otlp.tracer else None


def _may_be_kept(pool: Pool, workload: Workload) -> bool:
    # The batch may still grow and turn out to be busy, but a busy one cannot become quiet.
    tracer, lot = otlp.tracer, spans.lot_of(workload)
    assert tracer
    quiet = tracer.is_quiet(len(pool.changes.workloads), pool.now)
    if not tracer.may_keep(lot, quiet=quiet):
        return False
    request = spans.request_span(pool.name, workload)
    return tracer.keeps(request, parse_traceparent(workload.traceparent), lot, quiet=quiet)


class BatchTrace:
    """The spans of one transaction. Create it before the commit, and `write` it afterwards."""

    def __init__(self, pool: Pool, messages: Sequence[ParsedMessage], started_ns: int) -> None:
        self._pool = pool
        self._messages = messages
        self._started_ns = started_ns
        self._tracer = otlp.tracer
        changed = len(pool.changes.workloads)
        self._is_quiet = bool(self._tracer and self._tracer.is_quiet(changed, pool.now))
        self._traces: dict[tuple[str, int], _WorkloadTrace] = {}
        self._senders: defaultdict[object, set[Traceparent | None]] = defaultdict(set)
        if any(message.traceparent for message in messages):
            for message in messages:
                sender = parse_traceparent(message.traceparent)
                self._senders[message.ref].add(sender)
                self._senders[message.subject, message.ref, message.workload].add(sender)
        # A workload's event continues the workload's trace, and any other answer its sender's.
        ids = (self._ids_of(event) or self._sender_of(event) for event in pool.changes.events)
        self.headers = [str(one) if one else None for one in ids]
        """The `traceparent` of each of `pool.changes.events`."""

    def write(self) -> None:
        """Write the spans that sampling keeps, and log their events."""
        if (tracer := self._tracer) is None:
            return
        try:
            tracer.count(len(self._pool.changes.workloads))
            others = list(self._other_spans())
            quiet = tracer.is_quiet(len(others), self._pool.now)
            tracer.count(len(others))
            kept = [
                span
                for span in others
                if tracer.keeps(span.ids, span.parent, int(span.ids.span_id, 16), quiet=quiet)
            ]
            for span in (*self._workload_spans(), *kept):
                tracer.write(span, self._pool.name, self._started_ns)
        except Exception:
            _log.exception("a batch was stored, but could not be traced")

    def _ids_of(self, event: events.Event) -> Traceparent | None:
        """Give a workload's event a span's IDs. With tracing off, return the caller's."""
        if (workload := _workload_of(self._pool, event)) is None:
            return None
        if self._tracer is None:
            return parse_traceparent(workload.traceparent)
        trace = self._trace_of(workload)
        flags = SAMPLED if trace.is_kept else NOT_SAMPLED
        span = Traceparent(trace.request.trace_id, span_id_of(self._pool.name, event.seq), flags)
        trace.events.append((event, span))
        return span

    def _trace_of(self, workload: Workload) -> _WorkloadTrace:
        assert self._tracer
        if (key := (workload.key, workload.arrival)) not in self._traces:
            request = spans.request_span(self._pool.name, workload)
            caller = parse_traceparent(workload.traceparent)
            is_kept = self._tracer.keeps(
                request, caller, spans.lot_of(workload), quiet=self._is_quiet
            )
            self._traces[key] = _WorkloadTrace(workload, request, is_kept, [])
        return self._traces[key]

    def _sender_of(self, event: events.Event) -> Traceparent | None:
        """The span of the message that an event answers, unless several could be meant."""
        if isinstance(event, events.InputRejected):
            senders = self._senders.get((event.subject, event.ref, event.workload))
        else:
            senders = self._senders.get(event.ref) if event.ref else None
        return next(iter(senders)) if senders and len(senders) == 1 else None

    def _workload_spans(self) -> Iterator[Span]:
        for key in self._pool.changes.workloads:
            if workload := self._pool.workloads.get(key):
                self._trace_of(workload)  # A change without an event can have a span too.
        senders = {
            workload_key(message.workload): message.traceparent
            for message in self._messages
            if message.traceparent and message.workload
        }
        for trace in self._traces.values():
            if trace.is_kept:
                yield from self._spans_of(trace, parse_traceparent(senders.get(trace.workload.key)))

    def _spans_of(self, trace: _WorkloadTrace, sender: Traceparent | None) -> Iterator[Span]:
        pool, workload, request = self._pool, trace.workload, trace.request
        caller = parse_traceparent(workload.traceparent)
        old = pool.changes.workloads.get(workload.key, workload)
        if old is None or old.arrival != workload.arrival:
            yield Span("workload.requested", request, caller, spans.request_attributes(workload))

        # A later message may continue this trace, as a provisioner's does, or come from another.
        parent, link = request, None
        if sender and sender != caller:
            is_inside = sender.trace_id == request.trace_id
            parent, link = (sender, None) if is_inside else (request, sender)

        if workload.seen and old and not old.seen and workload.target:
            listed: Attributes = {"billet.workload": workload.id, "billet.target": workload.target}
            yield Span("workload.listed", _new_ids(request), parent, listed, link)
        for event, ids in trace.events:
            attributes = spans.event_attributes(pool, workload, event)
            error = event.type if isinstance(event, _ERRORS) else None
            yield Span(event.type, ids, parent, attributes, link, error)
            # Only kept traces are logged, so sampling bounds the log too.
            _log.info(event.type, extra=log_fields(pool, event) | {"target": workload.target})

    def _other_spans(self) -> Iterator[Span]:
        """The spans of rejections, and of reports and configuration whose sender is tracing."""
        for message in self._messages:
            if message.traceparent and not message.workload:
                name = "capacity.reported" if ".report." in message.subject else "configuration"
                sender = parse_traceparent(message.traceparent)
                yield Span(name, _new_ids(sender), sender, {SUBJECT: message.subject})
        for event in self._pool.changes.events:
            if isinstance(event, events.InputRejected):
                sender, attributes = self._sender_of(event), spans.rejection_attributes(event)
                yield Span(event.type, _new_ids(sender), sender, attributes, error=event.reason)


def _new_ids(parent: Traceparent | None) -> Traceparent:
    return Traceparent(parent.trace_id if parent else secrets.token_hex(16), secrets.token_hex(8))


def log_fields(pool: Pool, event: events.Event) -> dict[str, str]:
    """The `extra` of a log record about an event, which ties it to the workload's trace."""
    if (workload := _workload_of(pool, event)) is None:
        return {"pool": pool.name}
    trace_id = trace_id_of(pool.name, workload)
    return {"pool": pool.name, "workload": workload.id, "trace_id": trace_id}


def _workload_of(pool: Pool, event: events.Event) -> Workload | None:
    if not isinstance(event, _ABOUT_A_WORKLOAD):
        return None
    key = workload_key(event.workload)
    workload = pool.workloads.get(key)
    # An ID that is released and requested again in one batch is two workloads, with two traces.
    is_about_the_earlier = workload is None or event.seq < workload.arrival
    return pool.changes.workloads.get(key) if is_about_the_earlier else workload
