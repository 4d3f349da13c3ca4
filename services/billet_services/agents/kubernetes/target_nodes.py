"""Which of a cluster's nodes are the target's, and whether a pod could go to them. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from billet_services.agents.kubernetes.node_groups import NodeGroups, Seen
from billet_services.agents.kubernetes.node_states import NodeState, state_of
from billet_services.agents.kubernetes.objects import Node
from billet_services.agents.kubernetes.pod_needs import PodNeeds
from billet_services.agents.kubernetes.selector import Selector
from billet_services.agents.snapshot import Amounts


class _NodeKind(NamedTuple):
    """Nodes that a pod selects, and that are all the same to it. A large cluster has few kinds."""

    is_selected: bool
    """The target's selector matches them too."""
    is_open: bool
    is_tolerated: bool
    allocatable: Amounts


class TargetNodes:
    """`nodes` are all of the cluster's."""

    def __init__(
        self, nodes: Sequence[Node], selector: Selector, groups: NodeGroups, seen: Seen
    ) -> None:
        self._selector = selector
        self.groups = groups
        self.selected = {n.metadata.name: n for n in nodes if selector.matches(n.metadata.labels)}
        open_nodes = {n.metadata.name: n for n in nodes if state_of(n) is NodeState.OPEN}
        self.open = {name: node for name, node in open_nodes.items() if name in self.selected}
        self.growth = groups.growth(list(self.selected.values()), seen, selector)
        self._candidates = self.selected | open_nodes
        """The nodes that a pending pod is compared with. Others count only while they are open."""
        self.allocatable = {name: node.allocatable() for name, node in self._candidates.items()}
        self._kinds: dict[PodNeeds, list[_NodeKind]] = {}
        self._open_to: dict[PodNeeds, list[str]] = {}

    @property
    def is_whole_cluster(self) -> bool:
        return not self._selector.requirements

    def could_take(self, needs: PodNeeds) -> bool:
        """Whether a pod could go to the target, now or once it has room, or only elsewhere."""
        if self._could_grow_for(needs):
            return True
        if kinds := _best_suited(needs, self._kinds_for(needs)):
            return any(kind.is_selected for kind in kinds)
        # It waits for a node with other labels, which might be the target's.
        return needs.could_select(self._selector.requirements)

    def is_tied_to_excluded_nodes(self, needs: PodNeeds) -> bool:
        """Whether only nodes that take no work suit a pod, and no group can add one that does."""
        kinds = _best_suited(needs, [kind for kind in self._kinds_for(needs) if kind.is_selected])
        is_tied = bool(kinds) and not any(kind.is_open for kind in kinds)
        return is_tied and not self._could_grow_for(needs)

    def open_to(self, needs: PodNeeds) -> list[str]:
        """The target's open nodes that a pod selects and tolerates, whatever its size."""
        if (key := needs.without_size) not in self._open_to:
            nodes = filter(needs.tolerates, needs.selected_among(self.open))
            self._open_to[key] = [node.metadata.name for node in nodes]
        return self._open_to[key]

    def _could_grow_for(self, needs: PodNeeds) -> bool:
        return any(growth.could_hold(needs) for growth in self.growth)

    def _kinds_for(self, needs: PodNeeds) -> list[_NodeKind]:
        if (key := needs.without_size) not in self._kinds:
            kinds = {}
            for node in needs.selected_among(self._candidates):
                name, size = node.metadata.name, self.allocatable[node.metadata.name]
                traits = name in self.selected, name in self.open, needs.tolerates(node)
                kinds[traits, tuple(size.items())] = _NodeKind(*traits, size)
            self._kinds[key] = list(kinds.values())
        return self._kinds[key]


def _best_suited(needs: PodNeeds, kinds: list[_NodeKind]) -> list[_NodeKind]:
    """The kinds that a pod tolerates and would fit if empty. A test that none passes is skipped.

    A pod that no node can hold must still be listed somewhere, or its workload would count as lost.
    """
    kinds = [kind for kind in kinds if kind.is_tolerated] or kinds
    return [kind for kind in kinds if needs.fits(kind.allocatable)] or kinds
