"""A quick proof that a loss is survived, which spares most of the work in a pool with room.

A workload finds no place only if those before it have spoiled every target that has room for it.
There are two ways to see that they cannot, whatever the strategy. Both measure in slots, each as
large as the largest need in every resource:

- A target's *slack* is how many slots it has free beyond the workload itself. Those before it may
  take fewer in all than the targets have slack.
- Each of them takes at most one slot, so they may be fewer than the slots that it could use.
"""

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Floats
from billet_scheduling.model.amounts import Amounts, larger
from billet_scheduling.select import fit
from billet_scheduling.select.estimates import SLACK
from billet_scheduling.select.failover.catalogue import Catalogue, Shape
from billet_scheduling.select.failover.outlook import Case

_ROUNDING = 1e-6
_MOST_SIZES = 512
"""With more sizes than this, the rest are taken to be as large as a slot."""


def surely_survived(catalogue: Catalogue, cases: list[Case]) -> list[bool]:
    """For cases of one outlook, none of them empty. False only means that the test must tell."""
    lines = [case.line.shapes for case in cases]
    numbers, places = np.unique(np.concatenate(lines), return_inverse=True)
    shapes = [catalogue.shapes[number] for number in numbers.tolist()]
    room = _Room(cases, shapes)
    taken, slack, slots = np.array([room.figures_for(shape) for shape in shapes])[places].T
    lengths = np.array([len(line) for line in lines])
    starts = np.cumsum(lengths) - lengths
    first = np.repeat(starts, lengths)
    taken_before = np.cumsum(taken) - taken
    is_sure = (taken_before - taken_before[first]) * SLACK + _ROUNDING < slack
    is_sure |= np.arange(len(first)) - first < slots
    return list(map(bool, np.logical_and.reduceat(is_sure, starts)))


class _Room:
    def __init__(self, cases: list[Case], shapes: list[Shape]) -> None:
        outlook = cases[0].outlook
        self._room, self._holders = outlook.trial.room, outlook.index.holders
        self._lost, self._arriving = max(len(case.lost) for case in cases), len(outlook.arriving)
        self._longest = max(len(case.line.restarts) for case in cases)
        self._slot: Amounts = {}
        for shape in shapes:
            self._slot = larger(self._slot, shape.needs)
        self._sums: dict[tuple[object, ...], tuple[Floats, Floats]] = {}

    def figures_for(self, shape: Shape) -> tuple[float, float, float]:
        """The slots that it takes, and the slack and the slots that are surely there for it."""
        taken = max((need / self._slot[r] for r, need in shape.needs.items()), default=0.0)
        asked = shape.constraints
        if (
            not shape.is_plain
            or asked.bundle
            or asked.spread_by not in (None, "name")
            or asked.max_per_domain == 0
        ):
            return taken, 0, 0
        # The targets that are lost, or closed to its group, may be those with the most room.
        closed = self._lost
        if asked.group is not None and asked.max_per_domain is not None:
            closed += self._holders.size_of(asked.group) + self._arriving
        slack, slots = self._sums_for(shape)
        left = max(0, len(slack) - 1 - closed)
        return taken, slack[left], slots[left]

    def _sums_for(self, shape: Shape) -> tuple[Floats, Floats]:
        """For each number of targets, the slack and the slots of those that have the least."""
        needs = shape.needs if len(self._sums) < _MOST_SIZES else self._slot
        key = (tuple(needs.items()), id(shape.eligible))
        if key not in self._sums:
            room, slack = self._room, np.where(shape.eligible, float(self._longest), -1)
            for resource, need in needs.items():
                available = room.available(resource, room.widest)
                spare = (available - need) / self._slot[resource] / SLACK
                slack = np.minimum(slack, np.where(available >= UNCHECKED, slack, spare))
            if (is_too_small := fit.too_small(room, needs, room.widest)) is not None:
                slack[is_too_small] = -1
            slack = np.sort(np.append(slack, -1))
            slots = np.maximum(np.floor(slack) + 1, 0)
            self._sums[key] = np.cumsum(np.maximum(slack, 0)), np.cumsum(slots)
        return self._sums[key]
