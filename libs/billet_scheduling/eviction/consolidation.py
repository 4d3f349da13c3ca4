"""`consolidation`: move workloads that have room elsewhere, so that a waiting one fits."""

from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from billet_scheduling.eviction.policy import EvictionPolicy
from billet_scheduling.index.columns import Mask
from billet_scheduling.index.evictable import EvictableTable
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.holds import held_needs
from billet_scheduling.model.reasons import EvictionReason
from billet_scheduling.model.workload import Workload
from billet_scheduling.select import estimates, fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.claims import Claim
from billet_scheduling.select.filters import eligible_for
from billet_scheduling.select.move_destination import destination
from billet_scheduling.select.scope import ANYWHERE
from billet_scheduling.select.trial import Trial, Victim
from billet_scheduling.select.wait_reasons import why_over_quota


def consolidation_policies(index: PoolIndex, claim: Claim) -> list[EvictionPolicy]:
    if not index.pool.policy.max_moves or why_over_quota(Trial(index), claim):
        return []
    room, asked = Availability(index), claim.first.request.constraints
    if asked.max_per_domain is None:
        return [_Consolidation(room)]
    # A member of its group counts at both ends of a move, which may use up the claimant's own slot.
    return [_Consolidation(room, asked.group), _Consolidation(room)]


class _Consolidation(Struct, eq=False):
    moves: ClassVar[bool] = True
    room: Availability
    sparing: str | None = None
    """A group whose members it does not move."""
    stuck: set[object] = set()
    """The shapes that no target has room for. Moves only take room, so that stays true."""

    def candidates(self, table: EvictableTable) -> Mask:
        return estimates.could_fit_now(self.room, table.sizes, among=table.slots["movable"])

    def victim(self, trial: Trial, workloads: tuple[Workload, ...]) -> Victim | None:
        (workload,) = workloads
        if self.sparing and workload.request.constraints.group == self.sparing:
            return None
        if len(trial.victims) >= trial.pool.policy.max_moves or self._is_stuck(workload):
            return None
        to = destination(trial, workload)
        rule = "it is movable, and another target has room for it"
        return Victim(workloads, EvictionReason.CONSOLIDATION, rule, to) if to else None

    def _is_stuck(self, workload: Workload) -> bool:
        """Whether no workload of this shape could move, wherever it is and has been."""
        constraints = replace(workload.request.constraints, max_per_domain=None, bundle=None)
        needs = held_needs(workload)
        shape = (tuple(needs.items()), constraints)
        if shape not in self.stuck:
            request = replace(workload.request, constraints=constraints)
            alike = replace(workload, request=request, skips={}, departures={})
            eligible = eligible_for(self.room, alike, ANYWHERE)
            if fit.fits(self.room, needs, alike.pods, eligible).any():
                return False
            self.stuck.add(shape)
        return True
