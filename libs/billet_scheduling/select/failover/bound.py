"""A quick proof that a loss is survived, which spares most of the work in a pool with room.

Let a slot be as large as the largest need in each resource. A workload that is placed spoils at
most one slot. So if a shape has more slots to go to than there are workloads to place, it finds
one, whatever the order and the strategy.
"""

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Ints
from billet_scheduling.select import fit
from billet_scheduling.select.failover.catalogue import Catalogue, Shape
from billet_scheduling.select.failover.outlook import Case

_MOST_SHAPES = 512
"""With more, sizes are rounded up to the largest, so that shapes differ only in their filters."""


def surely_survived(catalogue: Catalogue, cases: list[Case]) -> list[bool]:
    """For cases of one outlook. False only means that the test itself must tell."""
    room = cases[0].outlook.trial.room
    numbers = np.unique(np.concatenate([case.line.shapes for case in cases])).tolist()
    shapes = [catalogue.shapes[number] for number in numbers]
    resources = {resource for shape in shapes for resource in shape.needs}
    slot = {r: max(shape.needs.get(r, 0) for shape in shapes) for r in resources}
    longest, widest = (
        max(map(len, each))
        for each in zip(*((c.line.restarts, c.lost) for c in cases), strict=True)
    )
    slots, counted = np.zeros(len(catalogue.shapes), np.int64), {}

    def slots_of(shape: Shape) -> int:
        needs = shape.needs if len(shapes) <= _MOST_SHAPES else slot
        key = (tuple(needs.items()), id(shape.eligible))
        if key not in counted:
            counts: Ints = shape.eligible * longest
            for resource, need in needs.items():
                available = room.available(resource, room.widest)
                fitting = np.maximum((available - need) // slot[resource] + 1, 0)
                counts = np.minimum(counts, np.where(available >= UNCHECKED, longest, fitting))
            if (is_too_small := fit.too_small(room, needs, room.widest)) is not None:
                counts *= ~is_too_small
            # The lost targets may be the ones with the most.
            counted[key] = int(np.sort(counts)[:-widest].sum())
        return counted[key]

    for number, shape in zip(numbers, shapes, strict=True):
        if shape.is_plain and shape.constraints.group is None and shape.constraints.bundle is None:
            slots[number] = slots_of(shape)
    return [bool(slots[case.line.shapes].min() >= len(case.line.restarts)) for case in cases]
