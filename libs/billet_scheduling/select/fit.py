"""Whether, and how often, a size fits a target. No other module compares a size with free room.

A size fits where enough is available of each resource that it needs. Where a function's `basis` is
left out, it is the widest that the pool's `fit_against` allows.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from operator import le

import numpy as np

from billet_scheduling.index.changes import Rise
from billet_scheduling.index.columns import UNCHECKED, Floats, Ints, Mask
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis
from billet_scheduling.select.availability import Availability

# Exact answers.


def fit_test(room: Availability, needs: Amounts, basis: Basis) -> Callable[[Ints | None], Mask]:
    """A function that tells which of some rows, or of all rows, have room for these needs."""
    table = room.table(needs, basis)
    available, least = table.available, table.vector(needs, missing=-UNCHECKED)[:, None]

    def test(rows: Ints | None) -> Mask:
        amounts = available if rows is None else available.take(rows, 1)
        has_room: Mask = np.logical_and.reduce(amounts >= least)
        return has_room

    return test


def fits(room: Availability, needs: Amounts, basis: Basis | None = None) -> Mask:
    """The targets that have room for these needs."""
    return fit_test(room, needs, room.widest if basis is None else basis)(None)


def short_of(room: Availability, needs: Amounts) -> dict[str, Mask]:
    """For each resource, the targets that have too little of it."""
    return {r: room.available(r, room.widest) < amount for r, amount in needs.items()}


def shortfall(
    room: Availability, target: str, needs: Amounts, basis: Basis | None = None
) -> Amounts:
    """How much one target lacks of each resource. It is empty if the needs fit."""
    free = free_on(room, target, needs, basis)
    return {
        resource: needs[resource] - has for resource, has in free.items() if has < needs[resource]
    }


def fits_beside(room: Availability, target: str, needs: Amounts, other: Amounts) -> bool:
    """Whether the needs would still fit one target if `other` took room there too."""
    return not shortfall(room, target, {r: amount + other.get(r, 0) for r, amount in needs.items()})


def free_on(
    room: Availability, target: str, resources: Iterable[str], basis: Basis | None = None
) -> Amounts:
    """What one target has available of those of these resources that it checks."""
    basis = room.widest if basis is None else basis
    return {r: has for r in resources if (has := room.amount(target, r, basis)) is not None}


def copies(room: Availability, needs: Amounts, most: int) -> Ints:
    """How many workloads with these needs each target has room for, up to `most`."""
    counts = np.full(len(room.targets.names), most, np.int64)
    for resource, amount in needs.items():
        available = room.available(resource, room.widest)
        fitting = np.where(available >= UNCHECKED, most, np.maximum(available, 0) // amount)
        counts = np.minimum(counts, fitting)
    return counts


def copies_on(
    room: Availability,
    target: str,
    needs: Amounts,
    basis: Basis | None = None,
    freed: Amounts | None = None,
) -> dict[str, int]:
    """How many such workloads each checked resource of one target would allow, taken alone."""
    free, freed = free_on(room, target, needs, basis), freed or {}
    return {r: max(0, has + freed.get(r, 0)) // needs[r] for r, has in free.items()}


def distance(room: Availability, needs: Amounts, rows: Ints) -> Floats:
    """How far these targets are from fitting: the share that is lacking of each need, summed."""
    total = np.zeros(len(rows))
    for resource, amount in needs.items():
        total += np.maximum(amount - room.available(resource, room.widest)[rows], 0) / amount
    return total


def roomiest(room: Availability, resource: str, rows: Ints) -> tuple[str, int]:
    """Which of these targets has the most of a resource available, and how much that is."""
    available = room.available(resource, room.widest)[rows]
    return room.targets.names[rows[available.argmax()]], int(available.max())


def nearest_large_enough(room: Availability, needs: Amounts, rows: Ints) -> str | None:
    """The target that is closest to fitting, among those that would fit if they were empty."""
    targets, basis = room.targets, room.widest
    for resource, amount in needs.items():
        # This estimate only saves the exact test below from going through most of the pool.
        at = targets.column(resource)
        rows = rows[targets.columns.weight[basis, at, rows] * amount <= _SLACK]
    for row in rows[np.argsort(distance(room, needs, rows), kind="stable")].tolist():
        name: str = targets.names[row]
        unchecked, limits = targets.accounts[name].unchecked, targets.accounts[name].limits[basis]
        if all(r in unchecked or limits.get(r, 0) >= amount for r, amount in needs.items()):
            return name
    return None


# Estimates for evictions. They use floats, and may say yes to what does not fit, but never no to
# what does. An exact test always follows them.

_SLACK = 1 + 1e-9
Sizes = Callable[[str], Floats]
"""Gives an array of amounts for the resource that it is asked about."""


class Shortage:
    """How much of some needs each target lacks at this moment, for victims to make up."""

    def __init__(self, room: Availability, needs: Amounts) -> None:
        self._count = len(room.targets.names)
        self._lacks = {r: amount - room.available(r, room.widest) for r, amount in needs.items()}

    def is_covered_by(self, freed: Sizes) -> Mask:
        """The targets where freeing this much may be enough."""
        is_covered = np.ones(self._count, np.bool_)
        for resource, lack in self._lacks.items():
            is_covered &= freed(resource) * _SLACK >= lack
        return is_covered

    def fewest_victims(self, largest: Sizes) -> Floats:
        """How many victims each target needs at least, given the largest that it has."""
        fewest = np.ones(self._count)
        for resource, lack in self._lacks.items():
            fewest = np.maximum(fewest, np.ceil(lack / np.maximum(largest(resource), 1) / _SLACK))
        return fewest


def copies_after(room: Availability, needs: Amounts, most: int, freed: Sizes) -> Floats:
    """Like `copies`, once this much has been freed on each target."""
    counts = np.full(len(room.targets.names), float(most))
    for resource, amount in needs.items():
        available = room.available(resource, room.widest)
        free = np.maximum(available + freed(resource) * _SLACK, 0)
        fitting = np.where(available >= UNCHECKED, most, free / amount)
        counts = np.minimum(counts, np.floor(fitting * _SLACK))
    return counts


def could_fit_after(room: Availability, freed: Sizes) -> Callable[[Amounts], bool]:
    """A test of whether each need, taken alone, fits some target once this much has been freed."""

    @cache
    def most(resource: str) -> float:
        available = room.available(resource, room.widest)
        return float((available + freed(resource) * _SLACK).max(initial=0)) * _SLACK

    return lambda needs: all(map(le, needs.values(), map(most, needs)))


def could_fit_now(room: Availability, sizes: Sizes, among: Mask) -> Mask:
    """Those of many workloads for which each need, taken alone, fits some open target now."""
    for resource in room.targets.totals[room.widest]:
        most = room.available(resource, room.widest).max(initial=0, where=room.targets.open)
        among = among & (sizes(resource) <= float(most))
    return among


class Thresholds:
    """Waiting groups by how much they need, to find those whom newly freed room could help."""

    def __init__(self) -> None:
        self._needs: dict[ShapeGroup, Amounts] = {}
        self._by_resource: dict[str, list[tuple[int, int, ShapeGroup]]] = {}

    def add(self, group: ShapeGroup) -> None:
        if group not in self._needs:
            self._needs[group] = group.needs
            for resource, amount in group.needs.items():
                insort(self._by_resource.setdefault(resource, []), (amount, group.number, group))

    def discard(self, group: ShapeGroup) -> None:
        for resource, amount in self._needs.pop(group, {}).items():
            needing = self._by_resource[resource]
            del needing[bisect_left(needing, (amount, group.number))]

    def crossed_by(self, rises: Iterable[Rise]) -> Iterator[ShapeGroup]:
        """The groups for which a target had too little of a resource, and now has enough."""
        for resource, before, after in rises:
            needing = self._by_resource.get(resource, [])
            start, end = bisect_left(needing, (before + 1,)), bisect_left(needing, (after + 1,))
            yield from (group for _, _, group in needing[start:end])
