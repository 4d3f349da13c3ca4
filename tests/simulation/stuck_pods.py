"""What unbound pods keep from newcomers, when they cannot all be laid out.

Which nodes they keep depends on a layout that no event shows, so each layout is tried.
"""

from collections import Counter
from functools import lru_cache
from operator import add

from tests.simulation.layouts import has_layout, holds, less, taking


@lru_cache(maxsize=10_000)
def rooms_left(empty, free, soon, unbound):
    """Each way that it may be: the room for newcomers, and the pods that they must share it with.

    `soon` is what the nodes will have free once what is being released has gone.
    """
    laid, stuck = _laid_and_stuck(free, unbound)
    is_crowded, found = not has_layout(free, laid), {}
    for left, left_over in _layouts(free, laid):
        if bool(left_over) != is_crowded:
            continue
        coming = _plus(left, _minus(soon, free))
        with_nodes = tuple((Counter(laid) - Counter(left_over)).elements())
        for after in _after_stuck_pods(empty, coming, stuck + left_over):
            rest = _minus(_minus(left, _minus(coming, after)), _contested(free, left, left_over))
            found[_minus(free, _minus(left, rest)), with_nodes] = None
    return list(found)


def _contested(free, left, left_over):
    """On each node that a left-over pod could have had, all that is left of what it lacks."""

    def on_one(at):
        rivals = [pod for pod in left_over if at in pod.nodes and holds(free[at], pod.needs)]
        return tuple(n * any(n < pod.needs[r] for pod in rivals) for r, n in enumerate(left[at]))

    return tuple(map(on_one, range(len(left))))


def _laid_and_stuck(free, unbound):
    """A nominee's pods are stuck, as are those for which a set has no room even by itself."""
    laid, stuck = (), ()
    for pod, count in Counter(unbound).items():
        most = 0 if pod.is_nominee else count
        fitting = max(n for n in range(most + 1) if has_layout(free, [pod] * n))
        laid, stuck = laid + (pod,) * fitting, stuck + (pod,) * (count - fitting)
    return laid, stuck


def _plus(nodes, more):
    return tuple(tuple(map(add, *pair)) for pair in zip(nodes, more, strict=True))


def _minus(nodes, taken):
    """Never below 0."""
    return tuple(tuple(max(0, n) for n in less(*pair)) for pair in zip(nodes, taken, strict=True))


@lru_cache(maxsize=1000)
def _layouts(nodes, pods):
    """Each way to lay out pods until no more fit: the room left, and the pods left over."""
    ways = {(nodes, ()): None}
    for pod in pods:
        further = {}
        for left, left_over in ways:
            roomy = [at for at in pod.nodes if holds(left[at], pod.needs)]
            further |= {(taking(left, at, pod.needs), left_over): None for at in roomy}
            further[left, (*left_over, pod)] = None
        ways = further
    return [
        (left, left_over)
        for left, left_over in ways
        if not any(holds(left[at], pod.needs) for pod in left_over for at in pod.nodes)
    ]


def _after_stuck_pods(empty, coming, stuck):
    for left, left_over in _layouts(coming, stuck):
        yield from _on_nearest_nodes(empty, left, left_over, frozenset())


def _on_nearest_nodes(empty, nodes, pods, taken):
    """A node is nearest unless another lacks less of one resource, and more of none."""
    if not pods:
        yield nodes
    for pod in dict.fromkeys(pods):
        others = list(pods)
        others.remove(pod)
        lacking = {
            at: tuple(max(0, -left) for left in less(nodes[at], pod.needs))
            for at in pod.nodes
            if at not in taken and holds(empty[at], pod.needs)
        }
        for at, own in lacking.items():
            if not any(other != own and holds(own, other) for other in lacking.values()):
                after = taking(nodes, at, pod.needs)
                yield from _on_nearest_nodes(empty, after, others, taken | {at})
        if not lacking:
            yield from _on_nearest_nodes(empty, nodes, others, taken)
