"""A target needs a current report within `report_ttl`, and one that says it is healthy.

A report that is not current leaves its target stale, unless it says that the target is unhealthy.
"""

from billet_scheduling.select.filters.filter import Filter, eligibility

STALE = Filter(
    cause="stale",
    words="with no fresh report",
    advice="check that the target's agent runs and has the right time",
    rules_out=lambda room, _: room.targets.status["stale"],
    depends_on=eligibility,
    keeps_nominees=True,
    hides_capacity=True,
)
UNHEALTHY = Filter(
    cause="unhealthy",
    words="unhealthy",
    advice="repair an unhealthy target",
    rules_out=lambda room, _: room.targets.status["unhealthy"],
    depends_on=eligibility,
    keeps_nominees=True,
)
