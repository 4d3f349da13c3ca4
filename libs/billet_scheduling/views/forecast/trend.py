"""The trend of a daily figure: a straight line with a weekly cycle, and how sure that is.

It is fitted by least squares, with a level for each day of the week and one slope. Load that is
high on one day tends to be high on the next, so 30 days say less than 30 independent figures
would. So the range is widened by the autocorrelation of the residuals.

A load that steps or bends also gives correlated residuals, and would be taken for noise. So a line
with one break is fitted as well. If that is clearly better, the trend is not steady.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from billet_scheduling.index.columns import Floats, Ints
from billet_scheduling.views.periods import HORIZON_DAYS

FEWEST_DAYS = 14
"""With fewer, some day of the week is seen only once, and its noise is taken for the cycle."""
WEEK = 7

_RANGE_Z = 1.96
"""The range holds 95% of a normal distribution."""
_SLOPE_Z = 3.5
"""A slope counts from this many standard errors. Noise gives that a few times in a thousand."""
_LEAST_CHANGE = 1e-4
"""A smaller change than this share of the highest figure is only rounding, and no slope."""
_MOST_CORRELATION = 0.9
_FEWEST_DAYS_BESIDE_A_BREAK = 3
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
    """Each of the three curves has a figure for each day, from the first of the history on."""
    expected: Floats
    high: Floats
    is_steady: bool = True
    """False if no straight line fits. If it has a break, the rest goes by the days after that."""


class _Fit(NamedTuple):
    terms: Floats
    """A row for each day. Seven columns are for the days of the week, and the last is the slope."""
    inverse: Floats
    """The covariance of the coefficients, if the noise had a variance of 1."""
    coefficients: Floats
    residuals: Floats

    @property
    def squares(self) -> float:
        return float(self.residuals @ self.residuals)

    @property
    def freedom(self) -> int:
        return len(self.residuals) - len(self.coefficients)


def fit_trend(figures: Sequence[float]) -> Trend | None:
    """None if there are too few. It reaches `HORIZON_DAYS` past the last figure."""
    seen, days = np.array(figures), len(figures)
    if days < FEWEST_DAYS:
        return None
    ahead = np.arange(days + HORIZON_DAYS + 1)
    straight = _fit(seen, _terms(ahead))
    best = min(
        _possible_breaks(days), key=lambda day: _fit(seen, _broken_terms(ahead[:days], day)).squares
    )
    broken = _fit(seen, _broken_terms(ahead, best))

    # An F test, for the two terms that a break adds.
    gain_per_term = (straight.squares - broken.squares) / 2
    is_clear = gain_per_term * broken.freedom > _CLEAR_BREAK * broken.squares
    is_large = np.abs(straight.residuals - broken.residuals).max() > _LEAST_BREAK * seen.mean()
    if is_clear and is_large:
        return _trend_of(broken, seen)._replace(is_steady=False)
    trend = _trend_of(straight, seen)
    has_changed = abs(trend.per_day) * days > _LARGE_CHANGE * seen.mean()
    return trend._replace(is_steady=not (trend.direction == "flat" and has_changed))


def _possible_breaks(days: int) -> list[int]:
    # A break between two single weeks cannot be told from the cycle: its fit has no one solution.
    inner = range(_FEWEST_DAYS_BESIDE_A_BREAK, days - _FEWEST_DAYS_BESIDE_A_BREAK + 1)
    return [day for day in inner if (day, days - day) != (WEEK, WEEK)]


def _terms(days: Ints) -> Floats:
    return np.column_stack((np.eye(WEEK)[days % WEEK], days))


def _broken_terms(days: Ints, at: int) -> Floats:
    """One slope before that day, a step on it, and another slope after it."""
    parts = (np.minimum(days - at, 0), days >= at, np.maximum(days - at, 0))
    return np.column_stack((np.eye(WEEK)[days % WEEK], *parts))


def _fit(seen: Floats, terms: Floats) -> _Fit:
    past = terms[: len(seen)]
    inverse = np.linalg.inv(past.T @ past).astype(np.float64)
    coefficients = inverse @ past.T @ seen
    return _Fit(terms, inverse, coefficients, seen - past @ coefficients)


def _trend_of(fit: _Fit, seen: Floats) -> Trend:
    terms, freedom, slope = fit.terms, fit.freedom, float(fit.coefficients[-1])
    noise = fit.squares / freedom
    covariance = fit.inverse * noise * _widening(fit.residuals)
    margin = _t_quantile(_RANGE_Z, freedom) * np.sqrt(noise + ((terms @ covariance) * terms).sum(1))

    least_slope = max(
        _t_quantile(_SLOPE_Z, freedom) * np.sqrt(covariance[-1, -1]),
        _LEAST_CHANGE * seen.max() / len(seen),
    )
    direction: Direction = "flat"
    if abs(slope) > least_slope:
        direction = "growing" if slope > 0 else "falling"
    expected = terms @ fit.coefficients
    # A month cannot tell whether the cycle grows with the load, so the range covers both.
    scaled = expected + _growth_of_cycle(fit.coefficients[:WEEK], expected, len(seen))
    low, high = np.minimum(expected, scaled) - margin, np.maximum(expected, scaled) + margin
    return Trend(direction, slope, low.clip(0), ((expected + scaled) / 2).clip(0), high.clip(0))


def _growth_of_cycle(levels: Floats, expected: Floats, days: int) -> Floats:
    """What each day gains if the weekly cycle grows in proportion to the load."""
    cycle = np.resize(levels - levels.mean(), len(expected))
    line = expected - cycle
    mean = max(float(line[:days].mean()), 1e-9)
    gain: Floats = cycle * (line - mean) / mean
    return gain


def _widening(residuals: Floats) -> float:
    """How much larger the variance of the line is than it would be with independent days."""
    if not (squares := float(residuals @ residuals)):
        return 1
    correlation = float(residuals[1:] @ residuals[:-1]) / squares
    # Residuals understate the correlation, and the more so in a short history.
    correlation += (2 + 4 * correlation) / len(residuals)
    correlation = min(max(0, correlation), _MOST_CORRELATION)
    return (1 + correlation) / (1 - correlation)


def _t_quantile(z: float, freedom: int) -> float:
    """The quantile of Student's t for the normal one `z`, by the Cornish-Fisher series."""
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
