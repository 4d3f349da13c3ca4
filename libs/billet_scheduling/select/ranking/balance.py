"""The strategy `balance`, which picks the target where the workload strands the least.

Taking a size from free room that has the same proportions leaves those proportions as they were, so
no resource runs out ahead of the others. The score therefore grows with the angle between the size
and the free room, with each resource measured as a share of the pool's total.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Floats, Ints
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis, Policy
from billet_scheduling.model.workload import Constraints
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.ranking.criterion import Criterion, Ranker

_OPENING_CHARGE = 0.05
"""It is added for an empty target, to keep whole targets for the large workloads that may come."""
_TINY = np.finfo(float).tiny


class Balance(Criterion, frozen=True):
    code = "balance"
    words = "that would strand the least"
    is_cacheable = True

    @classmethod
    def of(cls, policy: Policy, constraints: Constraints) -> Sequence[Self]:
        return (cls(),) if policy.strategy == cls.code else ()

    def ranker(self, room: Availability, needs: Amounts, basis: Basis) -> Ranker:
        totals, guests = room.targets.totals[basis], room.guests()
        table = room.table(sorted(totals), basis)
        available, is_checked = table.available, table.available < UNCHECKED
        scale = table.vector({resource: 1 / total for resource, total in totals.items()})
        size = table.vector(needs) * scale
        along, squares, size_length = size * scale, scale**2, np.sqrt((size**2).dot(is_checked))

        def imbalance(rows: Ints) -> Floats:
            free = np.maximum(available.take(rows, 1), 0.0) * is_checked.take(rows, 1)
            lengths = np.sqrt(squares.dot(free * free)) * size_length[rows]
            cosine = along.dot(free) / np.maximum(lengths, _TINY)
            scores: Floats = np.where(guests[rows], 1, 1 + _OPENING_CHARGE) - cosine
            return scores

        return imbalance
