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
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from billet import events
from billet.subjects import workload_key
from billet_runtime.telemetry import otlp, span_attributes, trace_ids
from billet_runtime.telemetry.trace_ids import traceparent_of, usable
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.model.workload import Workload
from billet_scheduling.state.pool import Pool

if TYPE_CHECKING:
    from billet_runtime.telemetry.spans import SpanWriter

_ABOUT_A_WORKLOAD = (events.WorkloadEvent, events.ProbeCancelled)
_TROUBLE = (events.WorkloadDrifted, events.WorkloadOverdue, events.WorkloadLost)

_log = logging.getLogger(__name__)


def traceparents(pool: Pool, messages: Sequence[ParsedMessage]) -> list[str | None]:
    """The header for each of `pool.changes.events`.

    A workload's event continues the workload's trace. Any other answer continues its sender's.
    """
    senders = _Senders(messages)
    return [_of_workload(pool, event) or senders.of(event) for event in pool.changes.events]


def _of_workload(pool: Pool, event: events.Event) -> str | None:
    """The span that `trace_batch` will write for it, or with tracing off, its request's header."""
    if (workload := _subject_of(pool, event)) is None:
        return None
    if (writer := otlp.tracer()) is None:
        return usable(workload.traceparent)
    trace_id, _, kept = _draw(writer, pool, workload, writer.is_quiet(len(pool.changes.workloads)))
    return traceparent_of(trace_id, trace_ids.span_id_of(pool.name, event.seq), sampled=kept)


def log_fields(pool: Pool, event: events.Event) -> dict[str, str]:
    """The `extra` of a log record about an event, which ties it to the workload's trace."""
    if (workload := _subject_of(pool, event)) is None:
        return {"pool": pool.name}
    trace_id = trace_ids.trace_id_of(pool.name, workload)
    return {"pool": pool.name, "workload": workload.id, "trace_id": trace_id}


def trace_batch(
    service: str, pool: Pool, messages: Sequence[ParsedMessage], started_ns: int
) -> None:
    """Trace and log a committed transaction, which began at that `time.time_ns()`."""
    if (writer := otlp.tracer()) is None:
        return
    try:
        batch = _Batch(writer, service, pool, started_ns)
        batch.trace_workloads(messages)
        batch.trace_other_messages(messages)
    except Exception:
        _log.exception("a batch was stored, but could not be traced")


def _subject_of(pool: Pool, event: events.Event) -> Workload | None:
    if not isinstance(event, _ABOUT_A_WORKLOAD):
        return None
    key = workload_key(event.workload)
    workload = pool.workloads.get(key)
    # Released and requested anew in one batch, an ID has had two lives, and has two traces.
    is_of_last_life = workload is None or event.seq < workload.arrival
    return pool.changes.workloads.get(key) if is_of_last_life else workload


def _draw(
    writer: "SpanWriter", pool: Pool, workload: Workload, quiet: bool
) -> tuple[str, str, bool]:
    """A workload's trace ID, the span ID of its request, and whether its spans are kept."""
    fingerprint, caller = (
        trace_ids.fingerprint_of(pool.name, workload),
        usable(workload.traceparent),
    )
    trace_id = trace_ids.trace_id_in(caller) if caller else fingerprint[:32]
    request_id = fingerprint[32:]
    return trace_id, request_id, writer.keeps(trace_id, caller, lot=request_id, quiet=quiet)


class _Senders:
    """Finds the `traceparent` of the message that an event answers."""

    def __init__(self, messages: Sequence[ParsedMessage]) -> None:
        self._headers: defaultdict[object, set[str | None]] = defaultdict(set)
        if any(message.traceparent for message in messages):
            for message in messages:
                for key in (message.ref, (message.subject, message.ref, message.workload)):
                    self._headers[key].add(usable(message.traceparent))

    def of(self, event: events.Event) -> str | None:
        """None also where messages from several traces could be meant."""
        if isinstance(event, events.InputRejected):
            headers = self._headers.get((event.subject, event.ref, event.workload))
        else:
            headers = self._headers.get(event.ref) if event.ref else None
        return next(iter(headers)) if headers and len(headers) == 1 else None


@dataclass(frozen=True, slots=True)
class _Batch:
    writer: "SpanWriter"
    service: str
    pool: Pool
    started_ns: int

    def trace_workloads(self, messages: Sequence[ParsedMessage]) -> None:
        pool, changed = self.pool, self.pool.changes.workloads
        quiet = self.writer.is_quiet(len(changed))
        self.writer.count(len(changed))
        senders = {
            workload_key(message.workload): message.traceparent
            for message in messages
            if message.traceparent and message.workload
        }
        lives: dict[tuple[str, int], Workload] = {}
        told: defaultdict[tuple[str, int], list[events.Event]] = defaultdict(list)
        for event in pool.changes.events:
            if workload := _subject_of(pool, event):
                lives[workload.key, workload.arrival] = workload
                told[workload.key, workload.arrival].append(event)
        for key in changed:
            if workload := pool.workloads.get(key):
                lives[key, workload.arrival] = workload
        for life, workload in lives.items():
            trace_id, request_id, kept = _draw(self.writer, pool, workload, quiet)
            if kept:
                request = traceparent_of(trace_id, request_id)
                self._trace(workload, request, told[life], usable(senders.get(workload.key)))

    def _trace(
        self, workload: Workload, request: str, told: list[events.Event], sender: str | None
    ) -> None:
        pool, trace_id = self.pool, trace_ids.trace_id_in(request)
        old = pool.changes.workloads.get(workload.key, workload)
        if old is None or old.arrival != workload.arrival:
            said = span_attributes.of_request(pool, workload)
            self._write("workload.requested", request, usable(workload.traceparent), said)

        # A later message may continue this trace, as a provisioner's does, or come from another.
        parent, link = request, None
        if sender and sender != workload.traceparent:
            is_inside = trace_ids.trace_id_in(sender) == trace_id
            parent, link = (sender, None) if is_inside else (request, sender)
        write = partial(self._write, parent=parent, link=link)

        if workload.seen and old and not old.seen and workload.target:
            said = span_attributes.of_workload(pool, workload) | {"billet.target": workload.target}
            write("workload.listed", traceparent_of(trace_id, secrets.token_hex(8)), said=said)
        for event in told:
            own = traceparent_of(trace_id, trace_ids.span_id_of(pool.name, event.seq))
            said = span_attributes.of_event(pool, workload, event)
            write(
                event.type,
                own,
                said=said,
                error=event.type if isinstance(event, _TROUBLE) else None,
            )
            # Only kept traces are logged, so sampling bounds the log too.
            _log.info(event.type, extra=log_fields(pool, event) | {"target": workload.target})

    def trace_other_messages(self, messages: Sequence[ParsedMessage]) -> None:
        """Rejections, and the reports and configuration whose sender is tracing."""
        rejections = [e for e in self.pool.changes.events if isinstance(e, events.InputRejected)]
        traced = [message for message in messages if message.traceparent and not message.workload]
        quiet = self.writer.is_quiet(len(rejections) + len(traced))
        self.writer.count(len(rejections) + len(traced))
        for message in traced:
            name = "capacity.reported" if ".report." in message.subject else "configuration"
            said: span_attributes.Attributes = {"messaging.destination.name": message.subject}
            self._trace_message(name, message.traceparent, said, quiet=quiet)
        if not rejections:
            return
        senders = _Senders(messages)
        for event in rejections:
            said = {"messaging.destination.name": event.subject, "billet.reason": event.reason}
            if event.workload:
                said["billet.workload"] = event.workload
            # Its message stays out: that may quote any part of what was sent.
            self._trace_message(
                event.type, senders.of(event), said, quiet=quiet, error=event.reason
            )

    def _trace_message(
        self,
        name: str,
        caller: str | None,
        said: span_attributes.Attributes,
        *,
        quiet: bool,
        error: str | None = None,
    ) -> None:
        caller, span_id = usable(caller), secrets.token_hex(8)
        trace_id = trace_ids.trace_id_in(caller) if caller else secrets.token_hex(16)
        if self.writer.keeps(trace_id, caller, lot=span_id, quiet=quiet):
            own = traceparent_of(trace_id, span_id)
            self._write(name, own, caller, said | {"billet.pool": self.pool.name}, error=error)

    def _write(
        self,
        name: str,
        own: str,
        parent: str | None,
        said: span_attributes.Attributes,
        *,
        link: str | None = None,
        error: str | None = None,
    ) -> None:
        self.writer.write(
            name,
            own=own,
            parent=parent,
            started_ns=self.started_ns,
            attributes=said | {"billet.service": self.service},
            link=link,
            error=error,
        )
