"""The axes of the console's charts: time across, and an amount of a resource upwards."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

from billet_services import charts, formatting

DAY_S = 86400

_MOST_TICKS = 5
"""With more, their labels would overlap on a phone."""
_STEPS_S = (
    *(60 * minutes for minutes in (1, 5, 15, 30, 60, 3 * 60, 6 * 60, 12 * 60)),
    *(DAY_S * days for days in (1, 2, 4, 7, 14)),
)
_STEPS_MONTHS = (1, 2, 3, 6, 12, 24, 60, 120, 240)
_A_MONDAY_S = 4 * DAY_S


def time_axis(first_s: float, last_s: float, exact_words: charts.Words) -> charts.Axis:
    """An axis with ticks at round times in UTC. All times are in seconds since 1970."""
    step_s = next((one for one in _STEPS_S if (last_s - first_s) / one < _MOST_TICKS), None)
    if step_s is None:
        ticks = [at for at in _months(first_s, last_s) if at >= first_s]
        return charts.Axis(ticks, _month_or_year, exact_words)
    start_s = first_s + (_A_MONDAY_S - first_s) % step_s
    ticks = [start_s + n * step_s for n in range(int((last_s - start_s) // step_s) + 1)]
    return charts.Axis(ticks, _day_or_time, exact_words)


def amount_axis(largest: float, resource: str, *, cuts_off: bool = False) -> charts.Axis:
    """An amount that is written in `Gi` gets ticks that are round in `Gi`."""
    letter = formatting.amount(largest, resource).removesuffix("i")[-1]
    unit = 1024 ** ("KMGTPE".find(letter) + 1)
    ticks = charts.round_ticks(max(largest, 0.004), unit=unit)
    exact = partial(roughly, resource=resource)
    # There is room for seven characters beside the chart.
    words = _in_millions if unit == 1 and ticks[-1] >= 1e6 else exact
    return charts.Axis(ticks, words, exact, cuts_off)


def roughly(value: float, resource: str) -> str:
    """A sum or a mean, to three digits or the nearest whole: `1,523`, `12.3`, `0.25`, `<0.001`."""
    if 0 < value < 0.001:
        return "<0.001"
    return formatting.amount(round(value) if value >= 100 else float(f"{value:.3g}"), resource)


def utc(at_s: float) -> datetime:
    return datetime.fromtimestamp(at_s, UTC)


def _in_millions(value: float) -> str:
    return f"{value / 1e6:,g}M" if value else "0"


def _day_or_time(at_s: float) -> str:
    at = utc(at_s)
    return f"{at:%H:%M}" if at_s % DAY_S else f"{at:%b} {at.day}"


def _month_or_year(at_s: float) -> str:
    at = utc(at_s)
    return f"{at:%Y}" if at.month == 1 else f"{at:%b}"


def _months(first_s: float, last_s: float) -> Iterator[float]:
    first, last = (utc(at).year * 12 + utc(at).month - 1 for at in (first_s, last_s))
    step = next(one for one in _STEPS_MONTHS if (last - first) / one < _MOST_TICKS)
    for month in range(first - first % step, last + 1, step):
        yield datetime(month // 12, month % 12 + 1, 1, tzinfo=UTC).timestamp()
