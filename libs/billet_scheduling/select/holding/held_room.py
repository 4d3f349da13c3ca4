"""The room that the starvation guard holds, and the part of it that others may use.

A guarded workload reserves its whole size, so every other rule keeps off its targets. Two kinds of
room can be given out all the same, without delaying it:

- *spare* room is free now, and is not needed at the planned start, because enough ends by then;
- *borrowed* room is any that is free now, for a workload that ends by the planned start.

Only room is lent. The guarded workload keeps its part of its quota and of shared resources.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from billet_scheduling.index.columns import Floats
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts, beyond, total_of
from billet_scheduling.model.holds import holds
from billet_scheduling.model.time import to_datetime
from billet_scheduling.model.wording import named
from billet_scheduling.model.workload import Loan, Workload
from billet_scheduling.select import estimates, fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.claims import Claim
from billet_scheduling.select.gang_packing import eligible_for_any, smallest_needs
from billet_scheduling.select.holding.planner import expected_ends
from billet_scheduling.select.trial import Trial


class HeldRoom:
    """It is valid until the guarded workloads change. There must be some."""

    def __init__(self, index: PoolIndex) -> None:
        self._index, self.on_target = index, index.nominees.held_for_starving
        self._lender = index.pool.workloads[min(index.nominees.starving)]
        start = self._lender.planned_start
        self.loan = Loan(self._lender.id, start) if start and start > index.pool.now else None
        """The terms on which room is lent. With no planned start ahead, none is."""

    def may_borrow(self, workload: Workload) -> bool:
        duration_us = workload.request.duration_us
        if self.loan is None or duration_us is None or workload.overran:
            return False
        return self._index.pool.now + duration_us <= self.loan.until

    def with_all_of_it(self) -> Trial:
        trial = self._freeing(self.on_target)
        for workload in self._index.guarded:
            trial.room.free_parts(workload.target or "", [workload.key])
        return trial

    def with_what_is_spare(self) -> Trial:
        """The guarded workloads keep their devices."""
        return self._freeing(self.spare)

    @cached_property
    def spare(self) -> dict[str, Amounts]:
        """Of each target's held room, the part that workloads which end in time will replace."""
        index, spare = self._index, {}
        # Billet does not choose a pod's node, so it could not keep one off those that are needed.
        on_nodes = index.targets.parts.with_nodes & {w.target for w in index.guarded if w.pods}
        for target, held in self.on_target.items():
            if self.loan and target not in on_nodes:
                # Spare room is never taken back, so one that is overrunning cannot be counted on.
                ends = expected_ends(index, target)
                keys = (key for at, key, _ in ends if index.pool.now < at <= self.loan.until)
                ending = total_of(holds(index.pool.workloads[key]).occupied for key in keys)
                spare[target] = {r: min(has, ending.get(r, 0)) for r, has in held.items()}
        return spare

    def size_test(self, lent: dict[str, Amounts]) -> Callable[[Amounts], bool]:
        """A quick test of whether each need, taken alone, fits a target that lends this much."""
        rows = self._index.targets.rows

        def freed(resource: str) -> Floats:
            amounts = np.full(len(rows), -np.inf)
            amounts[[rows[name] for name in lent]] = [one.get(resource, 0) for one in lent.values()]
            return amounts

        return estimates.could_fit_after(Availability(self._index), freed)

    def why_not_lent(self, claim: Claim) -> str | None:
        """What to tell a waiting claim, if some of what it lacks on a target is held there."""
        room, needs = Availability(self._index), smallest_needs(claim)
        eligible, rows = eligible_for_any(room, claim), room.targets.rows
        could_borrow, in_part = self.size_test(self.on_target)(needs), None
        for target, held in sorted(self.on_target.items()):
            lacking = fit.to_free(room, target, needs) if eligible[rows[target]] else None
            if not lacking or lacking.keys().isdisjoint(held):
                continue
            if not could_borrow:
                return self._who_holds(target)
            if not beyond(lacking, held):
                return self._how_to_borrow(target, claim.first)
            in_part = in_part or target
        return in_part and self._who_holds(in_part)

    def _who_holds(self, target: str) -> str:
        gang = self._lender.request.gang
        whom = f"gang {named(gang.name)}" if gang else named(self._lender.id)
        return f"Room on {target} is held for {whom}, which has waited too long"

    def _how_to_borrow(self, target: str, waiting: Workload) -> str:
        words = self._who_holds(target)
        if self.loan is None:
            return words
        until = f"{to_datetime(self.loan.until):%Y-%m-%d %H:%M:%S} UTC"
        duration = "a new `duration`" if waiting.overran else "a `duration`"
        return f"{words}. To use it meanwhile, give {duration} that ends by {until}"

    def _freeing(self, room: dict[str, Amounts]) -> Trial:
        trial = Trial(self._index)
        for target, size in room.items():
            trial.room.free(target, size)
        return trial
