"""Targets that must be probed first, and targets whose probe did not say `reserved`."""

from billet_scheduling.model.reasons import SkipCause
from billet_scheduling.select.filters.filter import Filter, eligibility
from billet_scheduling.select.filters.refused import skipped

NEEDS_PROBE = Filter(
    cause="needs_probe",
    words="set to be probed first",
    detail=lambda *_: "a gang or a move cannot use a target that needs a probe",
    advice="turn off `probe` on a target",
    applies=lambda terms: not terms.scope.may_probe,
    rules_out=lambda room, _: room.targets.status["probe"],
    depends_on=eligibility,
    is_lasting=True,
)
PROBE_GATED = skipped(
    SkipCause.PROBE_GATED,
    "whose own scheduler holds its probe back",
    "have that scheduler admit the probe",
)
PROBE_UNSCHEDULABLE = skipped(
    SkipCause.PROBE_UNSCHEDULABLE,
    "whose own scheduler found no room for its probe",
    "free room there, and wait for the pool's retry_after",
)
PROBE_TIMEOUT = skipped(
    SkipCause.PROBE_TIMEOUT,
    "that did not answer its probe",
    "check that the target's agent answers probes, or raise the pool's probe_timeout",
)
