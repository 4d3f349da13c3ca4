"""`reclaim` and `preempt` together, for a claim that neither can make room for alone.

Each victim is judged by its own rule. What the claimant preempts counts toward its queue's fair
share, so it may preempt in order to reclaim, and not only for room (`giving_up`).
"""

from functools import partial
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from billet_scheduling.eviction.giving_up import Bound
from billet_scheduling.eviction.policy import EvictionPolicy
from billet_scheduling.eviction.preempt import preempt_policies
from billet_scheduling.eviction.reclaim import reclaim_policies_within
from billet_scheduling.index.columns import Mask
from billet_scheduling.index.evictable import EvictableTable
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.claims import Claim
from billet_scheduling.select.trial import Trial, Victim


def combined_policies(index: PoolIndex, claim: Claim, bounds: list[Bound]) -> list[EvictionPolicy]:
    """There are none unless each of the two actions has candidates."""
    tree, table, preempts = index.queues, index.evictable.table, preempt_policies(index, claim)
    if not (tree and preempts and preempts[0].candidates(table).any()):
        return []
    # Each policy allows all that those before it do, so the last has every candidate.
    ordinary, in_quota = reclaim_policies_within(index, claim, bounds)
    if not (ordinary and (ordinary + in_quota)[-1].candidates(table).any()):
        return []
    with_preempt = partial(_WithPreempt, preempts[0], len(tree.path(claim.first.request.queue)))
    return [*ordinary, *map(with_preempt, (ordinary[-1], *in_quota))]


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
