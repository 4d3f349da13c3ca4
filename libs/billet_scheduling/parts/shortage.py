"""Why a workload does not fit a target's parts: in codes, in words, and part by part."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from billet_scheduling.model.amounts import ONE, Amounts, in_words
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.taints import untolerated
from billet_scheduling.model.wording import named, some_of
from billet_scheduling.model.workload import Pods, PodSet
from billet_scheduling.parts import devices, packing
from billet_scheduling.parts.footprint import PartName
from billet_scheduling.parts.node_table import POD_SLOTS, NodeTable, Pod, Room
from billet_scheduling.parts.nodes import Nodes, by_shape
from billet_scheduling.parts.parts import Parts

_MOST_RESOURCES_NAMED = 3


class Misfit(NamedTuple):
    resources: list[str]
    """Those that are split too finely."""
    words: Callable[[], str]


def misfit(parts: Parts, needs: Amounts, pods: Pods, basis: Basis, times: int = 1) -> Misfit | None:
    if short := parts.short_of_devices(needs, times):
        first = short[0]
        return Misfit(short, partial(_devices_in_words, first, needs[first], parts.devices[first]))
    if parts.nodes and parts.short_of_nodes(pods, basis, times):
        return _misfit_on_nodes(parts.nodes, by_shape(pods, times), basis)
    return None


def nearness(nodes: Nodes, pods: Pods, basis: Basis, resource: str) -> tuple[int, int]:
    """For how many of the pods there is room, and then the most that is free on one node."""
    table, left = nodes.table, nodes.layout(basis).left
    sets = [(table.pod(shape), count) for shape, count in by_shape(pods).items()]
    room = sum(packing.copies(left, pod, count) for pod, count in sets)
    if resource not in table.resources:
        return room, 0
    return room, _most_free(table, left, sets[0][0], resource)


def _most_free(table: NodeTable, left: Room, pod: Pod, resource: str) -> int:
    free = left[table.resources.index(resource)]
    return int(free[pod.allowed[: len(free)]].max(initial=0))


def gaps(parts: Parts, needs: Amounts, pods: Pods, basis: Basis) -> list[dict[PartName, Amounts]]:
    """For each device resource or shape of pod: what each part lacks to take one more."""
    found: list[dict[PartName, Amounts]] = []
    for resource in sorted(parts.devices.keys() & needs.keys()):
        share, free = devices.share_of_each(needs[resource]), parts.devices[resource]
        lacks = {name: share - (left % share if left > 0 else left) for name, left in free.items()}
        found.append({(resource, name): {resource: lack} for name, lack in lacks.items()})
    if nodes := parts.nodes:
        found += [_gaps_on_nodes(nodes, shape, basis) for shape in by_shape(pods)]
    return found


def _gaps_on_nodes(nodes: Nodes, shape: PodSet, basis: Basis) -> dict[PartName, Amounts]:
    table, pod = nodes.table, nodes.table.pod(shape)
    columns = packing.with_room(table.capacity[:, : len(table.names)], pod)
    free = nodes.layout(basis).free[pod.rows].take(columns, 1)
    lacks = ((free // pod.needs).min(0) + 1) * pod.needs - free
    resources = [table.resources[row] for row in pod.rows]
    return {
        ("", table.names[column]): {r: n for r, n in zip(resources, lack, strict=True) if n > 0}
        for column, lack in zip(columns.tolist(), lacks.T.tolist(), strict=True)
    }


def _devices_in_words(resource: str, need: int, free: Amounts) -> str:
    wanted, most = f"{need / ONE:g} {named(resource)}", devices.most_for_one(free)
    if not devices.is_divisible(need):
        return f"needs {wanted}, but more than 1 takes whole devices, so it must be a whole number"
    if need <= ONE:
        return f"needs {wanted} on one device; the most free on a device is {most / ONE:g}"
    return f"needs {wanted} as whole devices; the number that are wholly free is {most // ONE}"


def _misfit_on_nodes(nodes: Nodes, counts: packing.Counts, basis: Basis) -> Misfit:
    table, left = nodes.table, nodes.layout(basis).left

    def share_with_room(shape: PodSet) -> float:
        return packing.copies(left, table.pod(shape), counts[shape]) / counts[shape]

    shape = min(counts, key=share_with_room) if len(counts) > 1 else next(iter(counts))
    pod, count = table.pod(shape), counts[shape]
    resources = [table.resources[row] for row in pod.rows.tolist()]
    usable = left[pod.rows].compress(pod.allowed[: left.shape[1]], 1)
    alone = np.minimum(usable // pod.needs, count).sum(1).tolist()
    short = [resource for resource, copies in zip(resources, alone, strict=True) if copies < count]
    # If there is enough of each resource alone, name them all: they are free on different nodes.
    short = [resource for resource in short or resources if resource != POD_SLOTS] or [POD_SLOTS]

    def words() -> str:
        lack = _lack_in_words(table, left, shape, count, short)
        unbound = (nodes.promised + nodes.nominated).total()
        after = f" (room is kept for {unbound} unbound pod{'s' * (unbound > 1)})" if unbound else ""
        return lack + after + _taints_in_words(table, shape)

    return Misfit(short, words)


def _lack_in_words(
    table: NodeTable, left: Room, shape: PodSet, count: int, short: list[str]
) -> str:
    pod = table.pod(shape)
    needs = dict(zip(table.resources, pod.size, strict=True))
    each = {r: f"{in_words(needs[r], round_up=True)} {named(r)}" for r in short}
    wanted = " and ".join(list(each.values())[:_MOST_RESOURCES_NAMED])
    if (room := packing.copies(left, pod, count)) == count:
        return "each set of its pods has room, but no way was found to give all of them nodes"
    if room:
        return f"needs {wanted} for each of {count} pods; the nodes have room for only {room}"
    for resource, need in each.items():
        if (most := _most_free(table, left, pod, resource)) < needs[resource]:
            return f"needs {need} on one node; the most free on a node is {in_words(most)}"
    return f"needs {wanted} on one node; no node has all of that free"


def _taints_in_words(table: NodeTable, shape: PodSet) -> str:
    """If only tainted nodes are large enough for a pod, a toleration was likely forgotten."""
    if len(packing.with_room(table.capacity, table.pod(shape))):
        return ""
    every_taint = frozenset[str]().union(*(group.taints for group in table.groups))
    nodes = packing.with_room(table.capacity, table.pod(replace(shape, tolerations=every_taint)))
    if not len(nodes):
        return ""
    taints = untolerated(table.groups[table.group_of[nodes[0]]].taints, shape.tolerations)
    return f" (it does not tolerate {some_of(sorted(taints))}, which larger nodes have)"
