"""A target's nodes as arrays. It is made once for each report, and nothing changes it."""

from operator import ge
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from billet import limits
from billet_scheduling.model.amounts import ONE, Amounts
from billet_scheduling.model.target import Target
from billet_scheduling.model.workload import PodSet

Room = NDArray[np.int64]
"""An amount for each resource and node, indexed in that order."""

POD_SLOTS = "pods"
"""Each pod takes 1 of this resource. A group that does not name it has no limit on pods."""
SLOTS = 0
"""The row of `POD_SLOTS`. Every pod takes some, so it also tells whether a node is empty."""
_ENDLESS = limits.QUANTITY * ONE
_MOST_ADDED_NODES = 2 * limits.NODES
_CACHED_PODS = 1024


class Pod(NamedTuple):
    """One pod, in the terms of a table."""

    rows: NDArray[np.intp]
    """The resources that it needs."""
    needs: NDArray[np.int64]
    """How much of each, as a column."""
    allowed: NDArray[np.bool_]
    """The nodes that it may use."""
    groups: frozenset[int]
    """Their groups."""
    size: tuple[int, ...]
    """How much it needs of every resource."""

    def is_as_hard_as(self, other: "Pod") -> bool:
        """Whether every node with room for this pod has room for the other."""
        return self.groups <= other.groups and all(map(ge, self.size, other.size))


class NodeTable:
    """The nodes that exist come first, and then those that could be added."""

    def __init__(self, target: Target, unchecked: frozenset[str], *, may_grow: bool) -> None:
        self.target, self.groups = target, target.report.node_groups
        named = {resource for group in self.groups for resource in group.capacity}
        self.resources = [POD_SLOTS, *sorted(named - unchecked - {POD_SLOTS})]
        self.names = [name for group in self.groups for name in group.nodes]
        self.column_of = {name: column for column, name in enumerate(self.names)}
        most = _MOST_ADDED_NODES // max(1, sum(bool(group.can_add) for group in self.groups))
        counts = [len(group.nodes) for group in self.groups]
        counts += [min(group.can_add, most) * may_grow for group in self.groups]
        self.group_of = np.repeat(np.tile(np.arange(len(self.groups)), 2), counts)

        sizes = [self.vector({POD_SLOTS: _ENDLESS} | group.capacity) for group in self.groups]
        self.capacity: Room = np.array(sizes, np.int64).T.take(self.group_of, 1)
        if POD_SLOTS in unchecked:
            self.capacity[SLOTS] = _ENDLESS
        self.reported_free: Room = self.capacity.copy()
        used = [self.vector(amounts) for group in self.groups for amounts in group.nodes.values()]
        self.reported_free[:, : len(used)] -= np.array(used, np.int64).reshape(-1, len(sizes[0])).T
        self.weights = 1 / np.maximum(self.capacity.max(1, initial=0), 1)
        """They make the amounts of different resources comparable."""
        self.weights[SLOTS] = 0
        self._pods: dict[PodSet, Pod] = {}
        self._allowed: dict[object, tuple[NDArray[np.bool_], frozenset[int]]] = {}

    @property
    def can_grow(self) -> bool:
        return len(self.group_of) > len(self.names)

    def vector(self, amounts: Amounts) -> list[int]:
        return [amounts.get(resource, 0) for resource in self.resources]

    def pod(self, shape: PodSet) -> Pod:
        if (pod := self._pods.get(shape)) is None:
            if len(self._pods) == _CACHED_PODS:
                self._pods, self._allowed = {}, {}
            size = tuple(self.vector({POD_SLOTS: ONE} | dict(shape.needs)))
            needs = np.array(size, np.int64)
            (rows,) = needs.nonzero()
            pod = self._pods[shape] = Pod(rows, needs[rows, None], *self._allowed_for(shape), size)
        return pod

    def _allowed_for(self, shape: PodSet) -> tuple[NDArray[np.bool_], frozenset[int]]:
        if (key := (shape.selector, shape.tolerations)) not in self._allowed:
            admitting = np.array([self.target.admits(group, shape) for group in self.groups])
            groups = frozenset(np.flatnonzero(admitting).tolist())
            self._allowed[key] = admitting[self.group_of], groups
        return self._allowed[key]

    def less(self, free: Room, on_nodes: dict[str, Amounts], times: int) -> Room:
        """What is free once this is taken from some nodes. Unknown nodes are passed over."""
        names = [name for name in on_nodes if name in self.column_of]
        columns, left = [self.column_of[name] for name in names], free.copy()
        held = [min(amount, _ENDLESS) for name in names for amount in self.vector(on_nodes[name])]
        after = free[:, columns] - np.array(held, np.int64).reshape(-1, len(free)).T * times
        left[:, columns] = after.clip(-2 * _ENDLESS, 2 * _ENDLESS)
        return left

    def added(self, left: Room) -> NDArray[np.intp]:
        """How many nodes of each group a layout adds, given the room that it leaves."""
        new = slice(len(self.names), left.shape[1])
        is_used = left[SLOTS, new] < self.capacity[SLOTS, new]
        return np.bincount(self.group_of[new][is_used], minlength=len(self.groups))
