"""A target's nodes, sorted into kinds that are alike to a pod: the report's `node_groups`. Pure.

An autoscaler's group may hold several kinds, such as one in each zone. A node that is not open is
in none, so it offers no room, even once its pods are evicted.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from billet import limits
from billet.messages import NodeGroup
from billet_services.agents.kubernetes.node_accounts import NodeAccount
from billet_services.agents.kubernetes.node_groups import Growth
from billet_services.agents.kubernetes.node_labels import (
    INSTANCE_TYPE,
    NODE_POOLS,
    ZONE,
    is_per_node,
)
from billet_services.agents.kubernetes.node_sizes import are_alike
from billet_services.agents.kubernetes.objects import Node
from billet_services.agents.kubernetes.taints import taints_of
from billet_services.agents.snapshot import Amounts, quantities


class _Traits(NamedTuple):
    labels: tuple[tuple[str, str], ...]
    taints: tuple[str, ...]


@dataclass
class _Kind:
    traits: _Traits
    capacity: Amounts
    """The most that any of its nodes has of each resource."""
    nodes: list[NodeAccount] = field(default_factory=list)
    can_add: int = 0


def node_groups_of(
    accounts: Iterable[NodeAccount],
    growth: Iterable[Growth],
    label_keys: Collection[str],
    group_label: str,
) -> list[NodeGroup]:
    by_traits: defaultdict[_Traits, list[_Kind]] = defaultdict(list)
    for account in sorted(accounts, key=lambda account: account.node.metadata.name):
        traits = _traits_of(account.node, label_keys)
        _add_node(by_traits[traits], traits, account)
    shared_keys = [key for key in label_keys if not is_per_node(key)]
    for each in growth:
        for traits, count in _new_nodes(each, shared_keys).items():
            _add_future_nodes(by_traits[traits], traits, each, count)
    kinds = [kind for traits in sorted(by_traits) for kind in by_traits[traits]]
    names = _names([dict(kind.traits.labels) for kind in kinds], group_label)
    return [_node_group(name, kind) for name, kind in zip(names, kinds, strict=True)]


def _traits_of(node: Node, label_keys: Collection[str]) -> _Traits:
    labels = node.metadata.labels
    chosen = sorted((key, labels[key]) for key in label_keys if key in labels)
    return _Traits(tuple(chosen), tuple(sorted(taints_of(node))))


def _add_node(kinds: list[_Kind], traits: _Traits, account: NodeAccount) -> None:
    size = _offered(account.allocatable)
    kind = next((kind for kind in kinds if are_alike(kind.capacity, size)), None)
    if kind is None:
        kinds.append(kind := _Kind(traits, size))
    kind.capacity = {name: max(amount, size[name]) for name, amount in kind.capacity.items()}
    kind.nodes.append(account)


def _new_nodes(growth: Growth, label_keys: Collection[str]) -> dict[_Traits, int]:
    """A group's future nodes, shared evenly, since its maximum holds for all its kinds together."""
    kinds = sorted({_traits_of(node, label_keys) for node in growth.examples})
    each, left = divmod(growth.count, len(kinds))
    return {traits: each + (at < left) for at, traits in enumerate(kinds) if each or at < left}


def _add_future_nodes(kinds: list[_Kind], traits: _Traits, growth: Growth, count: int) -> None:
    size = _offered(growth.node_size)
    # A stated size is kept exactly: it may leave room for DaemonSets.
    alike = (kind for kind in kinds if are_alike(kind.capacity, size))
    kind = next((kind for kind in alike if kind.capacity == size or not growth.is_stated), None)
    if kind is None:
        kinds.append(kind := _Kind(traits, size))
    kind.can_add = min(kind.can_add + count, limits.NODES)


def _offered(size: Amounts) -> Amounts:
    return {name: amount for name, amount in size.items() if amount}


def _names(labels_by_kind: Sequence[Mapping[str, str]], group_label: str) -> list[str]:
    """Each kind's node pool; then, as far as they are needed to tell, `/zone` and `#2`."""
    keys = (group_label, *NODE_POOLS, INSTANCE_TYPE)
    pools = [next(filter(None, map(labels.get, keys)), "nodes") for labels in labels_by_kind]
    kinds_in_pool = Counter(pools)
    used: Counter[str] = Counter()
    names = []
    for pool, labels in zip(pools, labels_by_kind, strict=True):
        name = f"{pool}/{labels[ZONE]}" if kinds_in_pool[pool] > 1 and labels.get(ZONE) else pool
        used[name] += 1
        names.append(name if used[name] == 1 else f"{name}#{used[name]}")
    return names


def _node_group(name: str, kind: _Kind) -> NodeGroup:
    return NodeGroup(
        name=name,
        labels=dict(kind.traits.labels),
        taints=list(kind.traits.taints),
        capacity=quantities(kind.capacity),
        can_add=kind.can_add,
        nodes={each.node.metadata.name: quantities(_taken(each, kind)) for each in kind.nodes},
    )


def _taken(account: NodeAccount, kind: _Kind) -> Amounts:
    """What its pods request, plus what it lacks of its kind's capacity: its free room is exact.

    It may pass the capacity. If it were capped, an eviction would seem to free too much.
    """
    return {
        name: account.bound.get(name, 0) + most - account.allocatable[name]
        for name, most in kind.capacity.items()
    }
