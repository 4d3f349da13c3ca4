"""Whether, how often and where inside a target a size fits. Every rule asks here.

A size fits where enough is available of each resource that it needs, and the target is large
enough: overcommit lets workloads share CPUs, but does not give one of them more than there are.
Then it must fit the target's parts, if it has any: its devices, and for `pods` its nodes. Functions
that take no `pods` go by the totals alone. Needs that name a model keep the pods to that model.

Where a function's `basis` is left out, it is the widest that the pool's `fit_against` allows.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Floats, Ints, Mask
from billet_scheduling.model.amounts import ONE, Amounts
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.resource_models import models_in, pinned
from billet_scheduling.model.workload import NO_HARDWARE, Hardware, Pods
from billet_scheduling.parts import devices, shortage
from billet_scheduling.parts.footprint import PartName
from billet_scheduling.select.availability import Availability

_SIZES_AT_ONCE = 256


def fit_test(
    room: Availability, needs: Amounts, pods: Pods, basis: Basis, among: Mask
) -> Callable[[Ints | None], Mask]:
    """A function that tells which of some rows, or of all rows, are `among` these and have room."""
    table = room.table(needs, basis)
    available, least = table.available, table.vector(needs, missing=-UNCHECKED)[:, None]
    is_too_small = too_small(room, needs, basis)
    on_devices = [(most, needs[r]) for r, most in room.devices().most.items() if r in needs]
    pods = pods_for(room, needs, pods) if room.targets.parts.with_nodes else ()

    def test(rows: Ints | None) -> Mask:
        amounts = available if rows is None else available.take(rows, 1)
        has_room: Mask = np.logical_and.reduce(amounts >= least)
        has_room &= among if rows is None else among[rows]
        if is_too_small is not None:
            has_room &= ~(is_too_small if rows is None else is_too_small[rows])
        for most, need in on_devices:
            has_room &= _on_devices(most if rows is None else most[rows], need)
        for at in np.flatnonzero(has_room).tolist() if pods else ():
            parts = room.parts(room.targets.names[at if rows is None else rows[at]])
            has_room[at] = not (parts and parts.short_of_nodes(pods, basis))
        return has_room

    return test


def fits(
    room: Availability, needs: Amounts, pods: Pods, among: Mask, basis: Basis | None = None
) -> Mask:
    """Those of some targets that have room for these needs."""
    return fit_test(room, needs, pods, room.widest if basis is None else basis, among)(None)


def fits_on(
    room: Availability, target: str, needs: Amounts, pods: Pods, basis: Basis | None = None
) -> bool:
    return not shortfall(room, target, needs, basis) and fits_parts(
        room, target, needs, pods, basis
    )


def fits_parts(
    room: Availability,
    target: str,
    needs: Amounts,
    pods: Pods,
    basis: Basis | None = None,
    times: int = 1,
) -> bool:
    """Whether one target's devices and nodes have room for this many such workloads."""
    parts, basis = room.parts(target), room.widest if basis is None else basis
    return parts is None or parts.have_room(needs, pods_for(room, needs, pods), basis, times)


def hardware_on(
    room: Availability, target: str, needs: Amounts, pods: Pods, *, grows: bool = False
) -> Hardware:
    """What a workload would get inside a target. It `grows` if today's capacity is too little."""
    parts, labels = room.parts(target), room.pool.policy.models
    if parts is None and not labels:
        return NO_HARDWARE
    nodes = parts.nodes if parts and pods and grows else None
    return Hardware(
        devices=parts.devices_for(needs) if parts else {},
        models=models_in(needs, labels) if labels else {},
        scale_up=nodes.scale_up(pods_for(room, needs, pods)) if nodes else {},
    )


def left_on_device(room: Availability, needs: Amounts) -> Callable[[Ints], Floats] | None:
    """How much the fractions among these needs would leave free on their devices, on some rows."""
    fractions = [
        (free, needs[r]) for r, free in room.devices().free.items() if 0 < needs.get(r, 0) < ONE
    ]

    def left(rows: Ints) -> Floats:
        total = np.zeros(len(rows))
        for free, need in fractions:
            # As unsigned numbers, the negative ones are the largest. A row with no devices has 0.
            least = (free.take(rows, 1) - need).view(np.uint16).min(0)
            total += least * (least < ONE)
        return total / ONE

    return left if fractions else None


def short_of_devices(room: Availability, needs: Amounts) -> dict[str, Mask]:
    """For each resource, the targets whose devices have no room."""
    return {
        r: ~_on_devices(most, needs[r]) for r, most in room.devices().most.items() if r in needs
    }


def gaps_on(
    room: Availability, target: str, needs: Amounts, pods: Pods
) -> list[dict[PartName, Amounts]]:
    """For each kind of part that a workload needs: what each must be freed of, to take one more."""
    parts = room.parts(target)
    return shortage.gaps(parts, needs, pods_for(room, needs, pods), room.widest) if parts else []


def parts_must_lose(room: Availability, target: str, key: str) -> bool:
    """Whether a victim's devices or nodes have been given to others, so that it cannot stay."""
    if (parts := room.parts(target)) is None:
        return False
    return not parts.have_kept_room_for(room.targets.parts.of[target].footprint(key), room.widest)


def copies_in_parts(
    room: Availability, target: str, needs: Amounts, pods: Pods, basis: Basis, most: int
) -> int:
    """How many such workloads one target's devices and nodes have room for, up to `most`."""
    parts = room.parts(target)
    return parts.copies(needs, pods_for(room, needs, pods), basis, most) if parts else most


def having(room: Availability, resources: Iterable[str]) -> Mask:
    """The targets that have some of each of these resources, free or not."""
    has = np.ones(len(room.targets.names), np.bool_)
    for resource in resources:
        has &= _largest(room, resource, room.widest) > 0
    return has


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


def with_room_in_all(room: Availability, total: Amounts, among: Mask) -> Mask:
    """Those of some targets whose totals have room for workloads that need this much in all."""
    for resource, amount in total.items():
        among = among & (room.available(resource, room.widest) >= amount)
    return among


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
    account = room.targets.accounts[target]
    # A trial may give back more than a target that has shrunk now has.
    limits, largest = account.limits[basis], account.largest[basis]
    return {r: min(has, limits.get(r, 0), largest.get(r, has)) for r, has in available.items()}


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
    is_too_small = too_small(room, needs, room.widest)
    return counts if is_too_small is None else counts * ~is_too_small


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
    at = available.argmax()
    return room.targets.names[rows[at]], available.item(at)


def large_enough(room: Availability, needs: Amounts, rows: Ints) -> Ints:
    """Those of these targets whose totals would do if they were empty."""
    for resource, amount in needs.items():
        rows = rows[_largest(room, resource, room.widest)[rows] >= amount]
    return rows


def first_that_could_fit(room: Availability, needs: Amounts, pods: Pods, rows: Ints) -> str | None:
    """The first of these targets that would have room if it were empty."""
    rows, pods = large_enough(room, needs, rows), pods_for(room, needs, pods)
    for resource, most in room.devices().most.items():
        if not devices.is_divisible(needs.get(resource, 0)):
            rows = rows[most[rows] == UNCHECKED]
    for name in map(room.targets.names.__getitem__, rows):
        parts = room.parts(name)
        if parts is None or parts.emptied().have_room(needs, pods, room.widest):
            return name
    return None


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
    for name in room.targets.parts.of:
        if (parts := room.parts(name)) and (count := int(counts[row := room.targets.rows[name]])):
            counts[row] = parts.emptied().copies(needs, (), room.widest, count)
    return counts


def too_small(room: Availability, needs: Amounts, basis: Basis) -> Mask | None:
    """The targets that may show enough available, but could not hold the needs even if empty."""
    is_in_doubt = needs.get if room.is_hypothetical else room.targets.overcommitted.get
    masks = [
        _largest(room, resource, basis) < need
        for resource, need in needs.items()
        if is_in_doubt(resource) and need > room.targets.least_largest(resource, basis)
    ]
    return np.logical_or.reduce(masks) if masks else None


def pods_for(room: Availability, needs: Amounts, pods: Pods) -> Pods:
    """The pods, kept to the models that these needs name."""
    labels = room.pool.policy.models
    return pinned(pods, models_in(needs, labels), labels) if labels and pods else pods


def _on_devices(most: Ints, need: int) -> Mask:
    return most >= (need if devices.is_divisible(need) else UNCHECKED)


def _lacking(needs: Amounts, has: Amounts) -> Amounts:
    return {r: needs[r] - amount for r, amount in has.items() if amount < needs.get(r, amount)}


def _largest(room: Availability, resource: str, basis: Basis) -> Ints:
    at = room.targets.column(resource)  # This may replace the arrays.
    largest: Ints = room.targets.columns.largest[basis, at]
    return largest


def _most_for_one(room: Availability, resource: str) -> Ints:
    available = room.available(resource, room.widest)
    if room.is_hypothetical or room.targets.overcommitted[resource]:
        return np.minimum(available, _largest(room, resource, room.widest))
    return available
