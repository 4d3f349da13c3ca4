"""The targets with the most of the workload's `prefer` labels come first."""

from collections.abc import Sequence
from typing import Self

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis, Policy
from billet_scheduling.model.workload import Constraints, Match
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.ranking.criterion import Criterion, Ranker


class Prefer(Criterion, frozen=True):
    code = "prefer"
    words = "with the most preferred labels"

    labels: Match

    @classmethod
    def of(cls, policy: Policy, constraints: Constraints) -> Sequence[Self]:
        return (cls(constraints.prefer),) if constraints.prefer else ()

    def ranker(self, room: Availability, needs: Amounts, basis: Basis) -> Ranker:
        return (-room.targets.labels.matches(self.labels)).take
