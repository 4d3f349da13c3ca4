"""The trend of a daily figure: a straight line with a weekly cycle, and how sure that is.

It is fitted by least squares, with a level for each day of the week and one slope. Load that is
high on one day tends to be high on the next, so 30 days say less than 30 independent figures
would. The range is widened by as much as neighbouring days are alike.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from billet_scheduling.index.columns import Floats, Ints

FEWEST_DAYS = 14
"""With fewer, some day of the week is seen only once, and its noise passes for the cycle."""
HORIZON_DAYS = 3 * 365

_WEEK = 7
_RANGE_Z = 1.96
"""The range holds 95% of a normal distribution."""
_SLOPE_Z = 3.1
"""Noise alone makes a slope this many errors steep about once in a thousand times."""
_LEAST_CHANGE = 1e-4
"""As a share of the highest figure. It keeps the rounding of a constant from being a slope."""
_MOST_ALIKE = 0.9

Direction = Literal["growing", "flat", "falling"]


class Trend(NamedTuple):
    direction: Direction
    per_day: float
    low: Floats
    """This and the next two have a figure for each day, from the first of the history."""
    expected: Floats
    high: Floats


def fit_trend(figures: Sequence[float]) -> Trend | None:
    """None if there are too few. It reaches `HORIZON_DAYS` past the last figure."""
    seen, days = np.array(figures), len(figures)
    if days < FEWEST_DAYS:
        return None
    terms = _terms(np.arange(days + HORIZON_DAYS + 1))
    inverse = np.linalg.inv(terms[:days].T @ terms[:days])
    fitted = inverse @ terms[:days].T @ seen
    expected, slope = terms @ fitted, float(fitted[-1])

    misses, freedom = seen - expected[:days], days - len(fitted)
    noise = float(misses @ misses) / freedom
    covariance = inverse * noise * _widening(misses)
    margin = _student(_RANGE_Z, freedom) * np.sqrt(noise + ((terms @ covariance) * terms).sum(1))

    least_slope = max(
        _student(_SLOPE_Z, freedom) * np.sqrt(covariance[-1, -1]), _LEAST_CHANGE * seen.max() / days
    )
    direction: Direction = "flat"
    if abs(slope) > least_slope:
        direction = "growing" if slope > 0 else "falling"
    scaled = expected + _growth_of_cycle(fitted[:_WEEK], slope, days, len(expected))
    low, high = np.minimum(expected, scaled) - margin, np.maximum(expected, scaled) + margin
    return Trend(direction, slope, low.clip(0), ((expected + scaled) / 2).clip(0), high.clip(0))


def first_day_at(curve: Floats, limit: float, today: int) -> int | None:
    """The first day from today on which the curve is at the limit."""
    reached = np.flatnonzero(curve[today:] >= limit)
    return today + int(reached[0]) if len(reached) else None


def _terms(days: Ints) -> Floats:
    return np.column_stack((np.eye(_WEEK)[days % _WEEK], days))


def _growth_of_cycle(levels: Floats, slope: float, days: int, length: int) -> Floats:
    """What each day gains if the cycle grows with the load. A month cannot tell whether it does."""
    middle, ahead = (days - 1) / 2, np.arange(length)
    mean = max(float(levels.mean()) + slope * middle, 1e-9)
    gain: Floats = (levels - levels.mean())[ahead % _WEEK] * slope * (ahead - middle) / mean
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
