"""Reads the usage page's address: a period, a grouping and a queue. Days are those of UTC."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from billet.errors import invalid
from billet_services.console.urls import choice_in, date_in

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
RECENT = {"1h": HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "90d": 90 * DAY}
PERIODS = {
    "1h": "Hour",
    "24h": "24 hours",
    "7d": "7 days",
    "30d": "30 days",
    "90d": "90 days",
    "month": "This month",
    "last-month": "Last month",
}
GROUPINGS = ("queue", "target", "model", "workload", "metadata")

_STEPS_MINUTES = (1, 15, 2 * 60, 6 * 60, 24 * 60)
_WEEK_MINUTES = 7 * 24 * 60
_MOST_STEPS = 100


@dataclass(frozen=True)
class PeriodChoice:
    """Its ends are as the query takes them. A recent one is relative, so it can be a cache key."""

    name: str
    """One of `PERIODS`, or empty if it was given by dates."""
    since: str
    until: str | None
    step: str


@dataclass(frozen=True)
class UsageChoice:
    period: PeriodChoice | None
    by: str
    queue: str | None


def usage_choice_in(query: Mapping[str, str], now: datetime) -> UsageChoice:
    """Raises `Rejected`, naming the field at fault."""
    by = choice_in(query, "by", GROUPINGS) or "queue"
    if by == "metadata":
        if not (key := query.get("key", "").strip()):
            raise invalid("grouping by metadata needs a key; give one, such as team")
        by = f"metadata.{key}"
    return UsageChoice(_period_in(query, now), by, query.get("queue", "").strip() or None)


def recent(name: str) -> PeriodChoice:
    return PeriodChoice(name, name, None, _step_for(RECENT[name]))


def _period_in(query: Mapping[str, str], now: datetime) -> PeriodChoice | None:
    first, last, today = date_in(query, "from"), date_in(query, "to"), now.astimezone(UTC).date()
    if first or last:
        last = min(last or today, today)
        first = first or last - 29 * DAY
        if first > last:
            limit = "today" if last == today else "the last"
            raise invalid(f"the first day, {first}, is after {limit}; give an earlier one")
        return _days("", first, last, now)
    name = choice_in(query, "period", tuple(PERIODS))
    if name in RECENT:
        return recent(name)
    last = today if name == "month" else today.replace(day=1) - DAY
    return _days(name, last.replace(day=1), last, now) if name else None


def _days(name: str, first: date, last: date, now: datetime) -> PeriodChoice:
    since, until = (datetime.combine(day, time(), UTC) for day in (first, last + DAY))
    return PeriodChoice(name, str(first), str(until.date()), _step_for(min(until, now) - since))


def _step_for(length: timedelta) -> str:
    least = length.total_seconds() / 60 / _MOST_STEPS
    weeks = math.ceil(least / _WEEK_MINUTES) * _WEEK_MINUTES
    return f"{next((step for step in _STEPS_MINUTES if step >= least), weeks)}m"
