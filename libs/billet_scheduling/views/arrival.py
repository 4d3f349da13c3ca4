"""How a workload came to its target: it was placed or adopted there, moved, or drifted."""

from billet_scheduling.model.workload import PLACELESS, Placement, Relocation, Workload


def arrival_of(workload: Workload) -> tuple[str | None, str | None]:
    """`arrived_by` and `came_from`, as `queries.WorkloadView` describes them."""
    placement = workload.placement
    if placement is None or workload.target is None or workload.phase in PLACELESS:
        return None, None
    if last := last_change_of_target(placement):
        return ("move" if last.move else "drift"), last.source
    if has_unrecorded_relocation(workload):
        return None, None
    return ("placement" if placement.decision else "adoption"), None


def last_change_of_target(placement: Placement) -> Relocation | None:
    return next((one for one in reversed(placement.relocations) if one.source != one.target), None)


def first_target(workload: Workload) -> str | None:
    """Where its latest attempt was placed or adopted."""
    placement = workload.placement
    if placement is None or has_unrecorded_relocation(workload):
        return None
    return placement.relocations[0].source if placement.relocations else placement.target


def has_unrecorded_relocation(workload: Workload) -> bool:
    """An earlier version stored only the time of a relocation, and overwrote the target."""
    placement = workload.placement
    if placement is None or placement.relocations or workload.phase in {*PLACELESS, "released"}:
        return False
    return workload.since > placement.at
