"""Finding a node for each of some pods.

For pods that are alike, it is exact: count how many each node has room for. Packing pods that
differ is a hard problem, so that search is bounded: a greedy pass with the sets that have the least
room to spare first, another with the largest pods first, and for a few pods some backtracking.

The arrays of free room that come in are never negative. One that has fewer columns than the table
leaves out the nodes that could be added.
"""

from collections.abc import Iterator, Mapping
from operator import ge, sub

import numpy as np
from numpy.typing import NDArray

from billet_scheduling.model.workload import PodSet
from billet_scheduling.parts.node_table import SLOTS, NodeTable, Pod, Room

Counts = Mapping[PodSet, int]
"""How many pods there are of each shape. A shape is a set whose own count is 1."""
Columns = NDArray[np.intp]
"""Some nodes, by their places in the table."""

_MOST_PODS_BACKTRACKED = 24
_MOST_NODES_BACKTRACKED = 64
_BACKTRACKING_STEPS = 600
_SLACK = 1 + 1e-9
_AFTER_ANY_OTHER = 1000
"""Adding it puts a node last, since a score is at most the number of resources."""


def with_room(free: Room, pod: Pod) -> Columns:
    """The nodes that have room for one such pod."""
    fits = pod.allowed[: free.shape[1]].copy()
    for row, need in zip(pod.rows.tolist(), pod.needs[:, 0].tolist(), strict=True):
        fits &= free[row] >= need
    return fits.nonzero()[0]


def copies(free: Room, pod: Pod, most: int) -> int:
    """How many such pods the nodes have room for, up to `most`."""
    nodes = with_room(free, pod)
    if not 0 < len(nodes) < most:
        return min(len(nodes), most)
    return min(most, int(_on_each(free, pod, nodes, most).sum()))


def pack(table: NodeTable, free: Room, counts: Counts) -> Room | None:
    """The room that is left once every pod has a node. None if no way was found."""
    if len(counts) < 2:
        left, unplaced = greedily(table, free, counts)
        return None if unplaced else left
    if (spare := _room_to_spare(table, free, counts)) is None:
        return None
    by_size = largest_first(table, counts)
    by_spare = {shape: counts[shape] for shape in sorted(by_size, key=spare.__getitem__)}
    for order in (by_spare, by_size):
        left, unplaced = greedily(table, free, order)
        if not unplaced:
            return left
    is_small = sum(counts.values()) <= _MOST_PODS_BACKTRACKED
    return _by_backtracking(table, free, by_spare) if is_small else None


def _room_to_spare(table: NodeTable, free: Room, counts: Counts) -> Counts | None:
    """For how many more of each shape there is room. None if sums show that there is no way."""
    spare, total = {}, sum(counts.values())
    usable, needed = np.zeros(free.shape), np.zeros(len(free))
    for shape, count in counts.items():
        pod = table.pod(shape)
        nodes = with_room(free, pod)[: 2 * total]
        each = _on_each(free, pod, nodes, 2 * total)
        spare[shape] = min(int(each.sum()), 2 * total) - count
        if len(nodes) < 2 * total:  # Otherwise the other pods cannot use up its room.
            usable[pod.rows[:, None], nodes] += pod.needs * np.minimum(each, count)
            needed[pod.rows] += pod.needs[:, 0] * float(count)
    is_short = needed.any() and (np.minimum(usable, free).sum(1) * _SLACK < needed).any()
    return None if is_short or min(spare.values()) < 0 else spare


def largest_first(table: NodeTable, counts: Counts) -> Counts:
    """The order depends only on the shapes, and not on the order in which they came."""

    def rank(shape: PodSet) -> tuple[object, ...]:
        pod = table.pod(shape)
        size = float(table.weights[pod.rows].dot(pod.needs[:, 0]))
        return -size, shape.needs, shape.selector, sorted(shape.tolerations)

    return {shape: counts[shape] for shape in sorted(counts, key=rank)}


def greedily(table: NodeTable, free: Room, counts: Counts) -> tuple[Room, Counts]:
    """The room that is left, and the pods that got no node. Each takes the fullest that it fits."""
    left, unplaced = free.copy(), {}
    for shape, count in counts.items():
        pod = table.pod(shape)
        nodes = _fullest(table, left, with_room(left, pod), count)
        room = _on_each(left, pod, nodes, count)
        taken = _in_turn(room, count)
        if free.shape[1] > len(table.names):
            # Of the nodes to add, fill the largest first, so that a smaller one may not be needed.
            is_empty = left[SLOTS, nodes] == table.capacity[SLOTS, nodes]
            new = np.flatnonzero((nodes >= len(table.names)) & is_empty & (taken > 0))
            new = new[(-room[new]).argsort(kind="stable")]
            taken[new] = _in_turn(room[new], int(taken[new].sum()))
        left[pod.rows[:, None], nodes] -= pod.needs * taken
        if missing := count - int(taken.sum()):
            unplaced[shape] = missing
    return left, unplaced


def _in_turn(room: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """How many of `count` pods each node takes, if each is filled before the next."""
    taken: NDArray[np.int64] = np.minimum(np.maximum(count - room.cumsum() + room, 0), room)
    return taken


def _on_each(free: Room, pod: Pod, nodes: Columns, most: int) -> NDArray[np.int64]:
    each: NDArray[np.int64] = (free.take(nodes, 1)[pod.rows] // pod.needs).min(0, initial=most)
    return each


def _fullest(table: NodeTable, free: Room, nodes: Columns, count: int) -> Columns:
    """Up to `count` of these nodes. Those that exist come first, then those already being added."""
    scores = table.weights.dot(free)
    if free.shape[1] > len(table.names):
        new = slice(len(table.names), None)
        scores[new] += _AFTER_ANY_OTHER * (1 + (free[SLOTS, new] == table.capacity[SLOTS, new]))
    scores = scores[nodes]
    if len(nodes) > count:
        is_among = scores <= np.partition(scores, count - 1)[count - 1]
        nodes, scores = nodes[is_among], scores[is_among]
    fullest: Columns = nodes[scores.argsort(kind="stable")[:count]]
    return fullest


def _by_backtracking(table: NodeTable, free: Room, counts: Counts) -> Room | None:
    shapes, total = list(map(table.pod, counts)), sum(counts.values())
    # A shape never needs more nodes than there are pods, so the first few will do.
    useful = (with_room(free, pod)[:total].tolist() for pod in shapes)
    nodes = sorted(set[int]().union(*useful))[:_MOST_NODES_BACKTRACKED]
    rooms = [tuple(room) for room in free.take(nodes, 1).T.tolist()]
    groups, pods = table.group_of[nodes].tolist(), []
    for pod, count in zip(shapes, counts.values(), strict=True):
        allowed = (at for at, group in enumerate(groups) if group in pod.groups)
        pods += [(pod.size, [at for at in allowed if all(map(ge, rooms[at], pod.size))])] * count
    if not _assign(pods, rooms, groups, iter(range(_BACKTRACKING_STEPS))):
        return None
    left = free.copy()
    left[:, nodes] = np.array(rooms).T
    return left


def _assign(
    pods: list[tuple[tuple[int, ...], list[int]]],
    rooms: list[tuple[int, ...]],
    groups: list[int],
    steps: Iterator[int],
    first_node: int = 0,
) -> bool:
    """Take each pod's needs off one of its nodes. If that fails, `rooms` is left as it was."""
    if not pods:
        return True
    (needs, allowed), rest = pods[0], pods[1:]
    tried = set()
    for node in allowed:
        before = rooms[node]
        if node < first_node or (groups[node], before) in tried:
            continue
        tried.add((groups[node], before))
        after = tuple(map(sub, before, needs))
        if min(after) < 0:
            continue
        if next(steps, None) is None:
            break
        rooms[node] = after
        # Pods that are alike go to their nodes in rising order, so that no layout is tried twice.
        if _assign(rest, rooms, groups, steps, node if rest and rest[0] is pods[0] else 0):
            return True
        rooms[node] = before
    return False
