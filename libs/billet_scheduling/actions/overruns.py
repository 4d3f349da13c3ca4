"""Evicting a workload that borrowed held room, and has run past its duration."""

from collections import deque

from billet.subjects import workload_key
from billet_scheduling.actions import commit
from billet_scheduling.actions.action import Action, Context
from billet_scheduling.index.changes import Change
from billet_scheduling.model.workload import PLACELESS, PRESENT, Workload
from billet_scheduling.select.holding.planner import GRACE_US

_STEPS_TO_LOOK_AT_ONE = 0.01
_RULE = "it borrowed held room, and did not end in time"


class Overruns(Action):
    name = "overruns"
    follows = (*PLACELESS, *PRESENT)
    wakes_on = frozenset({Change.PAUSE, Change.TIME})

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._borrowers: set[str] = set()
        self._lenders: set[str] = set()
        """The keys of the workloads whose room they borrowed, and perhaps a few more."""
        self._to_check: deque[str] = deque()

    def run(self) -> bool:
        if not self._to_check and self.has_steps and self.take_due():
            self._begin_pass()
        for key in self.take_turns(self._to_check):
            if key in self._borrowers:
                self._check(self.pool.workloads[key])
        return not (self._to_check or self.is_due)

    def _begin_pass(self) -> None:
        self.spend(len(self._borrowers) * _STEPS_TO_LOOK_AT_ONE)
        self._lenders.clear()
        for key in sorted(self._borrowers):
            borrower = self.pool.workloads[key]
            if lender := self._lender_of(borrower):
                self._lenders.add(lender.key)
            if lender is None or self._has_overrun(borrower, lender):
                self._to_check.append(key)

    def _check(self, borrower: Workload) -> None:
        if (lender := self._lender_of(borrower)) is None:
            commit.end_loan(self.index, borrower)
        elif self._has_overrun(borrower, lender):
            commit.evict_overrun(self.index, self._with_its_gang(borrower), lender, _RULE)

    def _lender_of(self, borrower: Workload) -> Workload | None:
        """None once that workload needs the room no more."""
        assert borrower.loan
        lender = self.pool.workloads.get(workload_key(borrower.loan.held_for))
        return lender if lender and lender.phase in PLACELESS else None

    def _has_overrun(self, borrower: Workload, lender: Workload) -> bool:
        """It is left alone unless its target is still held for the same claim."""
        guarded = self.index.nominees.starving
        if lender.key not in guarded or borrower.phase == "evicting" or self.pool.state.paused:
            return False
        if guarded.isdisjoint(self.index.holders.on_target[borrower.target or ""]):
            return False
        return self.is_time(max((borrower.leaves_at or 0) + GRACE_US, borrower.spared_until))

    def _with_its_gang(self, borrower: Workload) -> list[Workload]:
        """The members that borrowed together cannot go on without each other."""
        gang = borrower.request.gang
        if gang is None or len(placed := self.index.gangs.members[gang.name].placed) > gang.size:
            return [borrower]
        self.spend(len(placed))
        mates = (self.pool.workloads[key] for key in sorted(placed - {borrower.key}))
        return [borrower, *(m for m in mates if m.loan == borrower.loan and m.phase != "evicting")]

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old:
            self._borrowers.discard(old.key)
            self.is_due |= old.key in self._lenders
        if new and (loan := new.loan):
            self._borrowers.add(new.key)
            self.is_due |= not old or _terms(old) != _terms(new)
            self._lenders.add(workload_key(loan.held_for))


def _terms(borrower: Workload) -> tuple[object, ...]:
    return borrower.leaves_at, borrower.target, borrower.phase == "evicting"
