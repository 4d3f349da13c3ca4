"""One resource's forecast: the dates on which its trend reaches each limit, and a chart's figures.

A day is given as a number here, counted from the first day of the history.
"""

from datetime import date, timedelta
from statistics import median_low

import numpy as np

from billet import queries
from billet_scheduling.index.columns import Floats
from billet_scheduling.model.amounts import ONE
from billet_scheduling.views.forecast.fleet import Fleet
from billet_scheduling.views.forecast.targets_to_add import targets_to_add
from billet_scheduling.views.forecast.trend import WEEK, Trend, fit_trend
from billet_scheduling.views.numbers import number

_LEAST_DAYS_AHEAD = 30
_DAYS_SHOWN_SINGLY = 120
_FULL = 0.99
"""A busy hour that is this near the limit is at it, since room is empty between two workloads."""


class ResourceForecaster:
    def __init__(
        self, fleet: Fleet, resource: str, peaks: Floats, first: date, until: date | None
    ) -> None:
        """`peaks` has a figure for each day from `first` to yesterday."""
        self._fleet, self._resource, self._first, self._until = fleet, resource, first, until
        self._supply = fleet.supplies[resource]
        self._peaks = _rounded(peaks)
        self._today = len(peaks)
        self._last_day = (until - first).days if until else self._today
        self._trend = trend = fit_trend(self._peaks)
        self._growth = trend if trend and trend.direction == "growing" else None
        sizes = self._supply.target_ceilings
        self._target_size = median_low(sizes) if sizes else None

    def forecast(self) -> queries.ResourceForecast:
        trend, domains = self._trend, self._supply.domain_ceilings
        at_ceiling = self._run_out({})
        return queries.ResourceForecast(
            resource=self._resource,
            taken=_number(self._supply.taken),
            trend=_name_of(trend),
            per_day=round(trend.per_day, 6)
            if trend and (trend.is_steady or self._growth)
            else None,
            peaks=self._peaks,
            projected=self._projected(trend, at_ceiling) if trend else [],
            target_size=None if self._target_size is None else _number(self._target_size),
            at_ceiling=at_ceiling,
            keeping_reserve=self._run_out(domains) if domains else None,
        )

    def _run_out(self, domains: dict[str, float]) -> queries.RunOut:
        """The limit is the ceiling, less the largest of these domains."""
        limit = self._supply.ceiling - max(domains.values(), default=0)
        is_reached = self._supply.taken >= limit
        growth = None if is_reached else self._growth
        return queries.RunOut(
            limit=_number(limit),
            reached=is_reached,
            days_at_limit=sum(peak >= limit * _FULL for peak in self._peaks),
            earliest=self._date_at(growth.high, limit) if growth else None,
            expected=self._date_at(growth.expected, limit) if growth else None,
            latest=self._date_at(growth.low, limit) if growth else None,
            targets_to_add=self._targets_to_add(domains),
        )

    def _date_at(self, curve: Floats, limit: float) -> date | None:
        """The first date from today on at which the curve is at the limit."""
        days_ahead = np.flatnonzero(curve[self._today :] >= limit)
        return self._date_of(self._today + int(days_ahead[0])) if len(days_ahead) else None

    def _date_of(self, day: int) -> date:
        return self._first + timedelta(day)

    def _targets_to_add(self, domains: dict[str, float]) -> int | None:
        if not (self._trend and self._until and self._target_size):
            return None
        # With no growth, the far end of the line is only noise, so the last week is used instead.
        growth, days = self._growth, slice(self._today, self._last_day + 1)
        peaks = growth.high[days] if growth else self._peaks[-WEEK:]
        count = targets_to_add(
            max(self._supply.taken, *peaks, 0),
            self._supply.ceiling,
            self._target_size,
            domains,
            has_domain_each=self._fleet.has_domain_each,
        )
        # An unsteady trend is not sure enough to say that none is needed.
        return count if count or self._trend.is_steady else None

    def _projected(self, trend: Trend, at_ceiling: queries.RunOut) -> list[queries.Projected]:
        days = list(range(self._today))
        if self._growth:
            days += self._days_ahead(trend, at_ceiling.latest or at_ceiling.expected)
        figures = (_rounded(curve[days]) for curve in (trend.low, trend.expected, trend.high))
        return [
            queries.Projected(day=self._date_of(day), low=low, expected=expected, high=high)
            for day, low, expected, high in zip(days, *figures, strict=True)
        ]

    def _days_ahead(self, trend: Trend, runs_out: date | None) -> range:
        """Up to `until`, and a week past `runs_out`. If that is far, the busiest of each week."""
        today = self._today
        last = max(self._last_day, today + _LEAST_DAYS_AHEAD)
        if runs_out:
            last = max(last, (runs_out - self._first).days + WEEK)
        end = min(last + 1, len(trend.expected))
        if end <= _DAYS_SHOWN_SINGLY:
            return range(today, end)
        busiest = today + int(trend.expected[today : today + WEEK].argmax())
        return range(busiest, end, WEEK)


def _name_of(trend: Trend | None) -> str:
    if trend is None:
        return "too_little_history"
    return trend.direction if trend.is_steady else "unsteady"


def _rounded(figures: Floats) -> list[float]:
    return list(figures.round(3).tolist())


def _number(amount: float) -> queries.Number:
    return number(round(amount * ONE))
