"""A target must have every label of the workload's `selector`, and none of its `avoid`."""

from typing import Self

from billet_scheduling.index.columns import Mask
from billet_scheduling.model.workload import Match, Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import StableFilter
from billet_scheduling.select.scope import Scope
from billet_scheduling.state.pool import Pool


class Selector(StableFilter, frozen=True):
    cause = "selector"
    words = "not selected"

    selector: Match
    avoid: Match

    @classmethod
    def of(cls, pool: Pool, workload: Workload, scope: Scope) -> Self | None:
        selector, avoid = workload.request.constraints.selector, workload.request.constraints.avoid
        if scope.only:
            selector += (("name", scope.only),)
        return cls(selector, avoid) if selector or avoid else None

    def rules_out(self, room: Availability) -> Mask:
        matches = room.targets.labels.matches
        return (matches(self.selector) < len(self.selector)) | (matches(self.avoid) > 0)
