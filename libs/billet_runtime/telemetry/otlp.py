"""Traces and metrics by OTLP over HTTP, set by the standard OTEL_* variables.

With no endpoint set, the SDK is never imported, and `meter` and `tracer` stay None.
"""

import contextlib
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import TYPE_CHECKING

from billet.errors import BilletError

if TYPE_CHECKING:
    from opentelemetry.metrics import Meter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.resources import Resource

    from billet_runtime.telemetry.span_writer import SpanWriter

_LAST_EXPORT_S = 0.5
"""How long a process that is ending waits for its collector."""
_SERIES_PER_METRIC = 100_000
"""The SDK's own limit, 2,000, is less than a thousand pools need."""

_log = logging.getLogger(__name__)


meter: "Meter | None" = None
tracer: "SpanWriter | None" = None


def export_interval_s() -> float:
    """How often metrics go out. As in the SDK, a value that is not a number is ignored."""
    try:
        return float(_variable("METRIC_EXPORT_INTERVAL")) / 1000
    except ValueError:
        return 60


@contextlib.contextmanager
def set_up(service: str) -> Iterator[None]:
    """Export from background threads until the block ends. A bad setting raises `BilletError`."""
    global meter, tracer
    shutdowns: list[Callable[[], object]] = []
    try:
        try:
            traces, metrics = _is_wanted("TRACES"), _is_wanted("METRICS")
            resource = _resource(service) if traces or metrics else None
            if resource and traces:
                from billet_runtime.telemetry.span_writer import SpanWriter

                tracer = SpanWriter(service, resource)
                shutdowns.append(tracer.provider.shutdown)
            if resource and metrics:
                provider = _meter_provider(resource)
                meter = provider.get_meter("billet")
                shutdowns.append(provider.shutdown)
        except (ValueError, OSError) as error:
            raise BilletError(f"an OTEL_* variable cannot be used: {error}") from None
        yield
    finally:
        meter = tracer = None
        _run_briefly(shutdowns)


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _is_wanted(signal: str) -> bool:
    if _variable("SDK_DISABLED") == "true" or _variable(f"{signal}_EXPORTER") == "none":
        return False
    if not (_variable(f"EXPORTER_OTLP_{signal}_ENDPOINT") or _variable("EXPORTER_OTLP_ENDPOINT")):
        return False
    protocol = _variable(f"EXPORTER_OTLP_{signal}_PROTOCOL") or _variable("EXPORTER_OTLP_PROTOCOL")
    if protocol not in ("", "http/protobuf"):
        _log.warning(
            "%s go out as http/protobuf, not %s; give the collector's HTTP endpoint (port 4318)",
            signal.lower(),
            protocol,
        )
    return True


def _resource(service: str) -> "Resource":
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource

    defaults = {
        "service.name": f"billet-{service}",
        "service.version": version("billet"),
        # Without it, two replicas would write over each other's series.
        "service.instance.id": str(uuid.uuid4()),
    }
    return Resource.create(defaults).merge(OTELResourceDetector().detect())


def _meter_provider(resource: "Resource") -> "MeterProvider":
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.metrics.view import View

    from billet_runtime.telemetry.collector_session import collector_session

    reader = PeriodicExportingMetricReader(OTLPMetricExporter(session=collector_session("METRICS")))
    wide = View(instrument_name="*", aggregation_cardinality_limit=_SERIES_PER_METRIC)
    return MeterProvider([reader], resource, shutdown_on_exit=False, views=[wide])


def _run_briefly(shutdowns: list[Callable[[], object]]) -> None:
    # The SDK retries a dead collector for many seconds, so it gets threads that can be left behind.
    threads = [threading.Thread(target=shutdown, daemon=True) for shutdown in shutdowns]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + _LAST_EXPORT_S
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
