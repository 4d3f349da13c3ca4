"""The period that a question about history covers."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from billet.errors import Rejected, invalid, quoted
from billet.quantities import parse_duration
from billet_scheduling.model.time import MINUTE, to_datetime, to_microseconds

HOUR = 60 * MINUTE
DAY = 24 * HOUR
_USUAL_US = 30 * DAY
_YEARS = range(1970, 3000)


class Period(NamedTuple):
    """It includes `since`, and not `until`."""

    since: int
    until: int


def period_of(since: str | None, until: str | None, now: int) -> Period:
    """By default it ends now and is 30 days long. It never ends after now. Raises `Rejected`."""
    end = now if until is None else min(now, time_of("until", until, now))
    start = max(0, end - _USUAL_US) if since is None else time_of("since", since, now)
    if start >= end:
        limit = "now" if end == now else "until"
        raise invalid(
            f"since: {to_datetime(start):%Y-%m-%d %H:%M:%S} UTC is not before {limit}; "
            "give an earlier time"
        )
    return Period(start, end)


def time_of(field: str, text: str, now: int, *, ahead: bool = False) -> int:
    """A date, a time, or a duration before now or `ahead` of it. With no offset, it is UTC."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.strip())
        if moment.year in _YEARS:
            return max(0, to_microseconds(moment.replace(tzinfo=moment.tzinfo or UTC)))
    # A bare number would be read as seconds, and is more likely a year or a count of days.
    if text.strip()[-1:].isalpha():
        with suppress(Rejected):
            return now + parse_duration(text) if ahead else max(0, now - parse_duration(text))
    raise invalid(
        f"{field}: {quoted(text)} is not a time; write it like 2026-11-01, "
        f"2026-11-01T08:00:00Z, or 30d for that long {'from now' if ahead else 'ago'}"
    )
