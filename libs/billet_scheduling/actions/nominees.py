"""Nominees: place each once its room is really free, or let it wait again."""

from collections import deque

from msgspec.structs import replace

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import Action, Context
from billet_scheduling.actions.gang_records import GangRecords
from billet_scheduling.actions.sleepers import Sleepers
from billet_scheduling.index.changes import Change, Topic
from billet_scheduling.index.nominees import order_of
from billet_scheduling.model.holds import holds
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.resource_models import accepts_all
from billet_scheduling.model.time import SECOND
from billet_scheduling.model.workload import Decision, Workload
from billet_scheduling.select import estimates, fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.choose import Choice
from billet_scheduling.select.claims import Claim, claim_alone, claim_of_nominees
from billet_scheduling.select.filters import first_against
from billet_scheduling.select.find_targets import find_targets
from billet_scheduling.select.model_choice import with_any_model
from billet_scheduling.select.scope import scope_of
from billet_scheduling.select.trial import Assignment, Trial
from billet_scheduling.select.try_claim import try_claim
from billet_scheduling.select.wait_reasons import may_keep_its_hold
from billet_scheduling.state.pool import Pool

_STEPS_TO_LOOK_AT_ONE = 0.01
_SHORTEST_TIMEOUT_US = SECOND // 2
"""With a timeout of 0, a claimant would be nominated and withdrawn for ever in one round."""


class Nominees(Action):
    name = "nominees"
    follows = ("nominated",)
    wakes_on = frozenset({Change.PAUSE, Change.TIME})  # It then looks for those who timed out.

    def __init__(self, context: Context, gang_records: GangRecords) -> None:
        super().__init__(context)
        self._gang_records = gang_records
        self._to_check: set[str] = set()
        self._pass: deque[str] = deque()
        """It is finished before the next begins, or the latest nominees might never be reached."""
        self._sleepers = Sleepers[str]()
        self._has_room_risen = False

    def run(self) -> bool:
        """Look at the nominees that something has changed for, the earliest first."""
        self._gang_records.run()
        if not (self._pass or self._to_check or self.is_due or self._has_room_risen):
            return True
        while self.has_steps and (self._pass or self._begin_pass()):
            for key in self.take_turns(self._pass):
                if key in self._to_check:
                    self.work_on(self.pool.workloads[key])
                    self._check(self._claim_of(self.pool.workloads[key]))
                    self.work_on(None)
        return not (self._to_check or self.is_due or self._has_room_risen)

    def _claim_of(self, nominee: Workload) -> Claim:
        """The nominee, with the others of its gang that must start together."""
        gang, gangs, workloads, count = nominee.request.gang, self.index.gangs, [nominee], 1
        if gang and (missing := gangs.missing(gang.name)):
            keys = gangs.members[gang.name].nominated
            workloads = sorted((self.pool.workloads[key] for key in keys), key=order_of)
            count = max(missing, len(workloads))
        return claim_of_nominees(self.index, workloads, count)

    def _check(self, claim: Claim) -> None:
        members = [member.workload for member in claim.members]
        self._to_check.difference_update(member.key for member in members)
        self.spend(2 * len(members))
        start = Trial(self.index).give_back(members)
        if len(members) < claim.count or not may_keep_its_hold(start, claim):
            commit.withdraw(self.index, members)
            return
        here, is_ruled_out = _where_nominated(start, claim)

        def find(_: Trial, narrowed: Claim) -> list[Assignment]:
            # Its own targets come first, so if any target is unsafe, they have had their try.
            return here if here and not narrowed.scope.unsafe else _elsewhere(start, narrowed)

        if found := try_claim(start, claim, find):
            commit.place(self.index, found)
            return
        starving = self.index.nominees.starving  # The guard says when those have timed out.
        if any(self._has_timed_out(w) and w.key not in starving for w in members) or is_ruled_out:
            commit.withdraw(self.index, members)
        else:
            for member in members:
                self._sleepers.sleep(member.key, self._topics_of(member))

    def _has_timed_out(self, nominee: Workload) -> bool:
        return self.is_time(times_out_at(self.pool, nominee))

    # Sleeping and waking.

    def _topics_of(self, nominee: Workload) -> list[Topic]:
        """What could let a nominee be placed, or could cost it its nomination."""
        topics = [*self.watch_filters(nominee), (Change.ROOM, nominee.target or "")]
        topics += [Change.PAUSE, Change.QUEUES, Change.QUEUE_FILLED, Change.COVER]
        if self.index.stores.by_name:
            topics.append(Change.TARGET)  # A report may have filled a store that it needs.
        if group := nominee.request.constraints.group:
            topics.append((Change.GROUP_GREW, group))
        if self.index.queues and nominee.hardware.models:
            topics.append(Change.HOLD_ENDED)  # Its queues may now allow it another model.
        if gang := nominee.request.gang:
            topics.append((Change.GANG, gang.name))
        return topics

    def _begin_pass(self) -> bool:
        """It also has the nominees that have timed out, or may fit new room on another target."""
        nominees, workloads = self.index.nominees, self.pool.workloads
        if self.take_due():
            self.spend(len(nominees.keys) * _STEPS_TO_LOOK_AT_ONE)
            self._to_check.update(k for k in nominees.keys if self._has_timed_out(workloads[k]))
        self._gang_records.run()
        if self._has_room_risen:
            self._has_room_risen, room = False, Availability(self.index)
            could_fit = estimates.could_fit_after(room, estimates.nothing)
            self.spend(len(nominees.by_needs) * _STEPS_TO_LOOK_AT_ONE)
            for needs, keys in nominees.by_needs.items():
                if could_fit(dict(needs)):
                    self._to_check.update(keys)
        self._pass.extend(sorted(self._to_check, key=lambda key: order_of(workloads[key])))
        self.spend(len(self._pass) * _STEPS_TO_LOOK_AT_ONE)
        return bool(self._pass)

    @property
    def is_waiting(self) -> bool:
        return bool(self.index.nominees.keys)

    def notice(self, topics: set[Topic]) -> None:
        super().notice(topics)
        if self.index.nominees.keys:
            self._to_check.update(self._sleepers.wake(topics))
            self._has_room_risen |= Change.ROOM in topics

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old:
            self._to_check.discard(old.key)
            self._sleepers.forget(old.key)
        if new and new.phase == "nominated":
            self._to_check.add(new.key)


def times_out_at(pool: Pool, nominee: Workload) -> int:
    return nominee.since + max(pool.policy.eviction_timeout_us, _SHORTEST_TIMEOUT_US)


def _where_nominated(start: Trial, claim: Claim) -> tuple[list[Assignment], bool]:
    """The claim's own targets if it can have them now, and whether a filter ends its nomination."""
    trial, scope = _without_later_nominees(start, claim), claim.scope
    bases, is_ready = start.pool.policy.bases, True
    for member in claim.members:
        workload, name = member.workload, member.workload.target or ""
        against = first_against(trial.room, workload, scope, name)
        asked, labels = workload.request.constraints, start.pool.policy.models
        is_accepted = accepts_all(asked, workload.hardware.models, labels)
        if not is_accepted or (against and not against.keeps_nominees):
            return [], True
        fitting = [
            b for b in Basis if fit.fits_on(trial.room, name, member.needs, workload.pods, b)
        ]
        is_ready = is_ready and bases[-1] in fitting and not against
        basis = bases[0] if bases[0] in fitting else bases[-1]
        grows = fitting == [Basis.CEILING]
        hardware = fit.hardware_on(trial.room, name, member.needs, workload.pods, grows=grows)
        trial.assign(workload, Choice(name, Decision(basis, grows, (("nominated", 1),)), hardware))
        scope = scope.beside(start.pool.targets[name])
    return (trial.assignments if is_ready else []), False


def _elsewhere(start: Trial, claim: Claim) -> list[Assignment]:
    index, found = start.index, find_targets(start, with_any_model(start.index, claim))
    if found or len(claim.members) > 1 or claim.first.key not in index.nominees.starving:
        return found
    # It evicted nobody, so nothing keeps it from a target that must be probed first.
    scope = replace(scope_of(index, claim.first), unsafe=claim.scope.unsafe)
    return find_targets(start, claim_alone(index, claim.first, scope))


def _without_later_nominees(start: Trial, claim: Claim) -> Trial:
    """A fork in which only earlier nominees hold room on the claim's targets."""
    trial, order, nominees = start.fork(), order_of(claim.first), start.index.nominees
    own = {member.workload.key for member in claim.members}
    for name in {member.workload.target or "" for member in claim.members}:
        trial.room.free(name, nominees.held_after(name, order))
        trial.room.free_parts(name, (key for key in nominees.after(name, order) if key not in own))
    for member in claim.members[1:]:  # `start` has given their room back already.
        trial.room.free(member.workload.target or "", holds(member.workload).occupied, -1)
    return trial
