"""`reclaim` and `preempt` together, for a claim that neither can make room for alone.

Each victim is judged by its own rule. The claimant may reclaim only while its queue stays within
its fair share, so it may have to preempt for that too, and not only for room. The search gets that
as an extra limit on the claimant's queue.
"""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from billet_scheduling.eviction.policy import EvictionPolicy
from billet_scheduling.eviction.preempt import preempt_policies
from billet_scheduling.eviction.reclaim import reclaim_policies_after
from billet_scheduling.index.columns import Mask
from billet_scheduling.index.evictable import EvictableTable
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.index.queues import QueueTree
from billet_scheduling.model.amounts import Amounts, larger
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.claims import Claim
from billet_scheduling.select.fit import SLACK
from billet_scheduling.select.trial import Trial, Victim


def combined_policies(
    index: PoolIndex, claim: Claim
) -> Iterator[tuple[list[EvictionPolicy], Amounts]]:
    """The policies to search under, each time with the most that the claimant's queue may hold."""
    tree, leaf, table = index.queues, claim.first.request.queue, index.evictable.table
    if tree is None or not (preempts := preempt_policies(index, claim)):
        return
    if not (own := preempts[0].candidates(table)).any():
        return
    needs = {r: amount for r, amount in claim.most_needs.items() if r in tree.governed}
    with_preempt = partial(_WithPreempt, preempts[0], len(tree.path(leaf)))
    for given_up in _amounts_to_give_up(tree, leaf, needs):
        if any(table.sizes(r)[own].sum() * SLACK < amount for r, amount in given_up.items()):
            continue
        ordinary, in_quota = reclaim_policies_after(index, claim, given_up)
        if ordinary and (ordinary + in_quota)[-1].candidates(table).any():
            held = tree.allocation[leaf]
            limit = {r: held.get(r, 0) + needs[r] - given_up[r] for r in needs}
            yield [*ordinary, *map(with_preempt, (ordinary[-1], *in_quota))], limit


def _amounts_to_give_up(tree: QueueTree, leaf: str, needs: Amounts) -> list[Amounts]:
    """What the leaf must give up to stay within its fair share, and for an ancestor to do so too.

    An ancestor's quota also counts, since it allows reclaim by rule 2. The least comes first.
    """

    def excess(name: str, bound: Amounts) -> Amounts:
        held = tree.allocation[name]
        return {r: max(0, held.get(r, 0) + need - bound.get(r, 0)) for r, need in needs.items()}

    least, found = excess(leaf, tree.share(leaf)), []
    for name in tree.path(leaf):
        for bound in (tree.share(name), tree.queues[name].quota):
            if (amounts := larger(least, excess(name, bound))) not in found:
                found.append(amounts)
    return sorted(found, key=lambda amounts: [amounts[r] for r in needs])


class _WithPreempt(Struct, frozen=True):
    moves: ClassVar[bool] = False
    preempt: EvictionPolicy
    depth: int
    """That of the claimant's queue, whose own workloads are taken after those of any other."""
    reclaim: EvictionPolicy

    def candidates(self, table: EvictableTable) -> Mask:
        return self.reclaim.candidates(table) | self.preempt.candidates(table)

    def victim(self, trial: Trial, workloads: tuple[Workload, ...]) -> Victim | None:
        if own := self.preempt.victim(trial, workloads):
            return replace(own, depth=self.depth)
        return self.reclaim.victim(trial, workloads)
