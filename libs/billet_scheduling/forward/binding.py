"""Binding pods to nodes, as a cluster that packs would. Billet itself binds none."""

from msgspec.structs import replace

from billet_scheduling.model.amounts import ONE, Amounts, add_to
from billet_scheduling.model.target import NodeGroup, Target
from billet_scheduling.model.workload import Pods, PodSet
from billet_scheduling.parts.footprint import largest_sets_first
from billet_scheduling.parts.node_table import POD_SLOTS

NodeGroups = tuple[NodeGroup, ...]
ByNode = dict[str, Amounts]


def bind(
    target: Target, groups: NodeGroups, pods: Pods, unchecked: frozenset[str]
) -> tuple[NodeGroups, ByNode] | None:
    """The groups with the nodes that had to be added, and what the pods hold on each node.

    The largest pod goes first, to the fullest node with room. None if one finds no node.
    """
    grown, held = list(groups), ByNode()
    for pod in largest_sets_first(pods):
        usable = [at for at, group in enumerate(groups) if target.admits(group, pod)]
        for _ in range(pod.count):
            with_room = [
                (left, name, at)
                for at in usable
                for name, requested in grown[at].nodes.items()
                if (left := _left(grown[at], pod, unchecked, requested, held.get(name, {}))) >= 0
            ]
            node = min(with_room)[1:] if with_room else _add_node(grown, usable, pod, unchecked)
            if node is None:
                return None
            name, at = node
            add_to(held.setdefault(name, {}), _needs(grown[at], pod))
    return tuple(grown), held


def _add_node(
    groups: list[NodeGroup], usable: list[int], pod: PodSet, unchecked: frozenset[str]
) -> tuple[str, int] | None:
    """Grow the first group that can hold the pod. Returns the node's name and the group's place."""
    for at in usable:
        group = groups[at]
        if group.can_add and _left(group, pod, unchecked) >= 0:
            name = f"{group.name}+{len(group.nodes) + 1}"
            groups[at] = replace(group, nodes=group.nodes | {name: {}}, can_add=group.can_add - 1)
            return name, at
    return None


def likely_nodes(target: Target, groups: NodeGroups, pods: Pods) -> ByNode:
    """For pods whose nodes no report names: the first nodes on which that much is requested."""
    held = ByNode()
    for pod in pods:
        count, needs = pod.count, dict(pod.needs)
        for group in (group for group in groups if target.admits(group, pod)):
            for name, requested in group.nodes.items():
                taken = held.get(name, {})
                copies = ((requested.get(r, 0) - taken.get(r, 0)) // n for r, n in needs.items())
                if (bound := min([count, *copies])) > 0:
                    add_to(held.setdefault(name, {}), _needs(group, pod), bound)
                    count -= bound
    return held


def _needs(group: NodeGroup, pod: PodSet) -> Amounts:
    return ({POD_SLOTS: ONE} if POD_SLOTS in group.capacity else {}) | dict(pod.needs)


def _left(group: NodeGroup, pod: PodSet, unchecked: frozenset[str], *taken: Amounts) -> float:
    """The shares of a node that would be left of the pod's resources, or -1 if it has no room."""
    total = 0.0
    for resource, need in _needs(group, pod).items():
        if resource not in unchecked:
            has = group.capacity.get(resource, 0)
            left = has - need - sum(amounts.get(resource, 0) for amounts in taken)
            if left < 0:
                return -1
            total += left / has
    return total
