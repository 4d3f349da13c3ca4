"""Sizes and room, in the three resources that the soak's pools have."""

from functools import lru_cache
from operator import add, sub
from typing import NamedTuple

from tests.support.wire import amount

GI = 2**30


class Amounts(NamedTuple):
    """Each is a whole number or a quarter of one, so floats hold them exactly."""

    cpu: float = 0
    memory: float = 0
    gpu: float = 0

    @classmethod
    def read(cls, resources):
        return cls(**{name: _number(quantity) for name, quantity in resources.items()})

    def written(self):
        return {name: has for name, has in self._asdict().items() if has}

    def __add__(self, other):
        return Amounts(*map(add, self, other))

    def __sub__(self, other):
        return Amounts(*map(sub, self, other))

    def at_least(self, other):
        return Amounts(*map(max, self, other))

    def covers(self, needs):
        """Only what is needed counts: room may be negative in another resource."""
        return all(has >= need for has, need in zip(self, needs, strict=True) if need > 0)

    def is_within(self, least, most):
        return all(a <= b <= c for a, b, c in zip(least, self, most, strict=True))


NOTHING = Amounts()


def total(sizes):
    return Amounts(*map(sum, zip(*sizes, strict=True)))


@lru_cache
def _number(quantity):
    return float(amount(quantity))


def on_devices(gpu):
    """How many devices this need takes, and its share of each."""
    return (int(gpu), 1) if gpu > 1 else (int(gpu > 0), gpu)
