"""`allocate`: place each waiting workload that fits now, and tell the others why they wait."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from heapq import nsmallest

from msgspec.structs import replace

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import Action, Context
from billet_scheduling.actions.freed_room import FreedRoom
from billet_scheduling.actions.resizes import Resizes
from billet_scheduling.actions.sleepers import Sleepers
from billet_scheduling.index.changes import Change, Rise, Topic
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.fault import HOW_TO_RETRY
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.workload import QUEUED, Wait, Workload
from billet_scheduling.select.claims import Claim, claim_of
from billet_scheduling.select.filters.failover import FAILOVER
from billet_scheduling.select.find_targets import find_targets
from billet_scheduling.select.gang_packing import room_test
from billet_scheduling.select.no_fit import Blocked
from billet_scheduling.select.no_fit_cache import NoFitCache
from billet_scheduling.select.score_cache import ScoreCache
from billet_scheduling.select.serving_order import in_order
from billet_scheduling.select.trial import Assignment, Trial
from billet_scheduling.select.try_claim import try_claim
from billet_scheduling.select.wait_reasons import why_waiting
from billet_scheduling.state.events import announce

_NO_ROOM = frozenset(
    {
        WaitReason.CAPACITY_UNKNOWN,
        WaitReason.INSUFFICIENT_CAPACITY,
        WaitReason.NO_ELIGIBLE_TARGET,
    }
)
_TOLD_AT_ONCE = 1000
_STEPS_TO_SORT_ONE = 0.01
_STEPS_TO_TRY_A_RESIZE = 5


class Allocate(Action):
    name = "allocate"
    follows = ("waiting",)
    steps_per_round = 5000

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.resizes = Resizes(context)
        self.untried: set[ShapeGroup] = set()
        """The groups that are new, or that something other than freed room has woken."""
        self.waits: dict[ShapeGroup, Wait] = {}
        """Why each group had to wait when it was last tried."""
        self.on_blocked: list[Callable[[Iterable[ShapeGroup]], None]] = []
        """These are called with the groups that lack room or quota, which victims might give."""
        self.starving_ahead_of: Callable[[ShapeGroup], list[ShapeGroup]] = lambda _: []
        self.stopped_for: list[ShapeGroup] = []
        """Starving groups ahead of one that fits. The round serves them, and runs this again."""
        self._need_event: defaultdict[ShapeGroup, set[tuple[int, str]]] = defaultdict(set)
        self._never_answered: set[str] = set()
        self._sleepers = Sleepers[ShapeGroup]()
        self._gangs_short: set[ShapeGroup] = set()
        """For these, room for one more member anywhere, or a little more quota, may be enough."""
        self._gangs_to_test: set[ShapeGroup] = set()
        self._room_tests: dict[ShapeGroup, Callable[[], bool]] = {}
        """Trying a large gang is slow, so it is woken for new room only if it passes its test."""
        self._freed = FreedRoom(self.index)
        self._as_it_is = Trial(self.index)
        self._find_targets = partial(find_targets, cache=ScoreCache(self.index))
        self._no_fits = NoFitCache()

    def run(self) -> bool:
        while self._gangs_to_test and self.has_steps:
            self._wake_if_it_may_fit(self._gangs_to_test.pop())
        while self._has_line and self.has_steps and not self.stopped_for:
            self._serve_line()
        return not (self._has_line or self._gangs_to_test)

    @property
    def _has_line(self) -> bool:
        return bool(self.untried or self._freed.woken or self.resizes.untried)

    def _serve_line(self) -> None:
        """Try the groups that are awake, in order, until the steps run out or others wake."""
        line = self.untried | self._freed.woken | self.resizes.untried
        self.spend(len(line) * _STEPS_TO_SORT_ONE)
        for group in in_order(self.index, line):
            has_woken_others = False
            if group in self.untried or (
                group in self._freed.woken and self._freed.may_help(group)
            ):
                self._try_group(group)
            elif group in self._freed.woken:
                self.spend()
                unhelped = self._freed.take_unhelped(group) - self.untried
                line -= unhelped
                self._note_blocked(unhelped)
            elif group in self.resizes.untried:
                self.work_on(self.index.waiting.head(group))
                self.resizes.serve(group)
                self.spend(_STEPS_TO_TRY_A_RESIZE)
                # Its bundle may have moved to where one that was passed over now fits.
                has_woken_others = not line.issuperset(self.untried | self._freed.woken)
            else:
                line.discard(group)
            self.work_on(None)
            if self.stopped_for or has_woken_others or not self.has_steps:
                return
        for groups in (self.untried, self._freed.woken):
            if not groups:
                groups.clear()  # An emptied set keeps its size, and is as slow to loop over.

    def try_now(self, claim: Claim) -> list[Assignment]:
        return try_claim(self._as_it_is, claim, self._find_targets)

    def place_out_of_turn(self, group: ShapeGroup) -> bool:
        """Place as many of a group as fit, whoever is starving. True if none is left."""
        while group.members and self.has_steps:
            self.work_on(self.index.waiting.head(group))
            claim = claim_of(self.index, group)
            self.spend(len(claim.members))
            if not (assignments := self.try_now(claim)):
                break
            commit.place(self.index, assignments)
        return not group.members

    def announce_untried(self) -> None:
        """Send an event for each workload that joined the line in this round and has had none."""
        for key in sorted(self._never_answered):
            announce(self.pool, replace(self.pool.workloads[key], wait=self._why_untried()))
        if self.resizes.untried:
            self.resizes.run()

    def _why_untried(self) -> Wait:
        fault = self.pool.state.faults.get(self.name)
        if fault and fault.until > self.pool.now:
            message = f"nothing is placed: {fault.words}. To try now, {HOW_TO_RETRY}"
            return Wait(WaitReason.SET_ASIDE, message)
        return QUEUED

    def _try_group(self, group: ShapeGroup) -> None:
        self.work_on(self.index.waiting.head(group))
        self._room_tests.pop(group, None)
        claim = claim_of(self.index, group)
        self.spend(len(claim.members))
        if assignments := self.try_now(claim):
            self.stopped_for = self.starving_ahead_of(group)
            if not self.stopped_for:
                commit.place(self.index, assignments)
            return
        self.spend(len(claim.members) + len(self.index.nominees.starving) * _STEPS_TO_SORT_ONE)
        blocked = why_waiting(self._as_it_is, claim, self._no_fits)
        groups = self.index.waiting.with_its_gang(group) if len(claim.members) > 1 else [group]
        for tried in groups:
            self._room_tests.pop(tried, None)
            if self._tell(tried, blocked):
                self._sleep(tried, blocked.wait, leads=tried is groups[0])
        if len(claim.members) > 1 and blocked.wait.reason in _NO_ROOM:
            self._room_tests[groups[0]] = room_test(self._as_it_is.room, claim)

    def _tell(self, group: ShapeGroup, blocked: Blocked) -> bool:
        """Send `workload.waiting` where the reason or causes changed. False if some are left."""
        wait, need_event = blocked.wait, self._need_event[group]
        if not wait.has_same_causes(self.waits.get(group)):
            need_event.update(group.members)
        self.waits[group] = wait
        self.spend(len(need_event) * _STEPS_TO_SORT_ONE)
        for member in nsmallest(_TOLD_AT_ONCE, need_event):
            need_event.remove(member)
            workload = self.pool.workloads[member[1]]
            if not wait.has_same_causes(workload.wait):
                self.spend()
                short_since = _short_since(workload, blocked, self.pool.now)
                announce(self.pool, replace(workload, wait=wait, short_since=short_since))
        return not need_event

    # Sleeping and waking.

    def _sleep(self, group: ShapeGroup, wait: Wait, *, leads: bool) -> None:
        """Leave a group until something could help it. A pause or a queue change wakes them all.

        A gang's groups are tried together, so only the one that `leads` them watches for room.
        """
        gang = group.request.gang
        is_short = wait.reason in _NO_ROOM or wait.reason == WaitReason.QUOTA
        topics: list[Topic] = [(Change.GANG_READINESS, gang.name)] if gang else []
        # One model may lack quota and another room, and a new target may bring a third.
        has_models = not self.pool.policy.models.keys().isdisjoint(group.needs)
        if is_short and has_models:
            topics += [Change.TOTALS, Change.HOLD_ENDED] if self.index.queues else [Change.TOTALS]
        if wait.reason == WaitReason.QUOTA and gang is None and not has_models:
            topics.append(Change.HOLD_ENDED)
        elif is_short:
            topics += self.watch_filters(self.index.waiting.head(group))
            if FAILOVER.cause in wait.detail or (gang and self.index.cover):
                topics.append(Change.COVER)
            if gang or not self.index.stores.by_name.keys().isdisjoint(group.needs):
                topics.append(Change.STORES)
            if gang is None:
                self._freed.watch(group)
                if group.request.constraints.pods:
                    topics.append(Change.NODES)
            elif leads:
                topics.append((Change.GANG_MOVED, gang.name))
                self._gangs_short.add(group)
        self.untried.discard(group)
        self._freed.woken.discard(group)
        self._sleepers.sleep(group, topics)
        if is_short:
            self._note_blocked([group])

    def _note_blocked(self, groups: Iterable[ShapeGroup]) -> None:
        if self.index.evictable.keys:
            for callback in self.on_blocked:
                callback(groups)

    def _wake_if_it_may_fit(self, group: ShapeGroup) -> None:
        self.spend()
        may_fit = None if group in self.untried else self._room_tests.get(group)
        if may_fit is None or may_fit():
            self.untried.add(group)
        else:
            self._gangs_short.add(group)

    @property
    def is_waiting(self) -> bool:
        return bool(self._sleepers)

    def notice(self, topics: set[Topic]) -> None:
        groups = self.index.waiting.groups.values()
        if Change.PAUSE in topics or Change.QUEUES in topics:
            self.untried.update(groups)
        self.untried.update(self._sleepers.wake(topics))
        if Change.ELIGIBILITY in topics:
            self._room_tests.clear()  # Each has noted which rows are eligible.
        if self._gangs_short and (Change.ROOM in topics or Change.HOLD_ENDED in topics):
            self._gangs_to_test |= self._gangs_short
            self._gangs_short.clear()

    def room_freed(self, rises: list[Rise]) -> None:
        self._freed.wake_for(rises)

    def joined_group(self, group: ShapeGroup, workload: Workload) -> None:
        self._need_event[group].add((workload.arrival, workload.key))
        self.untried.add(group)

    def left_group(self, group: ShapeGroup, workload: Workload) -> None:
        self._need_event[group].discard((workload.arrival, workload.key))
        if not group.members:
            del self._need_event[group]
            self.waits.pop(group, None)
            self._room_tests.pop(group, None)
            for groups in (self.untried, self._gangs_short, self._gangs_to_test):
                groups.discard(group)
            self._sleepers.forget(group)
            self._freed.forget(group)

    def needs_changed(self, group: ShapeGroup) -> None:
        self._freed.forget(group)
        self.untried.add(group)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old:
            self._never_answered.discard(old.key)
        if new and new.phase == "waiting":
            group = self.index.waiting.group_of[new.key]
            if new.wait is None:
                self._never_answered.add(new.key)
            if not (new.wait and new.wait.has_same_causes(self.waits.get(group))):
                self.joined_group(group, new)  # It must be tried and told like a new member.


def _short_since(workload: Workload, blocked: Blocked, now: int) -> int | None:
    """The starvation clock. It starts when room is lacking. A gate or a pause resets it.

    A group that sleeps until there is room does not notice that its quota has filled meanwhile,
    and one that a new replica tries does. The clock must be the same in both.
    """
    if blocked.lacks_room:
        return workload.short_since or now
    return workload.short_since if blocked.wait.reason in {*_NO_ROOM, WaitReason.QUOTA} else None
