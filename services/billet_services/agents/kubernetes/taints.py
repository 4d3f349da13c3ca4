"""Taints and tolerations as Billet spells them: `key=value`, or `key` if there is no value. Pure.

Billet compares the two as text. The effect is left out, since both that are reported keep new pods
off. The value is not, or a team's toleration of `dedicated=ml` would open every team's nodes.
"""

from billet_services.agents.kubernetes.node_states import is_system_taint
from billet_services.agents.kubernetes.objects import Node


def taints_of(node: Node) -> frozenset[str]:
    """Those that keep pods off. System taints are left to the node's state."""
    return frozenset(
        f"{taint.key}={taint.value}" if taint.value else taint.key
        for taint in node.spec.taints
        if taint.repels and not is_system_taint(taint)
    )


def toleration_of(taint: str) -> dict[str, str]:
    """The Kubernetes toleration for just the taints that are spelled like this."""
    key, _, value = taint.partition("=")
    return {"key": key, "operator": "Equal", "value": value}
