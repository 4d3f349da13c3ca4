"""Backfill: place workloads that fit nowhere else in held room, if that delays nobody."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import MAY_GIVE_ROOM, Action, Context
from billet_scheduling.index.changes import Change
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.workload import Loan, Workload
from billet_scheduling.select.claims import Claim, claim_in_held_room
from billet_scheduling.select.holding.held_room import HeldRoom
from billet_scheduling.select.serving_order import in_order
from billet_scheduling.select.trial import Trial
from billet_scheduling.select.try_claim import try_claim

_STEPS_TO_LOOK_AT_ONE = 0.01

_Member = tuple[int, int, str]
"""A waiting workload's duration, arrival and key."""


class Backfill(Action):
    """It goes down the line twice: first for spare room, then for room that must be given back."""

    name = "backfill"
    follows = ("waiting", "nominated")
    wakes_on = MAY_GIVE_ROOM | {Change.COVER}

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._changed: set[ShapeGroup] = set()
        self._for_spare: set[ShapeGroup] = set()
        self._for_loans: set[ShapeGroup] = set()
        """The groups that the pass under way has yet to try."""
        self._shortest_first: defaultdict[ShapeGroup, list[_Member]] = defaultdict(list)
        """A duration is no part of a shape, or each workload would have a group of its own."""
        self._listed: dict[str, tuple[ShapeGroup, _Member]] = {}

    def run(self) -> bool:
        while self._has_work and self.has_steps:
            held = HeldRoom(self.index)
            if held.loan is None:
                self.is_due, self._changed = False, set()
                self._for_spare, self._for_loans = set(), set()
                break
            self.spend(len(held.on_target) * _STEPS_TO_LOOK_AT_ONE)
            if not (self._for_spare or self._for_loans):
                self._begin_pass(held)
            self._serve(self._for_spare, held, None)
            self._serve(self._for_loans, held, held.loan)
        return not self._has_work

    @property
    def _has_work(self) -> bool:
        if not self.index.nominees.starving or self.pool.state.paused:
            return False
        return bool(self.is_due or self._changed or self._for_spare or self._for_loans)

    def _begin_pass(self, held: HeldRoom) -> None:
        groups = self.index.waiting.groups.values() if self.take_due() else self._changed
        self.spend(len(groups) * _STEPS_TO_LOOK_AT_ONE)
        fits_held = held.size_test(held.on_target)
        self._for_loans = {group for group in groups if group.members and fits_held(group.needs)}
        if self._for_loans:
            fits_spare = held.size_test(held.spare)
            self._for_spare = {group for group in self._for_loans if fits_spare(group.needs)}
        self._changed = set()

    def _serve(self, untried: set[ShapeGroup], held: HeldRoom, loan: Loan | None) -> None:
        if not (untried and self.has_steps):
            return
        self.spend(len(untried) * _STEPS_TO_LOOK_AT_ONE)
        whole = {self._ending_by(loan, group) if loan else group: group for group in untried}
        line, new_trial = set(whole), held.with_all_of_it if loan else held.with_what_is_spare
        untried.intersection_update(group for part, group in whole.items() if part.members)
        for part in in_order(self.index, line):
            head = self.index.waiting.head(part)
            if head.phase != "waiting":
                del part.members[0]
            elif whole[part] not in untried:
                line.discard(part)
            elif not self._place(self._claim_of(whole[part], head, held, loan), new_trial, loan):
                untried.difference_update(self.index.waiting.with_its_gang(whole[part]))
            if not self.has_steps:
                return
        untried.clear()

    def _ending_by(self, loan: Loan, group: ShapeGroup) -> ShapeGroup:
        """The group, with only those of its members that would end in time."""
        members = self._shortest_first.get(group, [])
        count = bisect_left(members, (loan.until - self.pool.now + 1,))
        self.spend(count * _STEPS_TO_LOOK_AT_ONE)
        return replace(group, members=sorted(member[1:] for member in members[:count]))

    def _claim_of(
        self, group: ShapeGroup, head: Workload, held: HeldRoom, loan: Loan | None
    ) -> Claim:
        self.work_on(head)
        claim = claim_in_held_room(self.index, group, head)
        if loan is None:
            return claim
        return replace(claim, members=[m for m in claim.members if held.may_borrow(m.workload)])

    def _place(self, claim: Claim, new_trial: Callable[[], Trial], loan: Loan | None) -> bool:
        self.spend(len(claim.members) + len(self.index.nominees.starving) * _STEPS_TO_LOOK_AT_ONE)
        is_whole = len(claim.members) >= claim.count and not claim.first.fault
        found = try_claim(new_trial(), claim) if is_whole else []
        if found:
            commit.place(self.index, found, loan)
            self.is_due = True  # If it ends in time, it may have made other room spare.
        self.work_on(None)
        return bool(found)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old and old.key in self._listed:
            group, member = self._listed.pop(old.key)
            members = self._shortest_first[group]
            del members[bisect_left(members, member)]
            if not members:
                del self._shortest_first[group]
        if new and new.phase == "nominated":
            self.is_due = True
        elif new and new.phase == "waiting":
            group = self.index.waiting.group_of[new.key]
            if self.index.nominees.starving:
                self._changed.add(group)
            if new.request.duration_us is not None and not new.overran:
                member = new.request.duration_us, new.arrival, new.key
                self._listed[new.key] = group, member
                insort(self._shortest_first[group], member)
