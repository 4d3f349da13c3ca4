"""Writing spans whose IDs and times are already known, and choosing which traces to keep."""

import os

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Decision

from billet._traceparent import Traceparent
from billet_runtime.telemetry.collector_session import collector_session
from billet_runtime.telemetry.spans import Span
from billet_scheduling.model.time import SECOND

QUIET_PER_S = 50
QUIET_AT_ONCE = 250
BUSY_ONE_IN = 64

_MESSAGING = {
    "messaging.system": "nats",
    "messaging.operation.name": "process",
    "messaging.operation.type": "process",
}
"""What OpenTelemetry's conventions ask of a consumer's span."""


class SpanWriter:
    """Spans are written after the commit, so none describes work that was rolled back.

    Unless OTEL_TRACES_SAMPLER is set, a quiet process keeps every trace that its caller has not
    dropped. A busy one keeps one in `BUSY_ONE_IN`. It chooses by the workload's lot, so every
    service keeps the same traces.
    """

    def __init__(self, service: str, resource: Resource) -> None:
        self._service = service
        is_overridden = bool(os.environ.get("OTEL_TRACES_SAMPLER", "").strip())
        self._sampler = TracerProvider(shutdown_on_exit=False).sampler if is_overridden else None
        self._ids = _GivenIds()
        self.provider = TracerProvider(
            ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self._ids
        )
        exporter = OTLPSpanExporter(session=collector_session("TRACES"))
        self.provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self.provider.get_tracer("billet")
        self._allowance, self._allowance_at = float(QUIET_AT_ONCE), 0

    def is_quiet(self, traces: int, now: int) -> bool:
        """Whether a batch that touches this many traces can keep them all.

        `now` is the time of its transaction, so that the allowance stands still during a round.
        """
        if now != self._allowance_at:
            earned = max(0, now - self._allowance_at) * QUIET_PER_S / SECOND
            self._allowance, self._allowance_at = min(QUIET_AT_ONCE, self._allowance + earned), now
        return traces <= self._allowance

    def count(self, traces: int) -> None:
        """Dropped traces count too, so that the process counts as busy until a burst ends."""
        self._allowance = max(0, self._allowance - traces)

    def may_keep(self, lot: int, *, quiet: bool) -> bool:
        """False for most traces of a burst, and with no need for their IDs."""
        return quiet or lot % BUSY_ONE_IN == 0 or self._sampler is not None

    def keeps(
        self, first: Traceparent, caller: Traceparent | None, lot: int, *, quiet: bool
    ) -> bool:
        """Whether to keep the spans under `first`, whose parent is `caller`."""
        if self._sampler:
            result = self._sampler.should_sample(_under(caller), int(first.trace_id, 16), "billet")
            return result.decision is Decision.RECORD_AND_SAMPLE
        if caller and not caller.is_sampled:
            return False
        return self.may_keep(lot, quiet=quiet)

    def write(self, span: Span, pool: str, started_ns: int) -> None:
        """Write a span that ends now."""
        self._ids.next = span.ids
        source = {"billet.pool": pool, "billet.service": self._service}
        attributes = span.attributes | _MESSAGING | source
        links = [trace.Link(_span_context(span.link))] if span.link else None
        started = self._tracer.start_span(
            span.name, _under(span.parent), trace.SpanKind.CONSUMER, attributes, links, started_ns
        )
        if span.error:
            started.set_status(trace.StatusCode.ERROR, span.error)
        started.end()


class _GivenIds(IdGenerator):
    next: Traceparent

    def generate_trace_id(self) -> int:
        return int(self.next.trace_id, 16)

    def generate_span_id(self) -> int:
        return int(self.next.span_id, 16)


def _under(parent: Traceparent | None) -> Context:
    if parent is None:
        return Context()
    return trace.set_span_in_context(trace.NonRecordingSpan(_span_context(parent)), Context())


def _span_context(span: Traceparent) -> trace.SpanContext:
    flags = trace.TraceFlags(span.is_sampled)
    return trace.SpanContext(int(span.trace_id, 16), int(span.span_id, 16), True, flags)
