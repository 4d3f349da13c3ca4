"""`reclaim`: evict preemptible workloads of queues that hold more than they are entitled to.

Follow the claimant's branch of the queue tree and the victim's up to where they meet. The two
queues just below that point are compared, by the three rules in `_RULES`.

Victims are taken first from the queues that are furthest from the claimant's in the tree, whatever
the priorities of their workloads. Otherwise a team within its quota would lose its own low-priority
work, while another team kept what it had borrowed.
"""

from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import Struct

from billet_scheduling.eviction.giving_up import Bound
from billet_scheduling.eviction.policy import EvictionPolicy
from billet_scheduling.index.columns import Mask
from billet_scheduling.index.evictable import EvictableTable
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.index.queues import QueueTree
from billet_scheduling.model.amounts import Amounts, add_to, total_of
from billet_scheduling.model.holds import holds
from billet_scheduling.model.reasons import EvictionReason
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.claims import Claim
from billet_scheduling.select.quota import excess_over
from billet_scheduling.select.trial import Trial, Victim
from billet_scheduling.select.wait_reasons import why_over_quota

_RULES = {
    1: "queue {own} stays within its fair share, and queue {other} was above its own",
    2: "queue {own} stays within its quota, and queue {other} was above its own",
    3: "in_quota_reclaim: queue {own} stays within its quota, and outranks queue {other}",
}


def reclaim_policies(index: PoolIndex, claim: Claim, bounds: list[Bound]) -> list[EvictionPolicy]:
    if why_over_quota(Trial(index), claim):
        return []
    ordinary, in_quota = reclaim_policies_within(index, claim, bounds)
    return ordinary + in_quota


def reclaim_policies_within(
    index: PoolIndex, claim: Claim, bounds: list[Bound]
) -> tuple[list[EvictionPolicy], list[EvictionPolicy]]:
    """What a claim may reclaim once its queues are within these bounds, from the root down.

    The first list has rules 1 and 2. The second adds rule 3, if `in_quota_reclaim` is on.
    """
    tree, needs = index.queues, claim.most_needs
    if tree is None or tree.governed.isdisjoint(needs):
        return [], []
    path = tree.path(claim.first.request.queue)[::-1]
    given_up: Amounts = {}
    within_share, within_quota = set[str](), set[str]()
    for name in reversed(path):
        for bound in (bound for bound in bounds if bound.queue == name):
            add_to(given_up, excess_over(tree, name, needs, bound.amounts, given_up))
        if not excess_over(tree, name, needs, tree.share(name), given_up):
            within_share.add(name)
        if not excess_over(tree, name, needs, tree.queues[name].quota, given_up):
            within_quota.add(name)
    splits = [depth for depth, name in enumerate(path) if tree.has_siblings(name)]
    policy = partial(_Reclaim, tree, path, frozenset(within_share), frozenset(within_quota))
    in_quota = splits if index.pool.policy.in_quota_reclaim else []
    return [policy(depth) for depth in splits], [policy(splits[-1], depth) for depth in in_quota]


class _Split(NamedTuple):
    """The two queues just below the point where the claimant's branch and another meet."""

    depth: int
    own: str
    other: str


class _Standing(NamedTuple):
    """How one of the claimant's queues would stand with the claim placed."""

    is_within_share: bool
    is_within_quota: bool


class _Reclaim(Struct, frozen=True):
    moves: ClassVar[bool] = False
    tree: QueueTree
    path: tuple[str, ...]
    """The claimant's queues, from the top down."""
    within_share: frozenset[str]
    """Those of them that the search means to keep within their fair share."""
    within_quota: frozenset[str]
    depth: int
    """It takes from the branches that have at most this many queues in common with `path`."""
    in_quota_depth: int = -1
    """The same, for rule 3."""

    def candidates(self, table: EvictableTable) -> Mask:
        allowed = np.zeros(len(table.queue_codes) + 1, np.bool_)
        for queue, code in table.queue_codes.items():
            if split := self._split(queue):
                standing = _Standing(split.own in self.within_share, split.own in self.within_quota)
                allowed[code] = bool(self._rule(split, standing, self.tree.governed, {}))
        mask: Mask = table.slots["preemptible"] & allowed[table.slots["queue"]]
        return mask

    def victim(self, trial: Trial, workloads: tuple[Workload, ...]) -> Victim | None:
        split = self._split(workloads[0].request.queue)
        if split is None or not self._standing(trial, self.path[-1]).is_within_share:
            return None
        held = self.tree.governed.intersection(total_of(holds(w).allocated for w in workloads))
        standing, given_up = self._standing(trial, split.own), trial.given_up(split.other)
        if not (number := self._rule(split, standing, held, given_up)):
            return None
        rule = _RULES[number].format(own=split.own, other=split.other)
        return Victim(
            workloads, EvictionReason.RECLAIM, rule, is_in_quota=number == 3, depth=split.depth
        )

    def _split(self, queue: str) -> _Split | None:
        """Where this queue's branch parts from the claimant's, if the policy reaches that far."""
        pairs = enumerate(zip(self.path, self.tree.path(queue)[::-1], strict=False))
        split = next((_Split(n, own, other) for n, (own, other) in pairs if own != other), None)
        return split if split and split.depth <= self.depth and self.tree.is_rooted(queue) else None

    def _standing(self, trial: Trial, name: str) -> _Standing:
        tree = self.tree
        excess = partial(excess_over, tree, name, trial.claimed, given_up=trial.given_up(name))
        return _Standing(not excess(tree.share(name)), not excess(tree.queues[name].quota))

    def _rule(
        self, split: _Split, own: _Standing, resources: frozenset[str], given_up: Amounts
    ) -> int | None:
        """The number of the rule that lets the other branch lose these resources."""
        queues, held = self.tree.queues, self.tree.allocation[split.other]

        def is_above(bound: Amounts) -> bool:
            return any(held.get(r, 0) - given_up.get(r, 0) > bound.get(r, 0) for r in resources)

        if own.is_within_share and is_above(self.tree.share(split.other)):
            return 1
        if not own.is_within_quota:
            return None
        if is_above(queues[split.other].quota):
            return 2
        outranks = queues[split.own].priority > queues[split.other].priority
        return 3 if outranks and split.depth <= self.in_quota_depth else None
