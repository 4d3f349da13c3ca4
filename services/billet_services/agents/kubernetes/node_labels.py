"""Which of the nodes' labels are reported. Pure.

A node has up to hundreds of labels, and each one that differs splits a group. So the platform's
are reported only if they are known to be selected on, and users' own unless they split too much.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from billet import limits
from billet_services.agents.kubernetes.node_states import any_of
from billet_services.agents.kubernetes.objects import Node

ZONE = "topology.kubernetes.io/zone"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
NODE_POOLS = (
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "karpenter.sh/nodepool",
    "kops.k8s.io/instancegroup",
)
_WELL_KNOWN = any_of(
    *NODE_POOLS,
    ZONE,
    INSTANCE_TYPE,
    "topology.kubernetes.io/region",
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "node-role.kubernetes.io/*",
    "*node-restriction.kubernetes.io/*",
    # Accelerators
    "nvidia.com/gpu.product",
    "nvidia.com/gpu.family",
    "nvidia.com/gpu.memory",
    "nvidia.com/gpu.present",
    "nvidia.com/mig-*.product",
    "amd.com/gpu.product-name",
    "amd.com/gpu.family",
    "gpu.intel.com/product",
    "gpu.intel.com/family",
    "cloud.google.com/gke-accelerator",
    "cloud.google.com/gke-tpu-accelerator",
    "cloud.google.com/gke-tpu-topology",
    "k8s.amazonaws.com/accelerator",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.k8s.aws/instance-gpu-name",
    "karpenter.k8s.aws/instance-accelerator-name",
    "kubernetes.azure.com/accelerator",
    # Spot or on demand
    "cloud.google.com/gke-spot",
    "eks.amazonaws.com/capacityType",
    "karpenter.sh/capacity-type",
    "kubernetes.azure.com/scalesetpriority",
)
_PLATFORM_DOMAINS = (
    *("kubernetes.io", "k8s.io", "x-k8s.io", "openshift.io", "kubevirt.io", "karpenter.sh"),
    *("nvidia.com", "amd.com", "intel.com"),
    *("google.com", "gke.io", "amazonaws.com", "aws.com", "k8s.aws", "eksctl.io", "azure.com"),
)
_OF_THE_PLATFORM = any_of(*(f"{sub}{name}/*" for name in _PLATFORM_DOMAINS for sub in ("", "*.")))
_PER_NODE = any_of("*hostname", "*instance-id", "*/node", "*nodename", "*node-name")

_FEW_VALUES = 16
"""A label with up to this many values never counts as unique to each node."""
_MOST_ADDED_GROUPS = 128
"""How many groups users' own labels may add. Each group takes room in the report."""


class ChosenLabels(NamedTuple):
    keys: list[str]
    left_out: list[str]
    """The labels that a user would expect among `keys`, and that are not."""


def is_per_node(key: str) -> bool:
    return bool(_PER_NODE.fullmatch(key))


def choose_labels(nodes: Sequence[Node], named: Collection[str]) -> ChosenLabels:
    """The `named` labels, then the well-known ones, and then users' own, fewest values first."""
    values: defaultdict[str, list[str]] = defaultdict(list)
    for node in nodes:
        for key, value in node.metadata.labels.items():
            values[key].append(value)
    others = sorted(key for key in values if key not in named and not is_per_node(key))
    known = [key for key in others if _WELL_KNOWN.fullmatch(key)]
    own = [key for key in others if not _OF_THE_PLATFORM.fullmatch(key)]
    own.sort(key=lambda key: len(set(values[key])))

    keys = [*(key for key in named if key in values), *known]
    kinds = _split([0] * len(nodes), nodes, keys)
    most_kinds = len(set(kinds)) + _MOST_ADDED_GROUPS
    for key in own:
        finer = _split(kinds, nodes, [key])
        if len(set(finer)) <= most_kinds and not _is_nearly_unique(values[key]):
            keys.append(key)
            kinds = finer
    keys = keys[: limits.ITEMS]
    return ChosenLabels(keys, sorted({*known, *own} - set(keys)))


def _split(kinds: Sequence[int], nodes: Sequence[Node], keys: Sequence[str]) -> list[int]:
    """Each node's kind, as a number, once the nodes that differ in these labels are told apart."""
    numbers: dict[tuple[object, ...], int] = {}
    return [
        numbers.setdefault((kind, *map(node.metadata.labels.get, keys)), len(numbers))
        for kind, node in zip(kinds, nodes, strict=True)
    ]


def _is_nearly_unique(values: Sequence[str]) -> bool:
    return len(set(values)) > max(_FEW_VALUES, len(values) / 2)
