"""A workload must tolerate every taint of its target."""

from billet_scheduling.index.columns import Ints
from billet_scheduling.model.taints import untolerated
from billet_scheduling.model.wording import some_of
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import Filter, Terms, eligibility

_TARGETS_LOOKED_AT = 16


def _not_tolerated(room: Availability, terms: Terms, rows: Ints) -> str:
    targets = (room.pool.targets[room.targets.names[row]] for row in rows[:_TARGETS_LOOKED_AT])
    taints = {taint for target in targets for taint in target.config.taints}
    lacking = untolerated(taints, terms.constraints.tolerations)
    return f"it does not tolerate {some_of(sorted(lacking), 'or')}"


TAINT = Filter(
    cause="taint",
    words="tainted",
    detail=_not_tolerated,
    advice="add the taint to its tolerations",
    rules_out=lambda room, terms: room.targets.labels.tainted(terms.constraints.tolerations),
    depends_on=eligibility,
    is_lasting=True,
)
