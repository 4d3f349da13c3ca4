"""A target that is cordoned, or is not `schedulable`, takes no new workloads."""

from billet_scheduling.select.filters.filter import Filter, eligibility

CORDONED = Filter(
    cause="cordoned",
    words="cordoned",
    advice="uncordon a target",
    rules_out=lambda room, _: room.targets.status["cordoned"],
    depends_on=eligibility,
)
