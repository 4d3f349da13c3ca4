"""A target that refused a workload is not offered it again for `retry_after`."""

from typing import Self

from billet_scheduling.index.columns import Mask
from billet_scheduling.model.reasons import SkipCause
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import StableFilter
from billet_scheduling.select.scope import Scope
from billet_scheduling.state.pool import Pool


class Skipped(StableFilter, frozen=True):
    """Rules out the targets that the workload skips for this filter's cause.

    A timer removes each skip from the workload as it ends, and that has it tried again.
    """

    targets: frozenset[str]

    @classmethod
    def of(cls, pool: Pool, workload: Workload, scope: Scope) -> Self | None:
        if not workload.skips:
            return None
        skips = workload.skips.items()
        return cls(frozenset(t for t, s in skips if s.cause == cls.cause and s.until > pool.now))

    def rules_out(self, room: Availability) -> Mask:
        return room.targets.named(self.targets)


class Refused(Skipped, frozen=True):
    cause = SkipCause.REFUSED.value
    words = "that refused it"
