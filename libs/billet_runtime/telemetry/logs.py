"""Logs as one JSON object a line, on standard error."""

import json
import logging
import os
import re
import sys
import time
from datetime import UTC, datetime

from opentelemetry import trace

from billet.errors import BilletError, quoted

_LEVELS = ("debug", "info", "warning", "error")
_COLLECTOR_COMPLAINT_EVERY_S = 60.0
_OWN_ATTRIBUTES = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}
_SECRETS = re.compile(
    r"""
    (?<=://) \S+ (?=@)                                       # What a URL has before its host.
    | (?:(?<=password=)|(?<=token=)) (?:'[^']*'|[^\s&]+)
    | \b S[UAO][A-Z2-7]{56} \b                               # An NKey seed.
    | \b eyJ[\w-]+ \. [\w-]+ \. [\w-]+                       # A JWT.
    """,
    re.VERBOSE,
)


def set_up(service: str) -> None:
    """Send every log record of this process to standard error, from BILLET_LOG_LEVEL up.

    A record's `extra` fields become keys. `trace_id` is one of those, or else the current span's.
    """
    level = os.environ.get("BILLET_LOG_LEVEL", "").strip().lower() or "info"
    if level not in _LEVELS:
        raise BilletError(f"BILLET_LOG_LEVEL is {quoted(level)}; use one of {', '.join(_LEVELS)}")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines(service))
    handler.addFilter(_CollectorComplaints())
    # Libraries stay at `warning`: below it they print requests, headers and SQL parameters.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("billet", "billet_ledger", "billet_runtime", "billet_services"):
        logging.getLogger(package).setLevel(level.upper())
    logging.captureWarnings(True)


def without_secrets(text: str) -> str:
    """A last line of defence, for the text of errors that Billet did not write."""
    return _SECRETS.sub("***", text)


class _JsonLines(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if (span := trace.get_current_span().get_span_context()).is_valid:
            line["trace_id"] = trace.format_trace_id(span.trace_id)
        line |= {
            k: v for k, v in vars(record).items() if k not in _OWN_ATTRIBUTES and v is not None
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        # ASCII only, so that a user's text cannot steer the terminal that shows it.
        return json.dumps({key: _printable(value) for key, value in line.items()})


def _printable(value: object) -> object:
    return value if isinstance(value, int | float) else without_secrets(str(value))


class _CollectorComplaints(logging.Filter):
    """With its collector down, OpenTelemetry complains of every retry. Once a minute is enough."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith(("opentelemetry.exporter", "opentelemetry.sdk._shared")):
            return True
        now = time.monotonic()
        if now < self._quiet_until:
            return False
        self._quiet_until = now + _COLLECTOR_COMPLAINT_EVERY_S
        return True
