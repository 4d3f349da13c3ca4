"""`spread_by` and `prefer_fewer_guests`: the least crowded domain or target comes first."""

from collections.abc import Sequence
from typing import Self

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis, Policy
from billet_scheduling.model.workload import Constraints
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.spread import members_in_domain
from billet_scheduling.select.ranking.criterion import Criterion, Ranker


class FewestInDomain(Criterion, frozen=True):
    code = "spread_by"
    words = "with the fewest of its group in the domain"

    group: str | None
    spread_by: str

    @classmethod
    def of(cls, policy: Policy, constraints: Constraints) -> Sequence[Self]:
        return (cls(constraints.group, constraints.spread_by),) if constraints.spread_by else ()

    def ranker(self, room: Availability, needs: Amounts, basis: Basis) -> Ranker:
        return members_in_domain(room, self.group, self.spread_by).take


class FewestGuests(Criterion, frozen=True):
    code = "guests"
    words = "with the fewest guests, or of its group if it has one"

    group: str | None

    @classmethod
    def of(cls, policy: Policy, constraints: Constraints) -> Sequence[Self]:
        return (cls(constraints.group),) if policy.prefer_fewer_guests else ()

    def ranker(self, room: Availability, needs: Amounts, basis: Basis) -> Ranker:
        return room.guests(self.group).take
