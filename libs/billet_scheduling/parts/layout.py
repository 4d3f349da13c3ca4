"""Laying out a target's unbound pods, to see what they leave for a newcomer.

Billet binds no pod, so a layout only shows that there is a way. To make room for a newcomer, the
pods in it may be laid out anew.

Some pods may be *stuck*, with no room: others took their nodes, or a nominee's victims have yet to
leave. If that ruled the target out, one pending pod would close a whole cluster. So each stuck pod
keeps only the node that is nearest to having room for it, as a nominated pod does in Kubernetes.
"""

from collections import Counter

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from billet_scheduling.model.workload import PodSet
from billet_scheduling.parts import packing
from billet_scheduling.parts.node_table import NodeTable, Pod, Room
from billet_scheduling.parts.packing import Columns, Counts

_MOST_SHAPES_MOVED = 6
"""If more shapes than this compete with a newcomer, it must fit the room that they leave.

The cluster's scheduler takes one pod at a time, so it is unlikely to find a better layout itself.
"""


class Layout(Struct, frozen=True, eq=False):
    free: Room
    """What is free, less what the stuck pods keep."""
    laid: Counter[PodSet]
    left: Room
    """What the pods in `laid` leave of `free`."""
    stuck: int = 0
    has_gaps: bool = False
    """Some pods have gone since it was made, and `left` does not have their room back."""


def lay_out(
    table: NodeTable,
    free: Room,
    promised: Counter[PodSet],
    nominated: Counter[PodSet],
    releasing: Room,
) -> Layout:
    everyone = promised + nominated
    if (left := packing.pack(table, free, everyone) if everyone else free) is not None:
        return Layout(free, everyone, left)
    # Not all fit. Leave out the nominees, and the pods that would not fit even with no other shape.
    alone = +Counter({s: packing.copies(free, table.pod(s), n) for s, n in promised.items()})
    laid, left, left_over = alone, packing.pack(table, free, alone), Counter[PodSet]()
    if left is None:
        left, unplaced = packing.greedily(table, free, packing.largest_first(table, alone))
        left_over.update(unplaced)
        laid = alone - left_over
    stuck = everyone - laid
    rest = np.maximum(left - _kept_by_stuck_pods(table, left + releasing, stuck), 0)
    for pod in map(table.pod, left_over):
        # The search may have missed a way to fit this pod. So on each node that it could have had,
        # the resources that are now too low for it are closed to newcomers.
        cells = pod.rows[:, None], packing.with_room(free, pod)
        rest[cells] *= left[cells] >= pod.needs
    return Layout(free - (left - rest), laid, rest, stuck.total())


def extended(table: NodeTable, layout: Layout, pods: Counter[PodSet]) -> Layout | None:
    """The layout with these pods too, if a way is found."""
    left = packing.pack(table, layout.left, pods)
    left = _with_rivals_moved(table, layout, pods) if left is None else left
    if left is None:
        return None
    laid = layout.laid.copy()
    laid.update(pods)
    return replace(layout, laid=laid, left=left)


def has_room(table: NodeTable, layout: Layout, pods: Counter[PodSet]) -> bool:
    """Whether `extended` finds a way. That is usually quicker to tell than the way itself."""
    each_fits = all(packing.copies(layout.left, table.pod(s), n) == n for s, n in pods.items())
    if each_fits and (len(pods) == 1 or packing.pack(table, layout.left, pods) is not None):
        return True
    return _with_rivals_moved(table, layout, pods) is not None


def _with_rivals_moved(table: NodeTable, layout: Layout, pods: Counter[PodSet]) -> Room | None:
    """What is left if these pods and those that compete with them are all laid out anew."""
    rivals, groups = _rivals_of(table, layout.laid, pods)
    if not 0 < len(rivals) <= _MOST_SHAPES_MOVED:
        return None
    everyone = rivals + pods
    if not all(_has_places_for(table, layout.free, shape, everyone) for shape in pods):
        return None
    if (left := packing.pack(table, layout.free, everyone)) is None:
        return None
    is_moved = np.isin(table.group_of[: left.shape[1]], list(groups))
    return np.where(is_moved, left, layout.left)


def _rivals_of(table: NodeTable, laid: Counts, pods: Counts) -> tuple[Counter[PodSet], set[int]]:
    """Those that share a node group with these pods or with a rival, and all their groups."""
    rivals, groups = Counter[PodSet](), set[int]().union(*(table.pod(s).groups for s in pods))
    while len(rivals) <= _MOST_SHAPES_MOVED:
        others = (shape for shape in laid if shape not in rivals)
        if not (rival := next((s for s in others if groups & table.pod(s).groups), None)):
            break
        rivals[rival] = laid[rival]
        groups |= table.pod(rival).groups
    return rivals, groups


def _has_places_for(table: NodeTable, free: Room, shape: PodSet, everyone: Counts) -> bool:
    """A quick test. Each pod that is at least as hard to fit takes a place of this shape."""
    pod = table.pod(shape)
    count = sum(n for other, n in everyone.items() if table.pod(other).is_as_hard_as(pod))
    return packing.copies(free, pod, count) == count


def _kept_by_stuck_pods(table: NodeTable, coming: Room, stuck: Counts) -> Room:
    """What they would take of the room that is coming, or else of the nodes nearest to fitting."""
    left, unplaced = packing.greedily(table, coming, packing.largest_first(table, stuck))
    is_kept = np.zeros(coming.shape[1], np.bool_)
    for shape, count in unplaced.items():
        pod = table.pod(shape)
        nodes = packing.with_room(table.capacity[:, : coming.shape[1]], pod)
        nodes = _nearest(left, pod, nodes[~is_kept[nodes]], count)
        left[pod.rows[:, None], nodes] -= pod.needs
        is_kept[nodes] = True
    return coming - left


def _nearest(free: Room, pod: Pod, nodes: Columns, count: int) -> Columns:
    lacking = np.maximum(pod.needs - free[pod.rows].take(nodes, 1), 0) / pod.needs
    nearest: Columns = nodes[lacking.sum(0).argsort(kind="stable")[:count]]
    return nearest
