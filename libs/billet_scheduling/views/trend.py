"""The trend of a daily figure: a straight line with a weekly cycle, and how sure that is.

It is fitted by least squares, with a level for each day of the week and one slope. Load that is
high on one day tends to be high on the next, so 30 days say less than 30 independent figures
would. The range is widened by as much as neighbouring days are alike.

A load that steps or bends also misses a straight line alike on neighbouring days, and would pass
for noise. So a line with one break is tried as well.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from billet_scheduling.index.columns import Floats, Ints
from billet_scheduling.views.periods import HORIZON_DAYS

FEWEST_DAYS = 14
"""With fewer, some day of the week is seen only once, and its noise passes for the cycle."""

_WEEK = 7
_RANGE_Z = 1.96
"""The range holds 95% of a normal distribution."""
_SLOPE_Z = 3.5
"""Noise alone makes a slope this many errors steep a few times in a thousand."""
_LEAST_CHANGE = 1e-4
"""As a share of the highest figure. It keeps the rounding of a constant from being a slope."""
_MOST_ALIKE = 0.9
_FEWEST_DAYS_OF_A_PART = 3
_CLEAR_BREAK = 25
"""The F ratio from which a break is believed. It is high, since the best of many is taken."""
_LEAST_BREAK = 0.1
"""How far a break must move the line to matter, as a share of the mean figure."""
_LARGE_CHANGE = 0.25
"""A line that rises or falls by this share of the mean figure is not flat, however unsure."""

Direction = Literal["growing", "flat", "falling"]


class Trend(NamedTuple):
    direction: Direction
    per_day: float
    low: Floats
    """This and the next two have a figure for each day, from the first of the history."""
    expected: Floats
    high: Floats
    is_steady: bool = True
    """If not, no straight line fits the history, and the rest is of its latest part."""


class _Fit(NamedTuple):
    terms: Floats
    """A row for each day. The first seven are the days of the week, and the last is the slope's."""
    inverse: Floats
    fitted: Floats
    misses: Floats

    @property
    def squares(self) -> float:
        return float(self.misses @ self.misses)

    @property
    def freedom(self) -> int:
        return len(self.misses) - len(self.fitted)


def fit_trend(figures: Sequence[float]) -> Trend | None:
    """None if there are too few. It reaches `HORIZON_DAYS` past the last figure."""
    seen, days = np.array(figures), len(figures)
    if days < FEWEST_DAYS:
        return None
    ahead = np.arange(days + HORIZON_DAYS + 1)
    straight = _fit(seen, _terms(ahead))
    breaks = range(_FEWEST_DAYS_OF_A_PART, days - _FEWEST_DAYS_OF_A_PART + 1)
    best = min(breaks, key=lambda day: _fit(seen, _broken_terms(ahead[:days], day)).squares)
    broken = _fit(seen, _broken_terms(ahead, best))

    is_clear = (straight.squares - broken.squares) / 2 * broken.freedom > (
        _CLEAR_BREAK * broken.squares
    )
    if is_clear and np.abs(straight.misses - broken.misses).max() > _LEAST_BREAK * seen.mean():
        return _trend_of(broken, seen)._replace(is_steady=False)
    trend = _trend_of(straight, seen)
    has_changed = abs(trend.per_day) * days > _LARGE_CHANGE * seen.mean()
    return trend._replace(is_steady=not (trend.direction == "flat" and has_changed))


def first_day_at(curve: Floats, limit: float, today: int) -> int | None:
    """The first day from today on which the curve is at the limit."""
    reached = np.flatnonzero(curve[today:] >= limit)
    return today + int(reached[0]) if len(reached) else None


def _terms(days: Ints) -> Floats:
    return np.column_stack((np.eye(_WEEK)[days % _WEEK], days))


def _broken_terms(days: Ints, at: int) -> Floats:
    """One slope before that day, a step on it, and another slope after it."""
    parts = (np.minimum(days - at, 0), days >= at, np.maximum(days - at, 0))
    return np.column_stack((np.eye(_WEEK)[days % _WEEK], *parts))


def _fit(seen: Floats, terms: Floats) -> _Fit:
    past = terms[: len(seen)]
    inverse = np.linalg.inv(past.T @ past).astype(np.float64)
    fitted = inverse @ past.T @ seen
    return _Fit(terms, inverse, fitted, seen - past @ fitted)


def _trend_of(fit: _Fit, seen: Floats) -> Trend:
    terms, freedom, slope = fit.terms, fit.freedom, float(fit.fitted[-1])
    noise = fit.squares / freedom
    covariance = fit.inverse * noise * _widening(fit.misses)
    margin = _student(_RANGE_Z, freedom) * np.sqrt(noise + ((terms @ covariance) * terms).sum(1))

    least_slope = max(
        _student(_SLOPE_Z, freedom) * np.sqrt(covariance[-1, -1]),
        _LEAST_CHANGE * seen.max() / len(seen),
    )
    direction: Direction = "flat"
    if abs(slope) > least_slope:
        direction = "growing" if slope > 0 else "falling"
    expected = terms @ fit.fitted
    scaled = expected + _growth_of_cycle(fit.fitted[:_WEEK], expected, len(seen))
    low, high = np.minimum(expected, scaled) - margin, np.maximum(expected, scaled) + margin
    return Trend(direction, slope, low.clip(0), ((expected + scaled) / 2).clip(0), high.clip(0))


def _growth_of_cycle(levels: Floats, expected: Floats, days: int) -> Floats:
    """What each day gains if the cycle grows with the load. A month cannot tell whether it does."""
    cycle = np.resize(levels - levels.mean(), len(expected))
    line = expected - cycle
    mean = max(float(line[:days].mean()), 1e-9)
    gain: Floats = cycle * (line - mean) / mean
    return gain


def _widening(misses: Floats) -> float:
    """How much larger the variance of the line is than it would be with independent days."""
    if not (squares := float(misses @ misses)):
        return 1
    alike = float(misses[1:] @ misses[:-1]) / squares
    # The fit itself takes up some of the likeness, and more of it in a short history.
    alike = min(max(0, alike + (2 + 4 * alike) / len(misses)), _MOST_ALIKE)
    return (1 + alike) / (1 - alike)


def _student(z: float, freedom: int) -> float:
    """The quantile of Student's t for the normal one `z`, by the Cornish-Fisher series."""
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
