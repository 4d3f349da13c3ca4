"""`preempt`: evict preemptible workloads of strictly lower priority in the claimant's own queue."""

from typing import ClassVar

from msgspec import Struct

from billet_scheduling.eviction.policy import EvictionPolicy
from billet_scheduling.index.columns import Mask
from billet_scheduling.index.evictable import EvictableTable
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.reasons import EvictionReason
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.claims import Claim
from billet_scheduling.select.quota import over_quota
from billet_scheduling.select.trial import Trial, Victim


def outranks_a_victim(index: PoolIndex) -> bool:
    """Whether any waiting workload has a higher priority than any preemptible one."""
    waiting, victims = index.waiting.priorities, index.evictable.priorities
    return bool(waiting and victims) and max(waiting) > min(victims)


def preempt_policies(index: PoolIndex, claim: Claim) -> list[EvictionPolicy]:
    request, tree = claim.first.request, index.queues
    # Victims are preemptible, so none of them makes room under the quota.
    if tree and not request.preemptible and over_quota(tree, request.queue, claim.least_needs):
        return []
    # A gang claims with the priority of its lowest member, or two gangs could preempt each other.
    priority = min(member.workload.request.priority for member in claim.members)
    return [_Preempt(request.queue, priority)]


class _Preempt(Struct, frozen=True):
    moves: ClassVar[bool] = False
    queue: str
    priority: int

    def candidates(self, table: EvictableTable) -> Mask:
        slots, code = table.slots, table.queue_codes.get(self.queue, -1)
        mask: Mask = slots["preemptible"] & (slots["queue"] == code)
        return mask & (slots["priority"] < self.priority)

    def victim(self, trial: Trial, workloads: tuple[Workload, ...]) -> Victim | None:
        requests = (workload.request for workload in workloads)
        if any(r.queue != self.queue or r.priority >= self.priority for r in requests):
            return None
        rule = f"a workload of higher priority ({self.priority}) in queue {self.queue} needs room"
        return Victim(workloads, EvictionReason.PREEMPT, rule)
