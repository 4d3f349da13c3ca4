"""A target whose report says `healthy: false` takes no new workloads."""

from billet_scheduling.index.columns import Mask
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import StableFilter


class Unhealthy(StableFilter, frozen=True):
    cause = "unhealthy"
    words = "unhealthy"
    keeps_nominees = True

    def rules_out(self, room: Availability) -> Mask:
        return room.targets.status["unhealthy"]
