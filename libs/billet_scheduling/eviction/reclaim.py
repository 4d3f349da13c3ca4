"""`reclaim`: evict preemptible workloads of queues that hold more than they are entitled to.

Follow the claimant's branch of the queue tree and the victim's up to where they meet. The two
queues just below that point are compared, by the three rules in `_RULES`.

The branches that part from the claimant's nearest the root give first, whatever the priorities of
their workloads. Otherwise a team within its quota would lose its own low-priority work, while
another team kept what it had borrowed.
"""

from functools import partial
from itertools import zip_longest
from typing import ClassVar

import numpy as np
from msgspec import Struct

from billet_scheduling.eviction.policy import EvictionPolicy
from billet_scheduling.index.columns import Mask
from billet_scheduling.index.evictable import EvictableTable
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.index.queues import QueueTree
from billet_scheduling.model.amounts import Amounts, total_of
from billet_scheduling.model.holds import holds
from billet_scheduling.model.reasons import EvictionReason
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.claims import Claim
from billet_scheduling.select.quota import stays_within
from billet_scheduling.select.trial import Trial, Victim
from billet_scheduling.select.wait_reasons import why_over_quota

_RULES = {
    1: "queue {own} stays within its fair share, and queue {other} was above its own",
    2: "queue {own} stays within its quota, and queue {other} was above its own",
    3: "in_quota_reclaim: queue {own} stays within its quota, and outranks queue {other}",
}


def reclaim_policies(index: PoolIndex, claim: Claim) -> list[EvictionPolicy]:
    if why_over_quota(Trial(index), claim):
        return []
    ordinary, in_quota = reclaim_policies_after(index, claim, {})
    return ordinary + in_quota


def reclaim_policies_after(
    index: PoolIndex, claim: Claim, given_up: Amounts
) -> tuple[list[EvictionPolicy], list[EvictionPolicy]]:
    """What a claim may reclaim once its queue has given up this much, from the root down.

    The first list has rules 1 and 2. The second adds rule 3, if `in_quota_reclaim` is on.
    """
    tree, leaf, needs = index.queues, claim.first.request.queue, claim.most_needs
    if tree is None or tree.governed.isdisjoint(needs):
        return [], []
    growth = {resource: amount - given_up.get(resource, 0) for resource, amount in needs.items()}

    def is_within(name: str, bound: Amounts) -> bool:
        return stays_within(tree, tree.allocation[name], growth, bound)

    if not is_within(leaf, tree.share(leaf)):
        return [], []
    path = tree.path(leaf)[::-1]
    within_share = frozenset(name for name in path if is_within(name, tree.share(name)))
    within_quota = frozenset(name for name in path if is_within(name, tree.queues[name].quota))
    forks = [n for n, name in enumerate(path) if len(tree.children[tree.queues[name].parent]) > 1]
    policy = partial(_Reclaim, tree, path, within_share, within_quota)
    in_quota = forks if index.pool.policy.in_quota_reclaim else []
    return [policy(depth) for depth in forks], [policy(forks[-1], depth) for depth in in_quota]


class _Reclaim(Struct, frozen=True):
    moves: ClassVar[bool] = False
    tree: QueueTree
    path: tuple[str, ...]
    """The claimant's queues, from the top down."""
    within_share: frozenset[str]
    """Those of them that stay within their fair share once the claimant is placed."""
    within_quota: frozenset[str]
    depth: int
    """It takes from the branches that have at most this many queues in common with `path`."""
    in_quota_depth: int = -1
    """The same, for rule 3."""

    def candidates(self, table: EvictableTable) -> Mask:
        allowed = np.zeros(len(table.queue_codes) + 1, np.bool_)
        for queue, code in table.queue_codes.items():
            allowed[code] = self._rule(queue, self.tree.governed, {}) is not None
        mask: Mask = table.slots["preemptible"] & allowed[table.slots["queue"]]
        return mask

    def victim(self, trial: Trial, workloads: tuple[Workload, ...]) -> Victim | None:
        held = self.tree.governed.intersection(total_of(holds(w).allocated for w in workloads))
        found = self._rule(workloads[0].request.queue, held, trial.allocation)
        if found is None:
            return None
        number, own, other = found
        rule = _RULES[number].format(own=own, other=other)
        depth = self.path.index(own)
        return Victim(workloads, EvictionReason.RECLAIM, rule, is_in_quota=number == 3, depth=depth)

    def _rule(
        self, queue: str, resources: frozenset[str], change: dict[str, Amounts]
    ) -> tuple[int, str, str] | None:
        """The number of the rule that lets a workload of this queue go, and the queues compared."""
        tree = self.tree
        pairs = zip_longest(self.path, tree.path(queue)[::-1])
        own, other = next((pair for pair in pairs if pair[0] != pair[1]), (None, None))
        if own is None or other is None or not tree.is_rooted(queue):
            return None
        if (depth := self.path.index(own)) > self.depth:
            return None

        def is_above(bound: Amounts) -> bool:
            held, taken = tree.allocation[other], change.get(other, {})
            return any(held.get(r, 0) + taken.get(r, 0) > bound.get(r, 0) for r in resources)

        if own in self.within_share and is_above(tree.share(other)):
            return 1, own, other
        if own not in self.within_quota:
            return None
        if is_above(tree.queues[other].quota):
            return 2, own, other
        if depth <= self.in_quota_depth and tree.queues[own].priority > tree.queues[other].priority:
            return 3, own, other
        return None
