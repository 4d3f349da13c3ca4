"""What a cluster's nodes offer now, and when fully scaled up. Pure."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from billet.errors import quoted
from billet_services.agents.kubernetes.objects import Node, amounts, has_condition
from billet_services.agents.snapshot import Amounts, CollectionFailed, add

# Workloads tolerate other taints, such as a GPU pool's. These close a node to all of them.
_CLOSING_TAINTS = frozenset(
    {
        "node-role.kubernetes.io/control-plane",
        "node-role.kubernetes.io/master",
        "node.kubernetes.io/disk-pressure",
        "node.kubernetes.io/pid-pressure",
        "node.kubernetes.io/out-of-service",
        "ToBeDeletedByClusterAutoscaler",
        "karpenter.sh/disrupted",
    }
)


def is_closed(node: Node) -> bool:
    return node.spec.unschedulable or any(
        taint.key in _CLOSING_TAINTS and taint.effect != "PreferNoSchedule"
        for taint in node.spec.taints
    )


def takes_work(node: Node) -> bool:
    return has_condition(node.status.conditions, "Ready") and not is_closed(node)


def allocatable(node: Node) -> Amounts:
    return amounts(node.status.allocatable, round_up=False)


def capacity(nodes: Sequence[Node]) -> Amounts:
    total: Amounts = {}
    for node in filter(takes_work, nodes):
        add(total, allocatable(node))
    return total


@dataclass(frozen=True)
class NodeGroups:
    """Groups are told apart by `label`. `node_sizes` states what one new node of a group offers."""

    label: str = ""
    max_nodes: Mapping[str, int] = field(default_factory=dict)
    node_sizes: Mapping[str, Amounts] = field(default_factory=dict)

    def members(self, nodes: Sequence[Node]) -> dict[str, list[Node]]:
        groups: defaultdict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            if (group := node.metadata.labels.get(self.label, "")) in self.max_nodes:
                groups[group].append(node)
        return groups

    def usual_sizes(self, nodes: Sequence[Node]) -> dict[str, Amounts]:
        """Each group's most common node size. A new node may not show its GPUs yet."""
        sizes = {}
        for group, members in self.members(nodes).items():
            ready = [node for node in members if has_condition(node.status.conditions, "Ready")]
            shapes = Counter(tuple(sorted(allocatable(node).items())) for node in ready or members)
            if shape := min(shapes, key=lambda shape: (-shapes[shape], -len(shape), shape)):
                sizes[group] = dict(shape)
        return sizes

    def ceiling(self, nodes: Sequence[Node], seen_sizes: Mapping[str, Amounts]) -> Amounts:
        """The capacity, plus that of every node that a group can still add.

        A node that is not ready will start or be replaced. A closed one counts towards its
        group's maximum, but offers nothing. Raises `CollectionFailed` if a size is unknown.
        """
        if not self.max_nodes:
            return {}
        total = capacity(nodes)
        members = self.members(nodes)
        for group, most in self.max_nodes.items():
            taken = sum(takes_work(node) or is_closed(node) for node in members.get(group, ()))
            if taken >= most:
                continue
            size = {**seen_sizes.get(group, {}), **self.node_sizes.get(group, {})}
            if not size:
                raise CollectionFailed(
                    f"no selected node has the label {quoted(f'{self.label}={group}')}, so that "
                    "group's ceiling is unknown; if it is scaled to zero, state the size of one "
                    f"node, like --group-node {group}:cpu=8,memory=30Gi"
                )
            add(total, size, times=most - taken)
        return total
