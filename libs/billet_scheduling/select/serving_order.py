"""The order in which waiting workloads are served: between queues, and inside each."""

from collections import defaultdict
from collections.abc import Iterator
from heapq import heapify, heappop, heappush

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.index.queues import QueueTree
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.select.model_choice import options_for
from billet_scheduling.select.quota import ByQueue, stays_within

_Rank = tuple[bool, bool, int, float, str]


def in_order(
    index: PoolIndex, groups: set[ShapeGroup], allocation: ByQueue | None = None
) -> Iterator[ShapeGroup]:
    """Yield the group whose first member is next, again and again.

    Each time, the caller must serve that member or take the group out of `groups`. Serving a
    workload changes its queue's allocation, and the order follows that. A caller that only pretends
    to serve passes its own `allocation`.
    """
    if index.cover:
        # The failover reserve was kept for these, and nobody else may take it first.
        yield from _by_turn(
            [group for group in groups if _is_covered_restart(index, group)], groups
        )
    tree = index.queues
    if tree is None or len(groups) == 1:
        yield from _by_turn(list(groups), groups)
        return
    line = _LineOfQueues(index, tree, groups, tree.allocation if allocation is None else allocation)
    yield from _by_turn(line.outside_leaves, groups)
    yield from line.below(None)


class _LineOfQueues:
    """The groups by their queues. Each level of the tree merges the lines of its children."""

    def __init__(
        self, index: PoolIndex, tree: QueueTree, groups: set[ShapeGroup], held: ByQueue
    ) -> None:
        self._index, self._tree, self._groups, self._held = index, tree, groups, held
        by_queue: defaultdict[str, list[ShapeGroup]] = defaultdict(list)
        for group in groups:
            by_queue[group.request.queue].append(group)
        others = by_queue.keys() - tree.leaves
        self.outside_leaves = [group for name in others for group in by_queue.pop(name)]
        self._in_leaf = by_queue
        self._children: defaultdict[str | None, set[str]] = defaultdict(set)
        for leaf in by_queue:
            for name in tree.path(leaf):
                self._children[tree.queues[name].parent].add(name)

    def below(self, parent: str | None) -> Iterator[ShapeGroup]:
        if parent is not None and parent in self._in_leaf:
            return _by_turn(self._in_leaf[parent], self._groups)
        lines = {child: self.below(child) for child in self._children[parent]}
        return lines.popitem()[1] if len(lines) == 1 else self._merged(lines)

    def _merged(self, lines: dict[str, Iterator[ShapeGroup]]) -> Iterator[ShapeGroup]:
        heap: list[tuple[_Rank, ShapeGroup]] = []
        for name, line in lines.items():
            self._push_next(heap, name, line)
        while heap:
            (*_, name), group = heappop(heap)
            yield group
            self._push_next(heap, name, lines[name])

    def _push_next(
        self, heap: list[tuple[_Rank, ShapeGroup]], name: str, line: Iterator[ShapeGroup]
    ) -> None:
        if group := next(line, None):
            needs = self._index.waiting.needs_to_serve(group)
            options = options_for(self._index, group.request.constraints, needs) or [needs]
            rank = min([_rank(self._tree, name, self._held[name], one) for one in options])
            heappush(heap, (rank, group))


def _is_covered_restart(index: PoolIndex, group: ShapeGroup) -> bool:
    head = index.waiting.head(group) if group.members else None
    return bool(
        head and head.is_restart and head.phase == "waiting" and not head.request.preemptible
    )


def _rank(tree: QueueTree, name: str, held: Amounts, needs: Amounts) -> _Rank:
    """A queue's place among its siblings, given its next workload. The lowest goes first."""
    queue, totals = tree.queues[name], tree.capacity
    return (
        not stays_within(tree, held, needs, tree.share(name)),
        not stays_within(tree, held, needs, queue.quota),
        -queue.priority,
        max([0.0] + [amount / totals[r] for r, amount in held.items() if r in totals]),
        name,
    )


def _by_turn(in_queue: list[ShapeGroup], groups: set[ShapeGroup]) -> Iterator[ShapeGroup]:
    heap = [(group.turn, group.number, group) for group in in_queue if group.members]
    heapify(heap)
    while heap:
        _, number, group = heappop(heap)
        if group in groups and group.members:
            yield group
        if group in groups and group.members:
            heappush(heap, (group.turn, number, group))
