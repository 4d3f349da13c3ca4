"""`rank_by`: the most available of a resource comes first, or the least under `pack`."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Ints
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis, Policy
from billet_scheduling.model.workload import Constraints
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.ranking.criterion import Criterion, Ranker


class RankBy(Criterion, frozen=True):
    code = "rank_by"
    words = "ranked first by free {}"

    resource: str
    least_first: bool

    @classmethod
    def of(cls, policy: Policy, constraints: Constraints) -> Sequence[Self]:
        return [cls(r, policy.strategy == "pack") for r in policy.rank_by] if policy.rank_by else ()

    def ranker(self, room: Availability, needs: Amounts, basis: Basis) -> Ranker:
        available = room.available(self.resource, basis)

        def rank(rows: Ints) -> Ints:
            amounts = available[rows]
            values, is_checked = amounts if self.least_first else -amounts, amounts < UNCHECKED
            # A target that does not check the resource ties with the best that does.
            return np.where(is_checked, values, values.min(initial=UNCHECKED, where=is_checked))

        return rank

    @property
    def step(self) -> str:
        return f"{self.code}:{self.resource}"
