"""Whether a figure that was sampled through a run has levelled off."""

import statistics
from dataclasses import dataclass

_FEWEST_SAMPLES = 8


@dataclass(frozen=True)
class Tolerance:
    """How much a level figure may seem to grow in one more run: a share of itself, and a bit."""

    share: float
    slack: float


@dataclass(frozen=True)
class Trend:
    level: float
    growth: float
    """What one more run of the same length would add, at the rate that it has at the end."""

    def is_level(self, tolerance):
        return self.growth <= tolerance.share * self.level + tolerance.slack


def trend(samples, since_s):
    """Of the (seconds, value) from `since_s` on, or None if they are too few.

    It compares the medians of their two halves, which a passing peak does not move.
    """
    late = [sample for sample in samples if sample[0] >= since_s]
    if len(late) < _FEWEST_SAMPLES:
        return None
    halves = late[: len(late) // 2], late[len(late) // 2 :]
    (first_s, first), (second_s, second) = (
        map(statistics.median, zip(*half, strict=True)) for half in halves
    )
    run_s = samples[-1][0]
    return Trend(second, (second - first) / (second_s - first_s) * run_s)
