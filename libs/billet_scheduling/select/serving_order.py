"""The order in which waiting workloads are served: between queues, and inside each."""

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
    held = tree.allocation if allocation is None else allocation
    by_queue: dict[str | None, list[ShapeGroup]] = {}
    for group in groups:
        name = group.request.queue
        by_queue.setdefault(name if name in tree.leaves else None, []).append(group)
    yield from _by_turn(by_queue.pop(None, []), groups)
    below: dict[str | None, set[str]] = {}
    for leaf in filter(None, by_queue):
        for name in tree.path(leaf):
            below.setdefault(tree.queues[name].parent, set()).add(name)

    def subtree(parent: str | None) -> Iterator[ShapeGroup]:
        if parent in by_queue:
            return _by_turn(by_queue[parent], groups)
        branches = {child: subtree(child) for child in below.get(parent, ())}
        return branches.popitem()[1] if len(branches) == 1 else by_rank(branches)

    def by_rank(branches: dict[str, Iterator[ShapeGroup]]) -> Iterator[ShapeGroup]:
        heap: list[tuple[_Rank, ShapeGroup]] = []

        def advance(name: str) -> None:
            if group := next(branches[name], None):
                needs = index.waiting.needs_to_serve(group)
                options = options_for(index, group.request.constraints, needs) or [needs]
                ranks = [_rank(tree, name, held[name], one) for one in options]
                heappush(heap, (min(ranks), group))

        for name in branches:
            advance(name)
        while heap:
            (*_, name), group = heappop(heap)
            yield group
            advance(name)

    yield from subtree(None)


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
