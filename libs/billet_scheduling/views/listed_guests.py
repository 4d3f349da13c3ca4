"""The guests that a target's report lists, though Billet holds nothing for them there."""

from collections.abc import Iterator

from billet_scheduling.model.target import Target
from billet_scheduling.model.workload import Departure, Workload
from billet_scheduling.state.pool import Pool


def guests_not_held(pool: Pool, target: Target) -> Iterator[tuple[str, str]]:
    """Each one's key, and its cause as in `queries.Listed`."""
    for key in sorted(target.report.listed):
        workload = pool.workloads.get(key)
        # A release destroys nothing, so a released workload is there while the report says so.
        if workload is None or workload.phase == "released":
            yield key, "unknown"
        elif departure := workload.departures.get(target.name):
            if _has_reported_since(target, departure):
                yield key, "left"
        elif target.name not in workload.held_targets:
            yield key, "duplicate"


def listed_twice(pool: Pool, workload: Workload) -> list[str]:
    """The targets that list it, if more than one does. Both ends of a live move are expected to."""
    names = pool.listed_on.get(workload.key, ())
    if len(names) < 2:
        return []
    left = workload.departures
    listing = sorted(
        name
        for name in names
        if name != workload.moving_to
        and (name not in left or _has_reported_since(pool.targets[name], left[name]))
    )
    return listing if len(listing) > 1 else []


def _has_reported_since(target: Target, departure: Departure) -> bool:
    """Only a report from after the workload left can show that it is still there."""
    return target.current and (target.observed_at or 0) > departure.since


def unknown_guests(pool: Pool, target: Target) -> int:
    return sum(cause == "unknown" for _, cause in guests_not_held(pool, target))


def is_drained(pool: Pool, target: Target) -> bool:
    if not target.draining or pool.reservations[target.name]:
        return False
    # A workload that holds a target with no reservation there is one that its report lists.
    listed = (pool.workloads.get(key) for key in target.report.listed)
    is_held = any(workload and target.name in workload.held_targets for workload in listed)
    return not is_held and not any(guests_not_held(pool, target))
