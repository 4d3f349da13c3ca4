"""The starvation guard: let freed room build up for one workload that has waited too long."""

import numpy as np
from msgspec.structs import replace

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import MAY_GIVE_ROOM, Action, Context
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import Workload
from billet_scheduling.select import fit
from billet_scheduling.select.claims import claim_of
from billet_scheduling.select.filters import eligible_for
from billet_scheduling.select.serving_order import in_order
from billet_scheduling.select.trial import Trial
from billet_scheduling.select.wait_reasons import why_stopped


class StarvationGuard(Action):
    follows = ("waiting",)
    wakes_on = MAY_GIVE_ROOM

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._patience_us = self.pool.policy.starvation_after_us
        self._nobody_starves_before = 0

    def run(self) -> bool:
        """Nominate the first in line that is starving, unless one is nominated already."""
        if not self.take_due() or self._patience_us is None or self.pool.state.paused:
            return True
        if self.index.nominees.starving or not self.is_time(self._nobody_starves_before):
            return True
        starving = self._starving(self._patience_us)
        groups = set(starving)
        for group in in_order(self.index, groups):
            groups.remove(group)
            if target := self._target_for(group):
                commit.nominate_starving(self.index, starving[group], target)
                break
        return True

    def _starving(self, patience_us: int) -> dict[ShapeGroup, Workload]:
        """The first starving member of each group that has one."""
        pool, found, next_at = self.pool, {}, NEVER
        for group in self.index.waiting.groups.values():
            for _, key in group.members:
                if (since := pool.workloads[key].short_since) is None:
                    continue
                if since + patience_us <= pool.now:
                    found[group] = pool.workloads[key]
                    break
                next_at = min(next_at, since + patience_us)
        self.alarm.set(next_at)
        self._nobody_starves_before = pool.now if found else next_at
        return found

    def _target_for(self, group: ShapeGroup) -> str | None:
        claim, start = claim_of(self.index, group), Trial(self.index)
        # A gang is not guarded, because it may hold nothing until all of it fits.
        if len(claim.members) > 1 or why_stopped(start, claim):
            return None
        eligible = eligible_for(start.room, claim.first, replace(claim.scope, may_probe=False))
        return fit.nearest_large_enough(start.room, group.needs, np.flatnonzero(eligible))

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if self._patience_us is not None and new and new.short_since and new.target is None:
            starves_at = new.short_since + self._patience_us
            self._nobody_starves_before = min(self._nobody_starves_before, starves_at)
            self.is_due = True
