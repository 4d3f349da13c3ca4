"""A quick proof that a loss is survived, which spares most of the work in a pool with room.

A workload finds no place only if those before it have filled or closed every target that had room
for it. There are two ways to see that they cannot, whatever the strategy:

- Each of them takes one target at most, and they are fewer than those targets.
- They are smaller in all than what those targets have to spare beside it.

Sizes and room are measured in *slots*. A slot is as large as the largest need in each resource. If
that is 8 cpu and 32Gi, a workload of 2 cpu and 16Gi takes half a slot, by its larger share. A
target with 16 cpu and 128Gi free has 2 slots, by its scarcer resource.
"""

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Floats, Ints
from billet_scheduling.select.estimates import SLACK
from billet_scheduling.select.failover.outlook import Case
from billet_scheduling.select.failover.shape_table import ShapeTable

_ROUNDING = 1e-6
_MANY = 1e6
"""The slots of any target, for a workload that needs nothing."""


def surely_survived(table: ShapeTable, cases: list[Case]) -> list[bool]:
    """For cases of one outlook, none of them empty. False only means that the test must tell."""
    lines = [case.line.shapes for case in cases]
    numbers, places = np.unique(np.concatenate(lines), return_inverse=True)
    taken, targets, spare = (figures[places] for figures in _figures(table, numbers, cases))
    lengths = np.array([len(line) for line in lines])
    starts = np.cumsum(lengths) - lengths
    first, taken_before = np.repeat(starts, lengths), np.cumsum(taken) - taken
    # The lines are joined end to end. These are the two ways above, for each workload in them.
    is_sure = np.arange(len(first)) - first < targets
    is_sure |= (taken_before - taken_before[first]) * SLACK + _ROUNDING < spare
    return list(map(bool, np.logical_and.reduceat(is_sure, starts)))


def _figures(table: ShapeTable, numbers: Ints, cases: list[Case]) -> tuple[Floats, Ints, Floats]:
    """For each shape: the slots that it takes, the targets with room, and what those can spare."""
    needs = table.needs[numbers]
    slot = np.maximum(needs.max(0), 1)
    taken, slots = (needs / slot).max(1, initial=0), _slots(table, slot, cases)
    closed = _closed_to(table, numbers, cases)
    targets, spare = np.zeros(len(numbers), np.int64), np.zeros(len(numbers))
    kinds = np.where(table.suits_bound[numbers], table.kind_of[numbers], -1)
    for kind in np.unique(kinds[kinds >= 0]).tolist():
        own = np.flatnonzero(kinds == kind)
        rooms = slots[needs[own[0]] > 0].min(0, initial=_MANY)
        rooms = np.sort(rooms[table.masks[table.mask_of[numbers[own[0]]]]])
        sums = np.append(0, np.cumsum(rooms.clip(0)))
        # The targets that are closed to it may be those with the most room.
        least, most = rooms.searchsorted(taken[own]), (len(rooms) - closed[own]).clip(0)
        targets[own] = (most - least).clip(0)
        spare[own] = (sums[most] - sums[least]).clip(0) - targets[own] * taken[own]
    return taken, targets, spare


def _slots(table: ShapeTable, slot: Ints, cases: list[Case]) -> Floats:
    """The free slots, by resource and target. They are cut off at more than any line can use."""
    room, most = cases[0].outlook.trial.room, 1 + max(len(case.line.restarts) for case in cases)
    found = room.table(table.resources, room.widest)
    largest = room.targets.columns.largest[room.widest, found.columns]
    slots = np.minimum(found.available, largest) / slot[:, None] / SLACK
    return np.where(found.available >= UNCHECKED, most, slots.clip(-1, most))


def _closed_to(table: ShapeTable, numbers: Ints, cases: list[Case]) -> Ints:
    """At most how many targets are lost, or are at the limit for each shape's group."""
    outlook = cases[0].outlook
    closed = np.full(len(numbers), max(len(case.lost) for case in cases))
    for at in np.flatnonzero(table.has_own_rules[numbers]).tolist():
        asked = table.shapes[numbers[at]].constraints
        if asked.group is not None and asked.max_per_domain is not None:
            closed[at] += outlook.index.holders.size_of(asked.group) + len(outlook.arriving)
    return closed
