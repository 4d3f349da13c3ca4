"""The strategies `spread` and `pack`, which rank by load unless the pool has `rank_by`.

A target's load is the share of its limit that it would have given out with the workload on it,
averaged over the checked resources that the workload needs.
"""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from billet_scheduling.index.columns import Floats, Ints
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis, Policy
from billet_scheduling.model.workload import Constraints
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.ranking.criterion import Criterion, Ranker


class _ByLoad(Criterion, frozen=True):
    is_cacheable = True
    sign: ClassVar[float]

    @classmethod
    def of(cls, policy: Policy, constraints: Constraints) -> Sequence[Self]:
        return (cls(),) if policy.strategy == cls.code and not policy.rank_by else ()

    def ranker(self, room: Availability, needs: Amounts, basis: Basis) -> Ranker:
        table, sign = room.table(needs, basis), self.sign
        available, weight = table.available, room.targets.columns.weight[basis, table.columns]
        size, is_needed = table.vector(needs)[:, None], table.vector(dict.fromkeys(needs, 1.0))
        # A limit of 0 leaves no room, so a target with room has a weight for all that it checks.
        checked = is_needed.dot(weight > 0)
        full, per_resource = sign * (checked > 0), sign / np.maximum(checked, 1)

        def load(rows: Ints) -> Floats:
            spare = is_needed.dot((available.take(rows, 1) - size) * weight.take(rows, 1))
            loads: Floats = full[rows] - spare * per_resource[rows]
            return loads

        return load


class Spread(_ByLoad, frozen=True):
    code = "spread"
    words = "with the lowest load"
    sign = 1.0


class Pack(_ByLoad, frozen=True):
    code = "pack"
    words = "with the highest load"
    sign = -1.0
