"""Whether a node takes ordinary pods, by its conditions, labels and system taints. Pure.

A system taint is one that Kubernetes, an autoscaler or a cloud sets, and that workloads are not
meant to tolerate. Any other taint, such as a GPU pool's, leaves its node open.
"""

import re
from enum import Enum, auto

from billet_services.agents.kubernetes.objects import Node, Taint, has_condition


class NodeState(Enum):
    OPEN = auto()
    NOT_READY = auto()
    """It is starting or down. In a node group, it will start or be replaced."""
    CLOSED = auto()
    """It is cordoned, virtual, leaving, under pressure, or kept for the cluster's own pods."""


def any_of(*patterns: str) -> re.Pattern[str]:
    """In a pattern, `*` stands for any text."""
    return re.compile("|".join(re.escape(each).replace(r"\*", ".*") for each in patterns))


_NOT_READY_TAINTS = any_of(
    "*/not-ready",  # Kubernetes and Istio
    "*/agent-not-ready",  # Cilium and CSI drivers
    "*/uninitialized",  # The cloud's controller and Cluster API
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/network-unavailable",
    "readiness.k8s.io/*",
    "karpenter.sh/unregistered",
    "startup-taint.cluster-autoscaler.kubernetes.io/*",
    "ignore-taint.cluster-autoscaler.kubernetes.io/*",
)
_SYSTEM_TAINTS = any_of(
    "node.kubernetes.io/*",
    "node.cloudprovider.kubernetes.io/*",
    # Kept for the cluster's own pods
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/etcd",
    "CriticalAddonsOnly",
    "components.gke.io/gke-managed-components",
    # Leaving or impaired
    "ToBeDeletedByClusterAutoscaler",
    "status-taint.cluster-autoscaler.kubernetes.io/*",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/*",
    "NodeWithImpairedVolumes",
    # Virtual
    "virtual-kubelet.io/*",
    "virtual-node.liqo.io/*",
    "eks.amazonaws.com/compute-type",
)
# A virtual node's allocatable resources are made up, or belong to its one pod.
_VIRTUAL_LABELS = {
    "type": "virtual-kubelet",
    "liqo.io/type": "virtual-node",
    "eks.amazonaws.com/compute-type": "fargate",
}


def state_of(node: Node) -> NodeState:
    keys = [taint.key for taint in node.spec.taints if taint.repels and is_system_taint(taint)]
    is_virtual = bool(_VIRTUAL_LABELS.items() & node.metadata.labels.items())
    if node.spec.unschedulable or is_virtual or not all(map(_NOT_READY_TAINTS.fullmatch, keys)):
        return NodeState.CLOSED
    if keys or not has_condition(node.status.conditions, "Ready"):
        return NodeState.NOT_READY
    return NodeState.OPEN


def is_system_taint(taint: Taint) -> bool:
    return bool(_SYSTEM_TAINTS.fullmatch(taint.key) or _NOT_READY_TAINTS.fullmatch(taint.key))
