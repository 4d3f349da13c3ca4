"""Which of a cluster's nodes are the target's, and whether a pod could go to them. Pure."""

from collections.abc import Mapping, Sequence

from billet_services.agents.kubernetes.node_groups import NodeGroups
from billet_services.agents.kubernetes.node_states import NodeState, state_of
from billet_services.agents.kubernetes.objects import Node
from billet_services.agents.kubernetes.pod_needs import PodNeeds
from billet_services.agents.kubernetes.selector import Selector
from billet_services.agents.snapshot import Amounts


class TargetNodes:
    """`nodes` are all of the cluster's. `sizes` gives the usual node of each group."""

    def __init__(
        self,
        nodes: Sequence[Node],
        selector: Selector,
        groups: NodeGroups,
        sizes: Mapping[str, Amounts],
    ) -> None:
        self._selector = selector
        self.groups = groups
        self.selected = {n.metadata.name: n for n in nodes if selector.matches(n.metadata.labels)}
        open_nodes = {n.metadata.name: n for n in nodes if state_of(n) is NodeState.OPEN}
        self.open = {name: node for name, node in open_nodes.items() if name in self.selected}
        self.growth = groups.growth(list(self.selected.values()), sizes, selector)
        self._candidates = self.selected | open_nodes
        """The nodes that a pending pod is compared with. Others count only while they are open."""
        self.allocatable = {name: node.allocatable() for name, node in self._candidates.items()}
        self._could_take: dict[PodNeeds, bool] = {}

    @property
    def is_whole_cluster(self) -> bool:
        return not self._selector.requirements

    def could_take(self, needs: PodNeeds) -> bool:
        """Whether a pod could go to the target, now or once it has room, or only elsewhere."""
        if needs not in self._could_take:
            self._could_take[needs] = self._could_grow_for(needs) or self._suits(needs)
        return self._could_take[needs]

    def is_tied_to_excluded_nodes(self, needs: PodNeeds) -> bool:
        """Whether only nodes that take no work suit a pod, and no group can add one that does."""
        names = self._best_suited(needs, self.selected)
        return bool(names) and not names & self.open.keys() and not self._could_grow_for(needs)

    def _could_grow_for(self, needs: PodNeeds) -> bool:
        return any(growth.could_hold(needs) for growth in self.growth)

    def _suits(self, needs: PodNeeds) -> bool:
        if names := self._best_suited(needs, self._candidates):
            return bool(names & self.selected.keys())
        # It waits for a node with other labels, which might be the target's.
        return needs.could_select(self._selector.requirements)

    def _best_suited(self, needs: PodNeeds, among: Mapping[str, Node]) -> set[str]:
        """The nodes that a pod selects, tolerates and fits when they are empty.

        If there are none, those that come closest. A pod that no node can hold must still be
        listed somewhere, or its workload would count as lost.
        """
        nodes = needs.selected_among(among)
        nodes = [node for node in nodes if needs.tolerates(node)] or nodes
        names = {node.metadata.name for node in nodes}
        return {name for name in names if needs.fits(self.allocatable[name])} or names
