"""Waiting workloads have the same shape if they agree in everything that scheduling reads.

If the first of them cannot be placed then none can, so a group needs one try however large it is.
"""

from collections.abc import Hashable

from msgspec import Struct

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.workload import Request, Workload


class ShapeGroup(Struct, eq=False):
    number: int
    """It is unique, and breaks ties when groups are sorted."""
    key: Hashable
    request: Request
    """The request of one member, which stands for them all."""
    needs: Amounts
    members: list[tuple[int, str]] = []
    """The arrival and the key of each, in the order of arrival."""
    counted: int = 0
    """How many members are counted in their queue's demand."""
    demand: Amounts = {}
    """What is counted for each."""

    @property
    def first_key(self) -> str:
        return self.members[0][1]

    @property
    def turn(self) -> tuple[int, int]:
        """Within a queue, the group with the lowest turn is served first."""
        return -self.request.priority, self.members[0][0]


def scheduling_key(workload: Workload) -> Hashable:
    """A workload's shape: everything that decides whether and where it can be placed."""
    request = workload.request
    return (
        tuple(request.resources.items()),
        request.constraints,
        request.gates,
        request.queue,
        request.priority,
        request.preemptible,
        request.gang,
        workload.restraint is None,
        workload.fault,
        _history(workload)
        if workload.reported or workload.resized or workload.is_restart or workload.in_stores
        else None,
        (workload.skips and frozenset(workload.skips.items())) or None,
        (workload.departures and frozenset(workload.departures)) or None,
    )


def _history(workload: Workload) -> Hashable:
    """What an earlier attempt has left it with."""
    sizes = (workload.reported, workload.resized, workload.in_stores)
    return workload.is_restart, *(frozenset(size.items()) for size in sizes)
