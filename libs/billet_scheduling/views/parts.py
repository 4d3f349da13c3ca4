"""How a target's free room is split over its devices or nodes."""

from collections.abc import Collection
from typing import Any

import numpy as np

from billet import queries
from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.target import Target
from billet_scheduling.model.workload import Pods
from billet_scheduling.parts.nodes import Nodes, by_shape
from billet_scheduling.parts.occupancy import Occupancy, node_table_of
from billet_scheduling.parts.parts import Parts
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.numbers import figures, number

_MOST_AMOUNTS = 9
"""Enough for a node with 8 GPUs to have any number of them free."""


def parts_shown(pool: Pool, target: Target) -> dict[str, Any]:
    """The fields of `queries.TargetView` that are about parts."""
    if not target.report.has_parts:
        return {}
    parts = Occupancy(pool, target, node_table_of(pool, target)).parts
    shown: dict[str, Any] = {
        "split": _on_devices(parts, parts.devices),
        "devices": {
            r: {name: number(left) for name, left in free.items()}
            for r, free in parts.devices.items()
        },
    }
    if nodes := parts.nodes:
        table = nodes.table
        shown["split"] += _on_nodes(
            nodes, pool.state.resources, np.ones(len(table.group_of), np.bool_)
        )
        shown["node_groups"] = [_group_shown(nodes, at) for at in range(len(table.groups))]
        shown["unbound_pods"] = (nodes.promised + nodes.nominated).total()
        shown["stuck_pods"] = nodes.layout(Basis.CURRENT).stuck
    return shown


def split_for(parts: Parts | None, needs: Amounts, pods: Pods) -> list[queries.Split]:
    """Of what a workload needs, on the parts that it may use."""
    if parts is None:
        return []
    if not (parts.nodes and pods):
        return _on_devices(parts, needs)
    usable = np.logical_or.reduce(
        [parts.nodes.table.pod(shape).allowed for shape in by_shape(pods)]
    )
    resources = {resource for one in pods for resource, _ in one.needs}
    return _on_devices(parts, needs) + _on_nodes(parts.nodes, resources, usable)


def _group_shown(nodes: Nodes, at: int) -> queries.NodeGroupView:
    group = nodes.table.groups[at]
    return queries.NodeGroupView(
        name=group.name,
        labels=group.labels,
        taints=sorted(group.taints),
        capacity=figures(group.capacity),
        nodes=len(group.nodes),
        can_add=group.can_add,
        split=_on_nodes(nodes, group.capacity, nodes.table.group_of == at),
    )


def _on_devices(parts: Parts, resources: Collection[str]) -> list[queries.Split]:
    return [
        _split(resource, "device", np.maximum(list(free.values()), 0))
        for resource, free in parts.devices.items()
        if resource in resources
    ]


def _on_nodes(nodes: Nodes, resources: Collection[str], among: Mask) -> list[queries.Split]:
    """A node that has none of a resource at all is left out of that resource's split."""
    table, left = nodes.table, nodes.layout(Basis.CURRENT).left
    found = []
    for resource in sorted(set(table.resources).intersection(resources)):
        has_some = np.array([bool(group.capacity.get(resource)) for group in table.groups])
        columns = np.flatnonzero((among & has_some[table.group_of])[: len(table.names)])
        if len(columns):
            found.append(_split(resource, "node", left[table.resources.index(resource), columns]))
    return found


def _split(resource: str, kind: str, free: Ints) -> queries.Split:
    amounts, counts = np.unique(free, return_counts=True)
    is_exact = len(amounts) <= _MOST_AMOUNTS
    if not is_exact:
        # The most keeps a range to itself, since it says what the largest pod may be.
        ranges = np.floor(amounts / amounts[-1] * (_MOST_AMOUNTS - 1))
        firsts = np.unique(ranges, return_index=True)[1]
        amounts, counts = amounts[firsts], np.add.reduceat(counts, firsts)
    pairs = zip(amounts[::-1].tolist(), counts[::-1].tolist(), strict=True)
    parts = [queries.PartCount(free=number(amount), count=count) for amount, count in pairs]
    return queries.Split(resource=resource, kind=kind, parts=parts, exact=is_exact)
