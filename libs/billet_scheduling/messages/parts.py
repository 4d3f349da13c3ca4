"""Checks of the fields about devices, nodes and pods."""

from collections import Counter
from collections.abc import Iterable, Mapping

from billet import limits, messages
from billet.errors import invalid, quoted, too_large
from billet.quantities import Quantity, parse_quantity
from billet_scheduling.messages import fields
from billet_scheduling.model.amounts import ONE, Amounts, add_to, needs_of
from billet_scheduling.model.target import NodeGroup
from billet_scheduling.model.workload import Pods, PodSet


def pod_sets(stated: list[messages.PodSet]) -> Pods:
    _at_most("pods", len(stated), limits.POD_SETS, "sets")
    sets = tuple(_pod_set(f"pods[{at}]", one) for at, one in enumerate(stated))
    _at_most("pods", sum(one.count for one in sets), limits.PODS, "pods in all")
    return sets


def _pod_set(field: str, stated: messages.PodSet) -> PodSet:
    if stated.count < 1:
        raise invalid(f"{field}.count: use 1 or more, or leave the set out")
    _at_most(f"{field}.count", stated.count, limits.PODS, "pods")
    for label, values in stated.selector.items():
        if values == []:
            raise invalid(f"{field}.selector: no value is given for {quoted(label)}; give one")
    return PodSet(
        count=stated.count,
        needs=tuple(needs_of(fields.size(f"{field}.resources", stated.resources)).items()),
        selector=fields.match(f"{field}.selector", stated.selector),
        tolerations=frozenset(fields.names(f"{field}.tolerations", stated.tolerations)),
    )


def size_with_pods(resources: Amounts, sets: Pods, stated: list[messages.PodSet]) -> Amounts:
    """A resource that a pod states as 0 is named in it, and so gets no default."""
    size = {resource: 0 for one in stated for resource in one.resources} | resources
    for one in sets:
        for resource, amount in one.needs:
            size[resource] += amount * one.count
            if size[resource] > limits.QUANTITY * ONE:
                raise too_large(f"pods: their {resource} comes to more than 1Pi; ask for less")
    return size


def device_shares(stated: Mapping[str, Mapping[str, Quantity]]) -> dict[str, Amounts]:
    found = {}
    for resource in fields.names("devices", stated):
        field, shares = f"devices.{resource}", stated[resource]
        _at_most(field, len(shares), limits.DEVICES, "devices")
        if shares:
            names = sorted((fields.name(field, name) for name in shares), key=_lowest_first)
            found[resource] = {name: _share(f"{field}.{name}", shares[name]) for name in names}
    return found


def _share(field: str, stated: Quantity) -> int:
    if (share := fields.read(field, parse_quantity, stated)) > ONE:
        raise invalid(f"{field}: {stated} is more than a whole device; give a share from 0 to 1")
    return share


def _lowest_first(name: str) -> tuple[int, str]:
    """Device 2 comes before device 10, as does `gpu2` before `gpu10`."""
    return len(name), name


def device_names(field: str, stated: messages.DeviceNames) -> dict[str, tuple[str, ...]]:
    found = {}
    for resource in fields.names(field, stated):
        inner, names = f"{field}.{resource}", stated[resource]
        _at_most(inner, len(names), limits.DEVICES, "devices")
        _each_once(inner, "device", (fields.name(inner, name) for name in names))
        if names:
            found[resource] = tuple(sorted(names, key=_lowest_first))
    return found


def node_groups(stated: list[messages.NodeGroup]) -> tuple[NodeGroup, ...]:
    if not stated:
        return ()
    _at_most("node_groups", len(stated), limits.NODE_GROUPS, "groups")
    _at_most("node_groups", sum(len(group.nodes) for group in stated), limits.NODES, "nodes")
    groups = [_node_group(f"node_groups[{at}]", group) for at, group in enumerate(stated)]
    _each_once("node_groups", "group", (group.name for group in groups))
    _each_once("node_groups", "node", (name for group in groups for name in group.nodes))
    return tuple(sorted(groups, key=lambda group: group.name))


def _node_group(field: str, stated: messages.NodeGroup) -> NodeGroup:
    if stated.can_add < 0:
        raise invalid(f"{field}.can_add: use 0 or more")
    _at_most(f"{field}.can_add", stated.can_add, limits.NODES, "nodes")
    return NodeGroup(
        name=fields.name(f"{field}.name", stated.name),
        labels=fields.labels(f"{field}.labels", stated.labels),
        taints=frozenset(fields.names(f"{field}.taints", stated.taints)),
        capacity=fields.supply(f"{field}.capacity", stated.capacity),
        can_add=stated.can_add,
        nodes=by_node(f"{field}.nodes", stated.nodes),
    )


def by_node(field: str, stated: Mapping[str, messages.Resources | None]) -> dict[str, Amounts]:
    return {
        fields.name(field, name): fields.demand(f"{field}.{name}", stated[name] or {})
        for name in sorted(stated)
    }


def ceiling_with_added_nodes(capacity: Amounts, groups: Iterable[NodeGroup]) -> Amounts:
    """What `can_add` says of the ceiling, for a report that does not state one."""
    added: Amounts = {}
    for group in groups:
        add_to(added, group.capacity, group.can_add)
    if "pods" not in capacity:  # The slots for pods are counted only on the nodes.
        added.pop("pods", None)
    return {resource: capacity.get(resource, 0) + amount for resource, amount in added.items()}


def model_labels(stated: dict[str, str]) -> dict[str, str]:
    for resource in fields.names("models", stated):
        fields.name(f"models.{resource}", stated[resource])
        if base := next((other for other in stated if resource.startswith(f"{other}:")), None):
            raise invalid(f"models: {quoted(resource)} is a model of {quoted(base)}; leave it out")
    return dict(sorted(stated.items()))


def _at_most(field: str, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise too_large(f"{field}: it has {count:,} {what}; use up to {limit:,}")


def _each_once(field: str, what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise invalid(f"{field}: the {what} {quoted(name)} is named twice; name each once")
