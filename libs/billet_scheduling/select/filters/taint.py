"""A workload must tolerate every taint of its target."""

from typing import Self

from billet_scheduling.index.columns import Mask
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import StableFilter
from billet_scheduling.select.scope import Scope
from billet_scheduling.state.pool import Pool


class Taint(StableFilter, frozen=True):
    cause = "taint"
    words = "tainted"

    tolerations: frozenset[str]

    @classmethod
    def of(cls, pool: Pool, workload: Workload, scope: Scope) -> Self | None:
        return cls(workload.request.constraints.tolerations)

    def rules_out(self, room: Availability) -> Mask:
        return room.targets.labels.tainted(self.tolerations)
