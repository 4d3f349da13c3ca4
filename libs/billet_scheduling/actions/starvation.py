"""The starvation guard: let freed room build up for one workload that has waited too long."""

import numpy as np
from msgspec.structs import replace

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import MAY_GIVE_ROOM, Action, Context
from billet_scheduling.index.changes import Change
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.resource_models import models_in
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import Decision, Hardware, Workload
from billet_scheduling.select import fit
from billet_scheduling.select.choose import Choice
from billet_scheduling.select.claims import Claim, claim_of
from billet_scheduling.select.failover.guard import keeps_the_reserve
from billet_scheduling.select.filters import eligible_for
from billet_scheduling.select.model_choice import allowed_options
from billet_scheduling.select.serving_order import in_order
from billet_scheduling.select.trial import Trial
from billet_scheduling.select.wait_reasons import why_stopped

_STEPS_TO_LOOK_AT_ONE = 0.01


class StarvationGuard(Action):
    name = "starvation"
    follows = ("waiting",)
    wakes_on = MAY_GIVE_ROOM | {Change.COVER}

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._patience_us = self.pool.policy.starvation_after_us
        self._nobody_starves_before = 0
        self._untried: set[ShapeGroup] = set()
        """The starving groups that the pass under way has yet to try."""

    def run(self) -> bool:
        """Nominate the first in line that is starving, unless one is nominated already."""
        if self._patience_us is None or self.pool.state.paused or self.index.nominees.starving:
            self._untried.clear()
            return True
        if self._untried:
            self._try_the_rest()
        if not self._untried and self.has_steps and self.take_due():
            self._begin_pass()
        return not (self._untried or self.is_due) or bool(self.index.nominees.starving)

    def _begin_pass(self) -> None:
        if self.index.nominees.starving or not self.is_time(self._nobody_starves_before):
            return
        groups = self.index.waiting.groups.values()
        self.spend(len(self.index.waiting.group_of) * _STEPS_TO_LOOK_AT_ONE)
        self._nobody_starves_before = NEVER
        self._untried = {group for group in groups if self._first_starving(group)}
        self._try_the_rest()

    def _try_the_rest(self) -> None:
        untried = self._untried
        for group in in_order(self.index, untried) if self.has_steps else ():
            untried.difference_update(self.index.waiting.with_its_gang(group))
            self.spend()
            self.work_on(starving := self._first_starving(group))
            if starving and (found := self._target_for(group)):
                commit.nominate_starving(self.index, starving, *found)
                untried.clear()
            self.work_on(None)
            if not untried or not self.has_steps:
                break
        untried -= {group for group in untried if not group.members}

    def _first_starving(self, group: ShapeGroup) -> Workload | None:
        """It also notes when to look again."""
        assert self._patience_us is not None
        for _, key in group.members:
            if (workload := self.pool.workloads[key]).short_since is None:
                continue
            starves_at = workload.short_since + self._patience_us
            self._nobody_starves_before = min(self._nobody_starves_before, starves_at)
            if self.is_time(starves_at):
                return workload
        return None

    def _target_for(self, group: ShapeGroup) -> tuple[str, Hardware] | None:
        claim, start = claim_of(self.index, group), Trial(self.index)
        self.spend(len(claim.members) * _STEPS_TO_LOOK_AT_ONE)
        # A gang is not guarded, because it may hold nothing until all of it fits.
        if len(claim.members) > 1 or claim.first.fault or why_stopped(start, claim):
            return None
        if (gang := claim.first.request.gang) and self._has_nominees(gang.name):
            return None
        eligible = eligible_for(start.room, claim.first, replace(claim.scope, may_probe=False))
        rows, pods = np.flatnonzero(eligible), claim.first.pods
        for needs in allowed_options(start, claim.first, group.needs):
            if target := fit.nearest_that_could_fit(start.room, needs, pods, rows):
                # It names no devices, so it keeps whichever are the emptiest at any time.
                hardware = Hardware(models=models_in(needs, self.pool.policy.models))
                if _leaves_the_reserve(start, claim, target, hardware):
                    return target, hardware
        return None

    def _has_nominees(self, gang: str) -> bool:
        """Those of a gang that has yet to start go together, so one more would hold them up."""
        gangs = self.index.gangs
        return bool(gangs.missing(gang) and gangs.members[gang].nominated)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if self._patience_us is not None and new and new.short_since and new.target is None:
            starves_at = new.short_since + self._patience_us
            self._nobody_starves_before = min(self._nobody_starves_before, starves_at)
            self.is_due = True


def _leaves_the_reserve(start: Trial, claim: Claim, target: str, hardware: Hardware) -> bool:
    """What it holds while room builds up could not be used to restart a lost workload."""
    if start.index.cover is None:
        return True
    trial = start.fork()
    trial.assign(claim.first, Choice(target, Decision(start.room.widest, False, ()), hardware))
    return keeps_the_reserve(trial, claim)
