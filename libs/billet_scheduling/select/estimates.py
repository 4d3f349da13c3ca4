"""Quick estimates of what could fit, for all targets at once.

They use floats and totals, and may say yes to what does not fit, but never no to what does. The
exact test of `fit` always follows them.
"""

from collections.abc import Callable
from functools import cache
from operator import le

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Floats, Ints, Mask
from billet_scheduling.model.amounts import ONE, Amounts
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability

SLACK = 1 + 1e-9
_TARGETS_AT_ONCE = 64
Sizes = Callable[[str], Floats]
"""Gives an array of amounts for the resource that it is asked about."""


def nothing(_: str) -> Floats:
    """The `Sizes` for when no room is freed."""
    return np.zeros(1)


class Shortage:
    """How much of some needs each target lacks at this moment, for victims to make up."""

    def __init__(self, room: Availability, needs: Amounts) -> None:
        self._count = len(room.targets.names)
        self._too_small = fit.too_small(room, needs, room.widest)
        self._lacks = {r: amount - room.available(r, room.widest) for r, amount in needs.items()}
        for resource, most in room.devices().most.items():
            if need := needs.get(resource):
                # A need of whole devices may lack only a tiny share of one, so any amount may do.
                least = need - most if need <= ONE else np.sign(need - most)
                self._lacks[resource] = np.maximum(self._lacks[resource], least)

    def is_covered_by(self, freed: Sizes) -> Mask:
        """The targets where freeing this much may be enough."""
        is_covered = np.ones(self._count, np.bool_) if self._too_small is None else ~self._too_small
        for resource, lack in self._lacks.items():
            is_covered &= freed(resource) * SLACK >= lack
        return is_covered

    def fewest_victims(self, largest: Sizes) -> Floats:
        """How many victims each target needs at least, given the largest that it has."""
        fewest = np.ones(self._count)
        for resource, lack in self._lacks.items():
            fewest = np.maximum(fewest, np.ceil(lack / np.maximum(largest(resource), 1) / SLACK))
        return fewest


def copies_after(room: Availability, needs: Amounts, most: int, freed: Sizes) -> Floats:
    """Like `copies`, once this much has been freed on each target."""
    counts = np.full(len(room.targets.names), float(most))
    for resource, amount in needs.items():
        available = room.available(resource, room.widest)
        free = np.maximum(available + freed(resource) * SLACK, 0)
        fitting = np.where(available >= UNCHECKED, most, free / amount)
        counts = np.minimum(counts, np.floor(fitting * SLACK))
    return counts


def could_hold_in_all(room: Availability, total: Amounts, among: Mask) -> bool:
    """Whether what these targets have available comes to this much, if it is all added up."""
    return all(
        np.maximum(room.available(r, room.widest)[among], 0).sum(dtype=float) * SLACK >= amount
        for r, amount in total.items()
    )


def could_fit_after(room: Availability, freed: Sizes) -> Callable[[Amounts], bool]:
    """A test of whether each need, taken alone, fits some target once this much has been freed."""

    @cache
    def most(resource: str) -> float:
        available = room.available(resource, room.widest)
        return float((available + freed(resource) * SLACK).max(initial=0)) * SLACK

    return lambda needs: all(map(le, needs.values(), map(most, needs)))


def could_fit_now(room: Availability, sizes: Sizes, among: Mask) -> Mask:
    """Those of many workloads for which each need, taken alone, fits some open target now."""
    for resource in room.targets.totals[room.widest]:
        most = room.available(resource, room.widest).max(initial=0, where=room.targets.open)
        among = among & (sizes(resource) <= float(most))
    return among


def could_fit_any(room: Availability, needs: Amounts, rows: Ints) -> bool:
    """Whether the totals of any of these targets have room for these needs."""
    for resource, amount in needs.items():
        rows = rows[room.available(resource, room.widest)[rows] >= amount]
    return len(rows) > 0


def as_arrays(sizes: list[Amounts]) -> dict[str, Ints]:
    """For each resource, what each of these sizes needs. Any amount will do where it needs none."""
    return {
        resource: np.array([size.get(resource, -UNCHECKED) for size in sizes], np.int64)
        for resource in set[str]().union(*sizes)
    }


def each_could_fit_any(room: Availability, needs: dict[str, Ints], count: int, rows: Ints) -> Mask:
    """`could_fit_any` for `count` sizes at once, which are given by `as_arrays`."""
    for resource, amounts in needs.items():
        rows = rows[room.available(resource, room.widest)[rows] >= amounts.min(initial=UNCHECKED)]
    could_fit = np.zeros(count, np.bool_)
    for start in range(0, len(rows), _TARGETS_AT_ONCE):
        some = rows[start : start + _TARGETS_AT_ONCE]
        has_room = np.ones((len(some), count), np.bool_)
        for resource, amounts in needs.items():
            has_room &= room.available(resource, room.widest)[some, None] >= amounts
        could_fit |= has_room.any(0)
    return could_fit
