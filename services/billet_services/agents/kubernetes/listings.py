"""Which of a cluster's workloads the target lists, and in what state. Pure.

Several targets may share a cluster, and each of their agents sees every object in it. A target
that lists another's workload makes Billet believe that it has moved.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from billet.subjects import workload_key
from billet_services.agents.snapshot import Amounts, Snapshot, State, add


class Part(IntEnum):
    """Only a workload's parts of the highest kind say where it is."""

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

    def write_to(self, snapshot: Snapshot) -> None:
        for workload in self._workloads.values():
            if workload.is_here:
                snapshot.list_workload(workload.name, workload.state, workload.requests)
