"""Whether a figure that was sampled through a run has levelled off."""

import itertools
import statistics
from dataclasses import dataclass

_FEWEST_SAMPLES = 9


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

    It compares the medians of their thirds, which a passing peak does not move. Of the two rates
    it takes the lower, because a leak goes on, and one step, such as a new thread, does not.
    """
    late = [sample for sample in samples if sample[0] >= since_s]
    if len(late) < _FEWEST_SAMPLES:
        return None
    third = len(late) // 3
    thirds = late[:third], late[third:-third], late[-third:]
    medians = [[*map(statistics.median, zip(*part, strict=True))] for part in thirds]
    rate = min((b - a) / (b_s - a_s) for (a_s, a), (b_s, b) in itertools.pairwise(medians))
    return Trend(level=medians[-1][1], growth=rate * samples[-1][0])
