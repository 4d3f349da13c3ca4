"""Whether, and how often, a size fits a target. No other module compares a size with free room.

A size fits where enough is available of each resource that it needs, and the target is large
enough: overcommit lets workloads share CPUs, but does not give one of them more than there are.
Where a function's `basis` is left out, it is the widest that the pool's `fit_against` allows.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from operator import le

import numpy as np

from billet_scheduling.index.changes import Rise
from billet_scheduling.index.columns import UNCHECKED, Floats, Ints, Mask
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis
from billet_scheduling.select.availability import Availability

_SIZES_AT_ONCE = 256

# Exact answers.


def fit_test(room: Availability, needs: Amounts, basis: Basis) -> Callable[[Ints | None], Mask]:
    """A function that tells which of some rows, or of all rows, have room for these needs."""
    table = room.table(needs, basis)
    available, least = table.available, table.vector(needs, missing=-UNCHECKED)[:, None]
    too_small = _too_small(room, needs, basis)

    def test(rows: Ints | None) -> Mask:
        amounts = available if rows is None else available.take(rows, 1)
        has_room: Mask = np.logical_and.reduce(amounts >= least)
        if too_small is not None:
            has_room &= ~(too_small if rows is None else too_small[rows])
        return has_room

    return test


def fits(room: Availability, needs: Amounts, basis: Basis | None = None) -> Mask:
    """The targets that have room for these needs."""
    return fit_test(room, needs, room.widest if basis is None else basis)(None)


def count_fitting(room: Availability, sizes: Sequence[Amounts], among: Sequence[Mask]) -> list[int]:
    """For each of many sizes, how many of the targets in its own mask have room for it."""
    counts = np.zeros(len(sizes), np.int64)
    for start in range(0, len(sizes), _SIZES_AT_ONCE):
        some = sizes[start : start + _SIZES_AT_ONCE]
        has_room = np.array(among[start : start + _SIZES_AT_ONCE])
        for resource in set[str]().union(*some):
            needs = np.array([size.get(resource, -UNCHECKED) for size in some])
            if (has := _most_for_one(room, resource)).min(initial=UNCHECKED) < needs.max():
                has_room &= has >= needs[:, None]
        counts[start : start + len(some)] = has_room.sum(1)
    return list(map(int, counts))


def short_of(room: Availability, needs: Amounts) -> dict[str, Mask]:
    """For each resource, the targets that have too little of it."""
    return {r: _most_for_one(room, r) < amount for r, amount in needs.items()}


def shortfall(
    room: Availability, target: str, needs: Amounts, basis: Basis | None = None
) -> Amounts:
    """How much one target lacks of each resource for one workload. It is empty if that fits."""
    return _lacking(needs, free_on(room, target, needs, basis))


def to_free(room: Availability, target: str, total: Amounts) -> Amounts:
    """How much must be freed on one target, for workloads that need this much in all."""
    return _lacking(total, available_on(room, target, total, room.widest))


def fits_beside(room: Availability, target: str, needs: Amounts, other: Amounts) -> bool:
    """Whether the needs would still fit one target if `other` took room there too."""
    return not to_free(room, target, {r: amount + other.get(r, 0) for r, amount in needs.items()})


def available_on(
    room: Availability, target: str, resources: Iterable[str], basis: Basis
) -> Amounts:
    """What one target has available of those of these resources that it checks."""
    return {r: has for r in resources if (has := room.amount(target, r, basis)) is not None}


def free_on(
    room: Availability, target: str, resources: Iterable[str], basis: Basis | None = None
) -> Amounts:
    """The most that one workload could get on one target, of the resources that it checks."""
    basis = room.widest if basis is None else basis
    available = available_on(room, target, resources, basis)
    largest = room.targets.accounts[target].largest[basis]
    return {r: min(has, largest.get(r, has)) for r, has in available.items()}


def real_capacity_below(room: Availability, target: str, needs: Amounts) -> Amounts:
    """One overcommitted target's real capacity, in the resources of which that is too little."""
    largest = room.targets.accounts[target].largest[room.widest]
    return {r: largest[r] for r in _lacking(needs, largest)}


def copies(room: Availability, needs: Amounts, most: int) -> Ints:
    """How many workloads with these needs each target has room for, up to `most`."""
    counts = np.full(len(room.targets.names), most, np.int64)
    for resource, amount in needs.items():
        available = room.available(resource, room.widest)
        fitting = np.where(available >= UNCHECKED, most, np.maximum(available, 0) // amount)
        counts = np.minimum(counts, fitting)
    too_small = _too_small(room, needs, room.widest)
    return counts if too_small is None else counts * ~too_small


def copies_on(
    room: Availability,
    target: str,
    needs: Amounts,
    basis: Basis | None = None,
    freed: Amounts | None = None,
) -> dict[str, int]:
    """How many such workloads each checked resource of one target would allow, taken alone."""
    basis = room.widest if basis is None else basis
    available, freed = available_on(room, target, needs, basis), freed or {}
    counts = {r: max(0, has + freed.get(r, 0)) // needs[r] for r, has in available.items()}
    return counts | dict.fromkeys(_lacking(needs, room.targets.accounts[target].largest[basis]), 0)


def distance(room: Availability, needs: Amounts, rows: Ints) -> Floats:
    """How far these targets are from fitting: the share that is lacking of each need, summed."""
    total = np.zeros(len(rows))
    for resource, amount in needs.items():
        total += np.maximum(amount - _most_for_one(room, resource)[rows], 0) / amount
    return total


def roomiest(room: Availability, resource: str, rows: Ints) -> tuple[str, int]:
    """Which of these targets could give one workload the most of a resource, and how much."""
    available = _most_for_one(room, resource)[rows]
    return room.targets.names[rows[available.argmax()]], int(available.max())


def nearest_large_enough(room: Availability, needs: Amounts, rows: Ints) -> str | None:
    """The target that is closest to fitting, among those that would fit if they were empty."""
    for resource, amount in needs.items():
        rows = rows[_largest(room, resource, room.widest)[rows] >= amount]
    return room.targets.names[rows[distance(room, needs, rows).argmin()]] if len(rows) else None


def most_when_empty(room: Availability, resource: str, rows: Ints) -> int:
    """The most of a resource that one workload could get on any of these targets, if empty."""
    return int(_largest(room, resource, room.widest)[rows].max(initial=0))


def copies_when_empty(room: Availability, needs: Amounts, most: int) -> Ints:
    """Like `copies`, if every target were empty."""
    counts = np.full(len(room.targets.names), most, np.int64)
    limits = [room.targets.accounts[name].limits[room.widest] for name in room.targets.names]
    for resource, amount in needs.items():
        largest = _largest(room, resource, room.widest)
        fitting = [min(most, limit.get(resource, 0) // amount) for limit in limits]
        counts = np.minimum(counts, np.where(largest >= UNCHECKED, most, fitting))
        counts *= largest >= amount
    return counts


def _lacking(needs: Amounts, has: Amounts) -> Amounts:
    return {r: needs[r] - amount for r, amount in has.items() if amount < needs.get(r, amount)}


def _largest(room: Availability, resource: str, basis: Basis) -> Ints:
    at = room.targets.column(resource)  # This may replace the arrays.
    largest: Ints = room.targets.columns.largest[basis, at]
    return largest


def _most_for_one(room: Availability, resource: str) -> Ints:
    available = room.available(resource, room.widest)
    if room.targets.overcommitted[resource]:
        return np.minimum(available, _largest(room, resource, room.widest))
    return available


def _too_small(room: Availability, needs: Amounts, basis: Basis) -> Mask | None:
    """The targets that may show enough available, but could not hold the needs even if empty."""
    is_in_doubt = needs.get if room.is_hypothetical else room.targets.overcommitted.get
    masks = [
        _largest(room, resource, basis) < need
        for resource, need in needs.items()
        if is_in_doubt(resource) and need > room.targets.least_largest(resource, basis)
    ]
    return np.logical_or.reduce(masks) if masks else None


# Estimates for evictions. They use floats, and may say yes to what does not fit, but never no to
# what does. An exact test always follows them.

SLACK = 1 + 1e-9
Sizes = Callable[[str], Floats]
"""Gives an array of amounts for the resource that it is asked about."""


class Shortage:
    """How much of some needs each target lacks at this moment, for victims to make up."""

    def __init__(self, room: Availability, needs: Amounts) -> None:
        self._count, self._too_small = len(room.targets.names), _too_small(room, needs, room.widest)
        self._lacks = {r: amount - room.available(r, room.widest) for r, amount in needs.items()}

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
