"""The period that a question about history covers."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import NamedTuple

from billet.errors import Rejected, invalid, quoted, too_large
from billet.quantities import parse_duration
from billet_scheduling.model.time import MINUTE, to_datetime, to_microseconds

HOUR = 60 * MINUTE
DAY = 24 * HOUR
HORIZON_DAYS = 3 * 365
"""How far a forecast looks ahead."""
_USUAL_US = 30 * DAY
_YEARS = range(1970, 3000)
_LOST_PLUS = re.compile(r"\dT[\d:.]+ \d\d(:?\d\d)?$")


class Period(NamedTuple):
    """It includes `since`, and not `until`."""

    since: int
    until: int


def period_of(since: str | None, until: str | None, now: int) -> Period:
    """By default it ends now and is 30 days long. It never ends after now. Raises `Rejected`."""
    end = now if until is None else min(now, time_of("until", until, now))
    start = max(0, end - _USUAL_US) if since is None else time_of("since", since, now)
    if start < end:
        return Period(start, end)
    if since is None:
        raise invalid(f"until: {quoted(until)} is before any history; give a later time")
    if end == now:
        raise invalid(f"since: {quoted(since)} is not before now; give an earlier time")
    fix = "give an earlier time" if start > end else "until is not included, so give a later one"
    raise invalid(f"since: {quoted(since)} is not before until, {quoted(until)}; {fix}")


def last_day(until: str | None, now: int) -> date | None:
    """The day that a forecast is asked to reach. Raises `Rejected`."""
    if until is None:
        return None
    day = time_of("until", until, now, ahead=True) // DAY
    if day < now // DAY:
        raise invalid("until: that day has passed; give one from today on")
    if day > now // DAY + HORIZON_DAYS:
        raise too_large("until: a trend of 30 days says nothing so far ahead; use up to 3 years")
    return to_datetime(day * DAY).date()


def time_of(field: str, text: str, now: int, *, ahead: bool = False) -> int:
    """A date, a time, or a duration before now or `ahead` of it. With no offset, it is UTC."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.strip())
        if moment.year in _YEARS:
            return max(0, to_microseconds(moment.replace(tzinfo=moment.tzinfo or UTC)))
    # A bare number would be read as seconds, and is more likely a year or a count of days.
    if text.strip()[-1:].isalpha():
        try:
            return now + parse_duration(text) if ahead else max(0, now - parse_duration(text))
        except Rejected as error:
            if error.reason == "too_large":
                raise too_large(f"{field}: {error}") from None
    if _LOST_PLUS.search(text):
        raise invalid(f"{field}: {quoted(text)} has no sign before its offset; in a URL, + is %2B")
    raise invalid(
        f"{field}: {quoted(text)} is not a time; write it like 2026-11-01, "
        f"2026-11-01T08:00:00Z, or 30d for that long {'from now' if ahead else 'ago'}"
    )
