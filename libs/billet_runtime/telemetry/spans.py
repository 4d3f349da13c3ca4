"""Writing spans whose IDs and times are already known, and choosing which traces to keep."""

import os
import time
from collections.abc import Mapping

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Decision

from billet_runtime.telemetry.trace_ids import is_sampled, span_id_in, trace_id_in

QUIET_PER_S = 50
QUIET_AT_ONCE = 250
BUSY_ONE_IN = 64


class SpanWriter:
    """Spans are written after the commit, so none tells of work that was rolled back.

    Unless OTEL_TRACES_SAMPLER is set, a quiet process keeps every trace that its caller has not
    dropped. A busy one keeps one in `BUSY_ONE_IN`, by a lot that each workload has for life, so
    those traces are whole in every service.
    """

    def __init__(self, resource: Resource, exporter: SpanExporter) -> None:
        is_overridden = bool(os.environ.get("OTEL_TRACES_SAMPLER", "").strip())
        self._sampler = TracerProvider(shutdown_on_exit=False).sampler if is_overridden else None
        self._ids = _GivenIds()
        self._provider = TracerProvider(
            ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self._ids
        )
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("billet")
        self._allowance, self._allowance_at = float(QUIET_AT_ONCE), time.monotonic()

    def is_quiet(self, traces: int) -> bool:
        """Whether a batch that touches this many traces can keep them all."""
        now = time.monotonic()
        earned = (now - self._allowance_at) * QUIET_PER_S
        self._allowance, self._allowance_at = min(QUIET_AT_ONCE, self._allowance + earned), now
        return traces <= self._allowance

    def count(self, traces: int) -> None:
        """Dropped traces count too, so that a burst stays busy to its end."""
        self._allowance = max(0, self._allowance - traces)

    def keeps(self, trace_id: str, caller: str | None, *, lot: str, quiet: bool) -> bool:
        """`caller` is the `traceparent` that began the trace, and `lot` is random hex digits."""
        if self._sampler:
            result = self._sampler.should_sample(_under(caller), int(trace_id, 16), "billet")
            return result.decision is Decision.RECORD_AND_SAMPLE
        if caller and not is_sampled(caller):
            return False
        return quiet or int(lot, 16) % BUSY_ONE_IN == 0

    def write(
        self,
        name: str,
        *,
        own: str,
        parent: str | None,
        started_ns: int,
        attributes: Mapping[str, str | int | float],
        link: str | None = None,
        error: str | None = None,
    ) -> None:
        """Write a span that ends now. `own`, `parent` and `link` are each a `traceparent`."""
        self._ids.traceparent = own
        span = self._tracer.start_span(
            name,
            _under(parent),
            trace.SpanKind.CONSUMER,
            attributes,
            [trace.Link(_span_context(link))] if link else None,
            started_ns,
        )
        if error:
            span.set_status(trace.StatusCode.ERROR, error)
        span.end()

    def shut_down(self) -> None:
        self._provider.shutdown()


class _GivenIds(IdGenerator):
    traceparent = ""

    def generate_trace_id(self) -> int:
        return int(trace_id_in(self.traceparent), 16)

    def generate_span_id(self) -> int:
        return int(span_id_in(self.traceparent), 16)


def _under(parent: str | None) -> Context:
    if parent is None:
        return Context()
    return trace.set_span_in_context(trace.NonRecordingSpan(_span_context(parent)), Context())


def _span_context(traceparent: str) -> trace.SpanContext:
    return trace.SpanContext(
        int(trace_id_in(traceparent), 16),
        int(span_id_in(traceparent), 16),
        is_remote=True,
        trace_flags=trace.TraceFlags(is_sampled(traceparent)),
    )
