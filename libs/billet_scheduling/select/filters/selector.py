"""A target must match all of the workload's `selector`, and none of its `avoid`."""

from billet_scheduling.select.filters.filter import Filter, eligibility

SELECTOR = Filter(
    cause="selector",
    words="not selected",
    applies=lambda terms: terms.constraints.selector,
    rules_out=lambda room, terms: room.targets.labels.lacking(terms.constraints.selector),
    depends_on=eligibility,
)
AVOID = Filter(
    cause=SELECTOR.cause,
    words=SELECTOR.words,
    applies=lambda terms: terms.constraints.avoid,
    rules_out=lambda room, terms: room.targets.labels.matches(terms.constraints.avoid) > 0,
    depends_on=eligibility,
)
