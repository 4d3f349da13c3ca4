"""Taints and tolerations as Billet spells them: `key=value`, or `key` if there is no value. Pure.

The effect is left out, since NoSchedule and NoExecute both keep new pods off. The value is kept, or
a team's toleration of `dedicated=ml` would open every team's nodes. A toleration of any value is
`key=*`, and one of every taint is `*`.
"""

from billet_scheduling.model.taints import ANY
from billet_services.agents.kubernetes.node_states import is_system_taint
from billet_services.agents.kubernetes.objects import Node, Toleration


def taints_of(node: Node) -> frozenset[str]:
    """The taints that keep pods off. System taints are left to the node's state."""
    return frozenset(
        _spelled(taint.key, taint.value)
        for taint in node.spec.taints
        if taint.repels and not is_system_taint(taint)
    )


def toleration_of(spelled: str) -> dict[str, str]:
    """The Kubernetes toleration for just the taints that Billet takes this one to cover."""
    key, _, value = spelled.partition("=")
    if spelled == ANY:
        return {"operator": "Exists"}
    if value == ANY:
        return {"key": key, "operator": "Exists"}
    return {"key": key, "operator": "Equal", "value": value}


def spelling_of(toleration: Toleration) -> str | None:
    """None for an operator that compares numbers, which Billet cannot."""
    if toleration.operator == "Exists":
        return _spelled(toleration.key, ANY) if toleration.key else ANY
    is_equal = toleration.operator in ("", "Equal")
    return _spelled(toleration.key, toleration.value) if is_equal else None


def _spelled(key: str, value: str) -> str:
    return f"{key}={value}" if value else key
