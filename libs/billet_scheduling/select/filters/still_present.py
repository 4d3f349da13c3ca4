"""A target cannot take an ID until its reports show that the last workload of that ID has gone."""

from typing import Self

from billet_scheduling.index.columns import Mask
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import StableFilter
from billet_scheduling.select.scope import Scope
from billet_scheduling.state.pool import Pool


class StillPresent(StableFilter, frozen=True):
    cause = "still_present"
    words = "that it has not left yet"

    targets: frozenset[str]

    @classmethod
    def of(cls, pool: Pool, workload: Workload, scope: Scope) -> Self | None:
        if scope.leaving:
            return cls(frozenset((*workload.departures, scope.leaving)))
        return cls(frozenset(workload.departures)) if workload.departures else None

    def rules_out(self, room: Availability) -> Mask:
        return room.targets.named(self.targets)
