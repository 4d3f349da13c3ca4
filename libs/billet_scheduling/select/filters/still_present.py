"""A target cannot take an ID until its reports show that the last workload of that ID has gone."""

from billet_scheduling.select.filters.filter import Filter, eligibility

STILL_PRESENT = Filter(
    cause="still_present",
    words="that may still have an earlier workload with this ID",
    advice="delete the earlier one if it is still there, and wait for that target's next report",
    applies=lambda terms: terms.departures or terms.scope.leaving,
    rules_out=lambda room, terms: room.targets.named((*terms.departures, *terms.scope.leaving)),
    depends_on=eligibility,
)
