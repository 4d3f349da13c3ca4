"""The nodes that an autoscaler may still add. Pure."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from billet.errors import quoted
from billet_services.agents.kubernetes.node_sizes import are_alike
from billet_services.agents.kubernetes.node_states import NodeState, state_of
from billet_services.agents.kubernetes.objects import Metadata, Node, NodeSpec, Taint, has_condition
from billet_services.agents.kubernetes.pod_needs import PodNeeds
from billet_services.agents.kubernetes.selector import Requirement, Selector
from billet_services.agents.snapshot import Amounts, CollectionFailed


@dataclass(frozen=True)
class Growth:
    """A group's future nodes: those that it may add, and those that are not ready."""

    group: str
    count: int
    node_size: Amounts
    patterns: Sequence[Node]
    """The labels and taints that a new node may have. A group with no nodes has no pattern."""
    known_labels: Sequence[Requirement]
    examples: Sequence[Node]
    """What its new nodes are reported to look like: at least one, as seen and as stated."""
    is_stated: bool
    """`node_size` is the user's, at least in part."""

    def could_hold(self, needs: PodNeeds) -> bool:
        if not needs.fits(self.node_size):
            return False
        if not self.patterns:
            return needs.could_select(self.known_labels)
        return any(needs.selects(node) and needs.tolerates(node) for node in self.patterns)


@dataclass(frozen=True)
class Seen:
    """What each group's nodes were like when it last had any, for when it is scaled to zero."""

    sizes: Mapping[str, Amounts] = field(default_factory=dict)
    nodes: Mapping[str, Sequence[Node]] = field(default_factory=dict)


@dataclass(frozen=True)
class NodeGroups:
    """Groups are told apart by `label`. The `node_` fields state what a group's new nodes have."""

    label: str = ""
    max_nodes: Mapping[str, int] = field(default_factory=dict)
    node_sizes: Mapping[str, Amounts] = field(default_factory=dict)
    node_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    node_taints: Mapping[str, Sequence[Taint]] = field(default_factory=dict)

    def group_of(self, node: Node) -> str:
        return node.metadata.labels.get(self.label, "")

    def members(self, nodes: Sequence[Node]) -> dict[str, list[Node]]:
        groups: defaultdict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            if (group := self.group_of(node)) in self.max_nodes:
                groups[group].append(node)
        return groups

    def remember(self, nodes: Sequence[Node], earlier: Seen) -> Seen:
        sizes, usual = self.usual_sizes(nodes), self.usual_nodes(nodes)
        return Seen({**earlier.sizes, **sizes}, {**earlier.nodes, **usual})

    def usual_sizes(self, nodes: Sequence[Node]) -> dict[str, Amounts]:
        """Each group's most common node size. A new node may not show its GPUs yet."""
        sizes = {}
        for group, members in self.members(nodes).items():
            ready = [node for node in members if has_condition(node.status.conditions, "Ready")]
            shapes = Counter(tuple(sorted(node.allocatable().items())) for node in ready or members)
            if shape := min(shapes, key=lambda shape: (-shapes[shape], -len(shape), shape)):
                sizes[group] = dict(shape)
        return sizes

    def usual_nodes(self, nodes: Sequence[Node]) -> dict[str, list[Node]]:
        """Each group's ready nodes of its usual size. A new node may not have its labels yet."""
        ready = [node for node in nodes if has_condition(node.status.conditions, "Ready")]
        members_of = self.members(ready)
        return {
            group: [node for node in members_of[group] if are_alike(node.allocatable(), size)]
            for group, size in self.usual_sizes(ready).items()
        }

    def growth(self, nodes: Sequence[Node], seen: Seen, selector: Selector) -> list[Growth]:
        """For each group that is below its maximum, its future nodes.

        A node that is not ready will start or be replaced. A closed one counts towards its
        group's maximum, but offers nothing. Raises `CollectionFailed` if a size is unknown.
        """
        result = []
        members_of = self.members(nodes)
        for group, most in self.max_nodes.items():
            members = members_of.get(group, [])
            taken = sum(state_of(node) is not NodeState.NOT_READY for node in members)
            if taken >= most:
                continue
            size = {**seen.sizes.get(group, {}), **self.node_sizes.get(group, {})}
            if not size:
                raise CollectionFailed(
                    f"no selected node has the label {quoted(f'{self.label}={group}')}, so that "
                    "group's ceiling is unknown; if it is scaled to zero, state the size of one "
                    f"node, like --group-node {group}:cpu=8,memory=30Gi"
                )
            known = (*selector.requirements, Requirement(self.label, "In", (group,)))
            examples = self._examples(group, seen.nodes.get(group) or members, known)
            is_stated = group in self.node_sizes
            result.append(
                Growth(group, most - taken, size, _patterns(members), known, examples, is_stated)
            )
        return result

    def _examples(
        self, group: str, nodes: Sequence[Node], known: Sequence[Requirement]
    ) -> list[Node]:
        certain = {r.key: r.values[0] for r in known if r.operator == "In" and len(r.values) == 1}
        labels, taints = self.node_labels.get(group, {}), self.node_taints.get(group, ())
        return [
            Node(
                Metadata(labels={**node.metadata.labels, **labels}),
                NodeSpec(taints=(*node.spec.taints, *taints)),
            )
            for node in nodes or [Node(Metadata(labels=certain))]
        ]


def _patterns(members: Sequence[Node]) -> list[Node]:
    """The members without their names, each kind once."""
    patterns = {}
    for node in members:
        labels = {k: v for k, v in node.metadata.labels.items() if k != "kubernetes.io/hostname"}
        kind = frozenset(labels.items()), node.spec.taints
        patterns[kind] = Node(Metadata(labels=labels), node.spec)
    return list(patterns.values())
