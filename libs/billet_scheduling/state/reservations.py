"""The reservation rule: a workload's room is reserved wherever no report shows it yet."""

from msgspec.structs import replace

from billet_scheduling.model.workload import PRESENT, Resize, Workload
from billet_scheduling.state.hardware import with_real_hardware
from billet_scheduling.state.pool import Pool


def store_workload(pool: Pool, workload: Workload) -> Workload:
    """Store a workload with the reservations that follow from its state. No event is sent.

    Every changed record is stored here, so a reservation cannot be forgotten or outlive its cause.
    """
    if workload.resize and workload.resize.by_move and not workload.moving_to:
        workload = _with_resize_waiting_again(workload)
        pool.wake_placement()
    reserved = workload.held_targets
    watched: tuple[str, ...] = ()
    listing = pool.listed_on.get(workload.key, ())
    if reserved and (listing or pool.policy.models or workload.hardware.models):
        workload = with_real_hardware(pool, workload)
    if listing or workload.departures:
        # A report cannot be showing a workload that is only probing or nominated there.
        present_on = workload.held_targets if workload.phase in PRESENT else ()
        reserved = tuple(name for name in reserved if name not in listing or name not in present_on)
        watched = _targets_to_watch(workload, listing, own=present_on[:1])
    still_listed = bool(listing) and workload.phase == "released"
    if (reserved, watched, still_listed) != (
        workload.reserved,
        workload.watched,
        workload.still_listed,
    ):
        workload = replace(workload, reserved=reserved, watched=watched, still_listed=still_listed)
    if workload is not pool.workloads.get(workload.key):
        pool.put_workload(workload.key, workload)
    return workload


def _targets_to_watch(
    workload: Workload, listing: tuple[str, ...], own: tuple[str, ...]
) -> tuple[str, ...]:
    """The targets whose next report matters to the workload, even if its lists stay the same."""
    others = set() if workload.phase == "released" else set(listing) - set(own)
    watched = others.union(workload.departures)
    # While another target lists it too, it has drifted as soon as its own target goes stale.
    # During a resize, its growth is reserved there, and the next report may end that.
    if others.difference(workload.departures) or workload.resize:
        watched.update(own)
    return tuple(sorted(watched))


def _with_resize_waiting_again(workload: Workload) -> Workload:
    """The move that was to make room for its resize has ended elsewhere, or was called off."""
    assert workload.resize
    old = workload.resize
    again = Resize(resources=old.resources, arrival=old.arrival, since=old.since)
    if later := workload.next_resize:
        again = replace(later, resources=old.resources | later.resources, wait=None)
    return replace(workload, resize=None, next_resize=again)
