"""The starvation guard: let freed room build up for one claim that has waited too long."""

from collections.abc import Iterator
from itertools import islice

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import MAY_GIVE_ROOM, Action, Context
from billet_scheduling.actions.nominees import times_out_at
from billet_scheduling.index.changes import Change, Topic
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.amounts import tally
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.claims import Claim, claim_in_held_room
from billet_scheduling.select.failover.guard import would_keep_the_reserve
from billet_scheduling.select.holding.closest import closest_targets
from billet_scheduling.select.holding.planner import GRACE_US, Planner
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
        self._starves_after_us = self.pool.policy.starvation_after_us
        self._nobody_starves_before = 0
        self._untried: set[ShapeGroup] = set()
        """The starving groups that the pass under way has yet to try."""
        self._not_offered: set[ShapeGroup] | None = None
        """Those that `starving_ahead_of` has not given since the last change, if that is known."""
        self._short_of_room: dict[tuple[str, int], int] = {}
        """How many wait for room, by queue and priority."""
        self._has_passed_over = False
        """Whether, since its last pass began, one would have expired before its planned start."""

    def run(self) -> bool:
        """Guard the first in line that is starving, unless a claim is guarded already."""
        if not self._can_guard:
            self._untried.clear()
            return True
        if self._untried:
            self._try_the_rest()
        if self._can_guard and not self._untried and self.has_steps and self.take_due():
            self._untried, self._has_passed_over = self._starving_groups(), False
            self._try_the_rest()
        return not (self._untried or self.is_due) or not self._can_guard

    def starving_ahead_of(self, group: ShapeGroup) -> list[ShapeGroup]:
        """The groups that could be guarded before this one takes room, in order."""
        if not (self._can_guard and self.has_steps):
            return []
        if self._not_offered is None:
            self._not_offered = self._starving_groups()
        self.spend(len(self._not_offered) * _STEPS_TO_LOOK_AT_ONE)
        ahead = list(self._ahead_of(group, self._not_offered))
        for first in ahead:
            self._not_offered.difference_update(self.index.waiting.with_its_gang(first))
        return ahead

    def hold_room_for(self, group: ShapeGroup, lasting_past: int = 0) -> bool:
        """Hold room for a group's first starving member, or its gang, if any targets will do.

        One that would expire before its planned start is passed over, as the room would only idle.
        """
        self.spend()
        self.work_on(starving := self._first_starving(group, lasting_past))
        if not (self._can_guard and starving and (claim := self._claim_of(group, starving))):
            return False
        start, planner = Trial(self.index), Planner(self.index)
        plan = planner.soonest(claim) if self.index.ends else None
        self.spend(planner.steps + len(claim.members))
        if plan and any(one.workload.expires_by(plan.at) for one in plan.assignments):
            self._watch_the_plans()
            is_alone = len(claim.members) == 1
            return is_alone and self.hold_room_for(group, plan.at)
        if plan and would_keep_the_reserve(start, claim, plan.assignments):
            commit.nominate_starving(self.index, plan.assignments, plan.start(self.pool.now))
        elif (found := closest_targets(start, claim)) and would_keep_the_reserve(
            start, claim, found
        ):
            commit.nominate_starving(self.index, found, None)
        return not self._can_guard

    def _watch_the_plans(self) -> None:
        """Any change may alter a plan, and so does an end that passes."""
        self._has_passed_over = True
        for at, _, _ in islice(self.index.ends.between(self.pool.now - GRACE_US, NEVER), 1):
            self.alarm.set(at + GRACE_US)

    def withdraw_if_timed_out(self) -> tuple[ShapeGroup, bool] | None:
        """Have the guarded claim wait again, if it is time to choose afresh.

        Returns its group, and whether it had a planned start. That is a promise, which only a
        higher priority overrides. So such a claim is withdrawn for nothing else but to look for
        victims, and never at the last moment.
        """
        if (key := next(iter(self.index.nominees.starving), None)) is None:
            return None
        is_on = self._starves_after_us is not None
        if is_on and not self.is_time(times_out_at(self.pool, self.pool.workloads[key])):
            return None
        guarded = self.index.guarded
        start = guarded[0].planned_start if is_on else None
        if start is not None:
            own = max(self._rank(one.request.queue, one.request.priority) for one in guarded)
            is_outranked = any(self._rank(*other) > own for other in self._short_of_room)
            if start <= self.pool.now or not (is_outranked or self.index.evictable.keys):
                return None
        commit.withdraw(self.index, guarded)
        return self.index.waiting.group_of[guarded[0].key], start is not None

    def outranking(self, group: ShapeGroup) -> list[ShapeGroup]:
        """The groups ahead of this one in line that have a higher priority and lack room."""
        waiting = self.index.waiting
        together = waiting.with_its_gang(group)
        own = max(self._rank(one.request.queue, one.request.priority) for one in together)
        if not (higher := {terms for terms in self._short_of_room if self._rank(*terms) > own}):
            return []
        self.spend(len(waiting.groups) * _STEPS_TO_LOOK_AT_ONE)
        line = {
            g for g in waiting.groups.values() if (g.request.queue, g.request.priority) in higher
        }
        return list(self._ahead_of(group, line))

    def _ahead_of(self, group: ShapeGroup, others: set[ShapeGroup]) -> Iterator[ShapeGroup]:
        """Those of the others that are served before this group, with one for each gang."""
        line = others | {group}
        for first in in_order(self.index, line) if others else ():
            together = self.index.waiting.with_its_gang(first)
            if group in together:
                return
            line.difference_update(together)
            yield first

    def _rank(self, queue: str, priority: int) -> tuple[int, int]:
        return self.pool.queues[queue].priority if queue in self.pool.queues else 0, priority

    @property
    def _can_guard(self) -> bool:
        """Whether it is on, and guards nobody."""
        is_on = self._starves_after_us is not None and not self.pool.state.paused
        return is_on and not self.index.nominees.starving

    def _starving_groups(self) -> set[ShapeGroup]:
        if not self.is_time(self._nobody_starves_before):
            return set()
        self.spend(len(self.index.waiting.group_of) * _STEPS_TO_LOOK_AT_ONE)
        self._nobody_starves_before = NEVER
        return set(filter(self._first_starving, self.index.waiting.groups.values()))

    def _try_the_rest(self) -> None:
        untried = self._untried
        for group in in_order(self.index, untried) if self.has_steps else ():
            untried.difference_update(self.index.waiting.with_its_gang(group))
            if self.hold_room_for(group):
                untried.clear()
            self.work_on(None)
            if not untried or not self.has_steps:
                break
        untried -= {group for group in untried if not group.members}

    def _first_starving(self, group: ShapeGroup, lasting_past: int = 0) -> Workload | None:
        """It also notes when to look again."""
        assert self._starves_after_us is not None
        for _, key in group.members:
            if (workload := self.pool.workloads[key]).short_since is None:
                continue
            starves_at = workload.short_since + self._starves_after_us
            self._nobody_starves_before = min(self._nobody_starves_before, starves_at)
            if self.is_time(starves_at) and not workload.expires_by(lasting_past):
                return workload
        return None

    def _claim_of(self, group: ShapeGroup, starving: Workload) -> Claim | None:
        claim = claim_in_held_room(self.index, group, starving)
        gangs, gang = self.index.gangs, group.request.gang
        if any(m.workload.fault for m in claim.members) or why_stopped(Trial(self.index), claim):
            return None
        # The nominees of a gang that has yet to start go together, so more would hold them up.
        if gang and gangs.missing(gang.name) and gangs.members[gang.name].nominated:
            return None
        return claim

    def notice(self, topics: set[Topic]) -> None:
        if self._has_passed_over or not self.wakes_on.isdisjoint(topics):
            self.is_due, self._not_offered = True, None

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if self._starves_after_us is None:
            return
        if self._has_passed_over:
            self.is_due, self._not_offered = True, None
        if old and old.short_since and old.phase == "waiting":
            tally(self._short_of_room, (old.request.queue, old.request.priority), -1)
        if new and new.short_since and new.phase == "waiting":
            tally(self._short_of_room, (new.request.queue, new.request.priority), 1)
            starves_at = new.short_since + self._starves_after_us
            self._nobody_starves_before = min(self._nobody_starves_before, starves_at)
            self.is_due, self._not_offered = True, None
