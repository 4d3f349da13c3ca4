"""The guests that a target's report lists, though Billet holds nothing for them there."""

from collections.abc import Iterator

from billet_scheduling.model.target import Target
from billet_scheduling.state.pool import Pool


def guests_not_held(pool: Pool, target: Target) -> Iterator[tuple[str, str]]:
    """Each one's key, and its cause as in `queries.Listed`."""
    for key in sorted(target.report.listed):
        workload = pool.workloads.get(key)
        # A release destroys nothing, so a released workload is there while the report says so.
        if workload is None or workload.phase == "released":
            yield key, "unknown"
        elif departure := workload.departures.get(target.name):
            # A report from before the workload left says nothing against its having left.
            if target.current and (target.observed_at or 0) > departure.since:
                yield key, "left"
        elif target.name not in workload.held_targets:
            yield key, "duplicate"


def unknown_guests(pool: Pool, target: Target) -> int:
    return sum(cause == "unknown" for _, cause in guests_not_held(pool, target))


def is_drained(pool: Pool, target: Target) -> bool:
    if not target.draining or pool.reservations[target.name]:
        return False
    # A workload that holds a target with no reservation there is one that its report lists.
    listed = (pool.workloads.get(key) for key in target.report.listed)
    is_held = any(workload and target.name in workload.held_targets for workload in listed)
    return not is_held and not any(guests_not_held(pool, target))
