"""Counting the work of one search for victims, and ending a search that does too much."""

from dataclasses import dataclass

_MOST_STEPS = 30_000
"""A search runs inside the pool's transaction, so it must end. One that gives up evicts nobody."""


class GaveUp(Exception):
    pass


@dataclass(slots=True)
class Effort:
    steps: float = 0

    def spend(self, steps: float) -> None:
        self.steps += steps
        if self.steps > _MOST_STEPS:
            raise GaveUp
