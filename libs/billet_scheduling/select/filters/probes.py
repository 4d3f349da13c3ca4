"""Targets that must be probed first, and targets whose probe did not say `reserved`."""

from typing import Self

from billet_scheduling.index.columns import Mask
from billet_scheduling.model.reasons import SkipCause
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import StableFilter
from billet_scheduling.select.filters.refused import Skipped
from billet_scheduling.select.scope import Scope
from billet_scheduling.state.pool import Pool


class NeedsProbe(StableFilter, frozen=True):
    cause = "needs_probe"
    words = "that would need a probe"

    @classmethod
    def of(cls, pool: Pool, workload: Workload, scope: Scope) -> Self | None:
        return None if scope.may_probe else cls()

    def rules_out(self, room: Availability) -> Mask:
        return room.targets.status["probe"]


class ProbeGated(Skipped, frozen=True):
    cause = SkipCause.PROBE_GATED.value
    words = "whose probe is gated"


class ProbeUnschedulable(Skipped, frozen=True):
    cause = SkipCause.PROBE_UNSCHEDULABLE.value
    words = "whose probe is unschedulable"


class ProbeTimeout(Skipped, frozen=True):
    cause = SkipCause.PROBE_TIMEOUT.value
    words = "whose probe went unanswered"
