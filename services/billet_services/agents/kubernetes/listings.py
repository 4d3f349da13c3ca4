"""Which of a cluster's workloads the target lists, and in what state. Pure.

Several targets may share a cluster, and each of their agents sees every object in it. A target
that lists another's workload makes Billet believe that it has moved.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from billet.messages import Resources, WorkloadDetails
from billet.subjects import workload_key
from billet_services.agents.snapshot import Amounts, Snapshot, State, add, quantities


class Part(IntEnum):
    """A kind of object that belongs to a workload. The highest kind it has says where it is."""

    NAMESPACE = 0
    ENDED_JOB = 1
    ENDED_POD = 2
    UNFINISHED_JOB = 3
    LIVE_POD = 4


@dataclass(slots=True)
class _Workload:
    name: str
    state: State = State.FINISHED
    highest_part: Part = Part.NAMESPACE
    is_here: bool = False
    requests: Amounts = field(default_factory=dict)
    nodes: dict[str, Amounts] = field(default_factory=dict)
    """The part of `requests` that is on each node, whether or not that is open."""


class Listings:
    def __init__(self) -> None:
        self._workloads: dict[str, _Workload] = {}

    def add(
        self,
        name: str | None,
        part: Part,
        state: State,
        *,
        is_here: bool,
        requests: Mapping[str, int] = {},
        node: str = "",
    ) -> None:
        """`is_here` says that this part is on the target's nodes, or could go there."""
        if not name:
            return
        workload = self._workloads.setdefault(workload_key(name), _Workload(name))
        workload.state = max(workload.state, state)
        if part > workload.highest_part:
            workload.highest_part, workload.is_here = part, is_here
        elif part == workload.highest_part:
            workload.is_here |= is_here
        # Billet charges the target for whatever a not-ready workload has not requested yet. A pod
        # on an excluded node has made its request, and must not be charged to the open nodes.
        add(workload.requests, requests)
        if node:
            add(workload.nodes.setdefault(node, {}), requests)

    def write_to(self, snapshot: Snapshot) -> None:
        """Call it once the snapshot has its totals and its node groups."""
        offered = snapshot.capacity.keys() | snapshot.ceiling.keys()
        for workload in self._workloads.values():
            if workload.is_here:
                details = _details(workload, offered, with_nodes=bool(snapshot.node_groups))
                snapshot.list_workload(workload.name, workload.state, workload.requests, details)


def _details(
    workload: _Workload, offered: Collection[str], *, with_nodes: bool
) -> WorkloadDetails | None:
    def shown(amounts: Amounts) -> Resources:
        # A pod may name any resource, and must not take the pool past its limit on names.
        return quantities({name: amount for name, amount in amounts.items() if name in offered})

    # One that is not ready may lack pods. Billet then lets its size grow, and never shrink.
    resources = shown(workload.requests)
    nodes = {name: shown(held) for name, held in sorted(workload.nodes.items()) if with_nodes}
    return WorkloadDetails(resources=resources, nodes=nodes) if resources or nodes else None
