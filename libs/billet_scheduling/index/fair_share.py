"""Fair share: dividing one resource among sibling queues."""

from fractions import Fraction
from itertools import groupby

from billet_scheduling.model.queue import Queue

Share = int | Fraction


def divide(amount: Share, resource: str, demands: list[tuple[Queue, int]]) -> dict[str, Share]:
    """Each queue's share: first its quota, then the rest by priority and weight, up to demand."""
    granted = {queue.name: min(queue.quota.get(resource, 0), demand) for queue, demand in demands}
    shares: dict[str, Share] = dict(granted)
    left = max(0, amount - sum(granted.values()))
    unmet = [(queue, demand - granted[queue.name]) for queue, demand in demands if queue.weight]
    unmet = sorted((pair for pair in unmet if pair[1]), key=lambda pair: -pair[0].priority)
    for _, tier in groupby(unmet, key=lambda pair: pair[0].priority):
        # Those who want the least for their weight are satisfied first, and leave more for others.
        peers = sorted(tier, key=_want_per_weight, reverse=True)
        weights = sum(queue.weight for queue, _ in peers)
        while peers and peers[-1][1] * weights <= left * peers[-1][0].weight:
            queue, wanted = peers.pop()
            shares[queue.name] += wanted
            left, weights = left - wanted, weights - queue.weight
        for queue, _ in peers if left else ():
            shares[queue.name] += Fraction(left * queue.weight, weights)
        if peers:
            break
    return shares


def _want_per_weight(pair: tuple[Queue, int]) -> int:
    # Weights are below 2**64, so this orders as the exact fraction does, and far more quickly.
    return (pair[1] << 128) // pair[0].weight
