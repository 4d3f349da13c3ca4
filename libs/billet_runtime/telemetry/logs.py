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
_OWN_ATTRIBUTES = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}
_SECRETS = re.compile(
    r"""
    (?<=://) \S+ (?=@)                                       # What a URL has before its host.
    | (?:(?<=password=)|(?<=token=)) (?:'[^']*'|[^\s&]+)
    | \b S[UAO][A-Z2-7]{56} \b                               # An NKey seed.
    | billet_[0-9a-f]{32,}                                   # A token of the HTTP API.
    | \b eyJ[\w-]+ \. [\w-]+ \. [\w-]+                       # A JWT.
    """,
    re.VERBOSE,
)

_quiet_until: dict[str, float] = {}


def set_up(service: str) -> None:
    """Send every log record of this process to standard error, from BILLET_LOG_LEVEL up.

    A record's `extra` fields become keys. `trace_id` is one of those, or else the current span's.
    """
    level = os.environ.get("BILLET_LOG_LEVEL", "").strip().lower() or "info"
    if level not in _LEVELS:
        raise BilletError(f"BILLET_LOG_LEVEL is {quoted(level)}; use one of {', '.join(_LEVELS)}")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines(service))
    handler.addFilter(_is_wanted)
    # Libraries stay at `warning`: below it they print requests, headers and SQL parameters.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("billet", "billet_ledger", "billet_runtime", "billet_services"):
        logging.getLogger(package).setLevel(level.upper())
    logging.captureWarnings(True)


def is_due(topic: str, *, every_s: float) -> bool:
    """Throttle a repeated log line: this is true at most once in each period."""
    if (now := time.monotonic()) < _quiet_until.get(topic, 0):
        return False
    _quiet_until[topic] = now + every_s
    return True


def without_secrets(text: str) -> str:
    """Mask what looks like a secret, since libraries may put one in the text of an error."""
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


def _is_wanted(record: logging.LogRecord) -> bool:
    """While its collector is down, OpenTelemetry logs every retry. Once a minute is enough."""
    is_of_exporter = record.name.startswith(("opentelemetry.exporter", "opentelemetry.sdk._shared"))
    return not is_of_exporter or is_due("export telemetry", every_s=60)
