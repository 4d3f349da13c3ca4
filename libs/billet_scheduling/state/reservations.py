"""The reservation rule."""

from msgspec.structs import replace

from billet_scheduling.model.workload import PRESENT, Workload
from billet_scheduling.state.pool import Pool


def store_workload(pool: Pool, workload: Workload) -> Workload:
    """Store a workload with the reservations that follow from its state. No event is sent.

    Every change goes through here, so a reservation cannot be forgotten or outlive its cause.
    """
    held = workload.held_targets
    listed = pool.listed_on.get(workload.key, ())
    reserved = held
    watched: tuple[str, ...] = ()
    if listed or workload.departures:
        present = held if workload.phase in PRESENT else ()
        reserved = tuple(name for name in held if name not in listed or name not in present)
        strays = set() if workload.phase == "released" else set(listed) - set(present[:1])
        # While two targets list it, even a failed collection on its own means drift.
        own = present[:1] if strays.difference(workload.departures) else ()
        watched = tuple(sorted(strays.union(workload.departures, own)))
    if reserved != workload.reserved or watched != workload.watched:
        workload = replace(workload, reserved=reserved, watched=watched)
    if workload is not pool.workloads.get(workload.key):
        pool.put_workload(workload.key, workload)
    return workload
