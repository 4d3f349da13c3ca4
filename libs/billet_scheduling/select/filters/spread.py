"""A gang stays in one domain (`together_by`), and a group is kept apart (`max_per_domain`)."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from billet_scheduling.index.changes import Change, Topic
from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.index.labels import MISSING
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import Filter, StableFilter
from billet_scheduling.select.scope import Scope
from billet_scheduling.state.pool import Pool


class GangDomain(StableFilter, frozen=True):
    cause = "spread"
    words = "outside its spread or its gang's domain"

    together_by: str
    domain: str | None

    @classmethod
    def of(cls, pool: Pool, workload: Workload, scope: Scope) -> Self | None:
        return None if scope.together_by is None else cls(scope.together_by, scope.domain)

    def rules_out(self, room: Availability) -> Mask:
        domains = room.targets.labels.domains(self.together_by)
        if self.domain is None:
            return np.equal(domains.codes, MISSING)
        return ~domains.having((self.domain,))


class GroupSpread(Filter, frozen=True):
    cause = GangDomain.cause
    words = GangDomain.words

    group: str
    spread_by: str | None
    max_per_domain: int | None

    @classmethod
    def of(cls, pool: Pool, workload: Workload, scope: Scope) -> Self | None:
        asked = workload.request.constraints
        return cls(asked.group, asked.spread_by, asked.max_per_domain) if asked.group else None

    def rules_out(self, room: Availability) -> Mask:
        ruled_out = np.zeros(len(room.targets.names), np.bool_)
        if self.spread_by is not None:
            ruled_out |= room.targets.labels.domains(self.spread_by).codes == MISSING
        if self.max_per_domain is not None:
            ruled_out |= members_in_domain(room, self.group, self.spread_by) >= self.max_per_domain
        return ruled_out

    def depends_on(self) -> Iterable[Topic]:
        return Change.ELIGIBILITY, (Change.GROUP_MOVED, self.group)


def members_in_domain(room: Availability, group: str | None, spread_by: str | None) -> Ints:
    """How many of a group are in each target's domain. With no label, each target is a domain."""
    members = room.guests(group)
    if spread_by is None:
        return members
    return room.targets.labels.domains(spread_by).sum_per_domain(members)
