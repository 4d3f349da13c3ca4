"""Targets that must be probed first, and targets whose probe did not say `reserved`."""

from billet_scheduling.model.reasons import SkipCause
from billet_scheduling.select.filters.filter import Filter, eligibility
from billet_scheduling.select.filters.refused import skipped

NEEDS_PROBE = Filter(
    cause="needs_probe",
    words="that would need a probe",
    applies=lambda terms: not terms.scope.may_probe,
    rules_out=lambda room, _: room.targets.status["probe"],
    depends_on=eligibility,
)
PROBE_GATED = skipped(SkipCause.PROBE_GATED, "whose probe is gated")
PROBE_UNSCHEDULABLE = skipped(SkipCause.PROBE_UNSCHEDULABLE, "whose probe is unschedulable")
PROBE_TIMEOUT = skipped(SkipCause.PROBE_TIMEOUT, "whose probe went unanswered")
