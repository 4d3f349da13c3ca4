"""A target cannot take an ID until its reports show that the last workload of that ID has gone."""

from billet_scheduling.select.filters.filter import Filter, eligibility

STILL_PRESENT = Filter(
    cause="still_present",
    words="that it has not left yet",
    applies=lambda terms: terms.departures or terms.scope.leaving,
    rules_out=lambda room, terms: room.targets.named((*terms.departures, *terms.scope.leaving)),
    depends_on=eligibility,
)
