"""A workload must tolerate every taint of its target."""

from billet_scheduling.select.filters.filter import Filter, eligibility

TAINT = Filter(
    cause="taint",
    words="tainted",
    rules_out=lambda room, terms: room.targets.labels.tainted(terms.constraints.tolerations),
    depends_on=eligibility,
)
