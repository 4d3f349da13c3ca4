"""A check that cannot fail proves nothing. So bugs are planted, and each must trip its check."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import pytest

from tests.simulation.dice import Dice
from tests.simulation.judged import Judged
from tests.simulation.open_choices import Broken

SEEDS = range(5000)
_STEPS = 30


class Bug(NamedTuple):
    plant: Callable
    check: str
    seed: int
    """It is tried first, to save time. If the worlds change, the others are searched."""
    features: set
    """Those that a world needs to be worth searching."""

    def first_seed_that_shows_it(self):
        if self._shows_in(self.seed):
            return self.seed
        worlds = (seed for seed in SEEDS if self.features <= Dice(seed).features)
        found = next(filter(self._shows_in, worlds), None)
        warnings.warn(f"to save the search, give {self.plant.__name__} seed={found}", stacklevel=1)
        return found

    def _shows_in(self, seed):
        try:
            with suppress(KeyError, ValueError):  # A planted bug may also crash the rules.
                Judged().play(seed, _STEPS)
        except AssertionError as error:
            return isinstance(error, Broken) and error.check == self.check
        return False


class Bugs:
    """A decorator that collects bugs as the cases of a test."""

    def __init__(self):
        self.cases = []

    def __call__(self, check, features="", *, seed=0):
        def note(plant):
            bug = Bug(plant, check, seed, set(features.split()))
            self.cases.append(pytest.param(bug, id=plant.__name__))
            return plant

        return note


def wrap(patch, owner, name, wrapper):
    real = getattr(owner, name)
    patch.setattr(owner, name, lambda *args, **options: wrapper(real, *args, **options))
