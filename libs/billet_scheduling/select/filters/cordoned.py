"""A target that is cordoned, or is not `schedulable`, takes no new workloads."""

from billet_scheduling.index.columns import Mask
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import StableFilter


class Cordoned(StableFilter, frozen=True):
    cause = "cordoned"
    words = "cordoned"

    def rules_out(self, room: Availability) -> Mask:
        return room.targets.status["cordoned"]
