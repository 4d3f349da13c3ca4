"""A target with no current report within `report_ttl` takes no new workloads."""

from billet_scheduling.index.columns import Mask
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import StableFilter


class Stale(StableFilter, frozen=True):
    cause = "stale"
    words = "with no fresh report"
    keeps_nominees = True
    hides_capacity = True

    def rules_out(self, room: Availability) -> Mask:
        return room.targets.status["stale"]
