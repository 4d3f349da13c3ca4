"""What a pod that has no node yet needs of one: labels, a name, tolerated taints, room. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from billet_services.agents.kubernetes.node_states import is_system_taint
from billet_services.agents.kubernetes.objects import Node, NodeTerm, PodSpec, Taint, Toleration
from billet_services.agents.kubernetes.selector import Requirement, can_all_match
from billet_services.agents.snapshot import Amounts


@dataclass(frozen=True, slots=True)
class PodNeeds:
    """Pods that need the same are equal, so the nodes are searched once for all of them."""

    terms: tuple[NodeTerm, ...]
    """A node must match one of these. Each includes the pod's `nodeSelector`."""
    tolerations: tuple[Toleration, ...]
    requests: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, spec: PodSpec, requests: Amounts) -> Self:
        selector = [Requirement(key, "In", (value,)) for key, value in spec.node_selector.items()]
        required = spec.affinity.node_affinity.required
        # No affinity allows every node, but an empty term of one allows none.
        terms = [NodeTerm()] if required is None else [t for t in required.terms if t != NodeTerm()]
        return cls(
            tuple(NodeTerm((*selector, *t.match_expressions), t.match_fields) for t in terms),
            spec.tolerations,
            tuple((name, amount) for name, amount in sorted(requests.items()) if amount),
        )

    @property
    def without_size(self) -> Self:
        return replace(self, requests=())

    def selected_among(self, nodes: Mapping[str, Node]) -> list[Node]:
        """The nodes whose labels and name match. `nodes` are by name."""
        named = [_named_nodes(term) for term in self.terms]
        if all(named):
            # Each pod of a DaemonSet names its node, and a search for each would be slow.
            nodes = {name: nodes[name] for names in named for name in names if name in nodes}
        return [node for node in nodes.values() if self.selects(node)]

    def selects(self, node: Node) -> bool:
        labels, fields = node.metadata.labels, {"metadata.name": node.metadata.name}
        return any(
            all(each.matches(labels) for each in term.match_expressions)
            and all(each.matches(fields) for each in term.match_fields)
            for term in self.terms
        )

    def could_select(self, known: Sequence[Requirement]) -> bool:
        """Whether it could select a future node, of whose labels only this much is known."""
        return any(
            not _named_nodes(term) and can_all_match([*known, *term.match_expressions])
            for term in self.terms
        )

    def tolerates(self, node: Node) -> bool:
        """System taints are left to the node's state."""
        return all(
            is_system_taint(taint) or any(_covers(each, taint) for each in self.tolerations)
            for taint in node.spec.taints
            if taint.repels
        )

    def fits(self, allocatable: Amounts, taken: Mapping[str, int] = {}) -> bool:
        return all(
            amount <= allocatable.get(name, 0) - taken.get(name, 0)
            for name, amount in self.requests
            # A size from --group-node need not say how many pods a node may have.
            if name != "pods" or name in allocatable
        )


def _named_nodes(term: NodeTerm) -> list[str]:
    return [name for each in term.match_fields if each.operator == "In" for name in each.values]


def _covers(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    operator = "In" if toleration.operator in ("", "Equal") else toleration.operator
    return Requirement(taint.key, operator, (toleration.value,)).allows(taint.value)
