"""Ending the probes that may not go on, and placing workloads whose probe has said `reserved`.

Placement sync usually places those at once. It leaves them to this action if the answer came too
late, the pool is paused, or the target has changed.
"""

from collections import deque
from collections.abc import Iterator

from msgspec.structs import replace

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import Action, Context
from billet_scheduling.facts.held_target import HeldTarget
from billet_scheduling.index.changes import Change, Topic
from billet_scheduling.model.holds import held_needs
from billet_scheduling.model.workload import PLACELESS, Workload
from billet_scheduling.select.choose import Choice
from billet_scheduling.select.claims import Claim, Member, claim_alone
from billet_scheduling.select.scope import ANYWHERE, Scope
from billet_scheduling.select.trial import Trial
from billet_scheduling.select.try_claim import try_claim
from billet_scheduling.select.wait_reasons import may_keep_its_hold

_STEPS_TO_JUDGE_AN_ANSWER = 5


class Probes(Action):
    name = "probes"
    follows = tuple(PLACELESS)
    wakes_on = frozenset({Change.QUEUES, Change.QUEUE_FILLED, Change.PAUSE})

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._probing: set[str] = set()
        self._to_check: set[str] = set()
        self._answered: set[str] = set()
        self._may_be_overfull = False
        """A report or an adoption may have filled a shared resource."""

    def run(self) -> bool:
        if self._may_be_overfull:
            stores, self._may_be_overfull = self.index.stores, False
            self.is_due |= any((stores.free(name) or 0) < 0 for name in stores.by_name)
        if self.take_due():
            self._to_check |= self._probing
        # If a queue or a target has shrunk, the last in line give up their room first.
        for workload in self._in_line_order(self._to_check, reverse=True):
            self._to_check.discard(workload.key)
            if not self._may_go_on(workload):
                commit.end_probes(self.index, workload, [workload.target or ""], None)
        if self.pool.state.paused:
            return not self._to_check
        for workload in self._in_line_order(self._answered):
            names = sorted(name for name, is_reserved in workload.probes.items() if is_reserved)
            commit.end_probes(self.index, workload, names, self._best_of(workload, names))
        return not (self._to_check or self._answered)

    def _in_line_order(self, keys: set[str], *, reverse: bool = False) -> Iterator[Workload]:
        if not keys or not self.has_steps:
            return
        line = [self.pool.workloads[key] for key in keys]
        line.sort(key=lambda w: w.turn, reverse=reverse)
        for workload in self.take_turns(deque(line)):
            self.work_on(workload)
            yield workload
        self.work_on(None)

    def _may_go_on(self, workload: Workload) -> bool:
        claim = Claim([Member(workload, held_needs(workload))], 1, ANYWHERE)
        if not may_keep_its_hold(Trial(self.index).give_back([workload]), claim):
            return False
        held = workload.target or ""
        could_be_placed = workload.probes[held] and not self.pool.state.paused
        return not could_be_placed or HeldTarget(self.pool, workload, held).is_still_usable()

    def _best_of(self, workload: Workload, names: list[str]) -> Choice | None:
        self.spend(_STEPS_TO_JUDGE_AN_ANSWER)
        held, decision = workload.target or "", workload.probe_decision
        if decision and held in names:
            target = HeldTarget(self.pool, workload, held)
            if target.is_still_usable():
                return Choice(held, *target.as_of_now(decision))
        # Try it on only these targets, as if none of them had said no before.
        skips = {name: skip for name, skip in workload.skips.items() if name not in names}
        claim = claim_alone(self.index, replace(workload, skips=skips), Scope(only=tuple(names)))
        found = try_claim(Trial(self.index).give_back([workload]), claim)
        return found[0].choice if found else None

    @property
    def is_waiting(self) -> bool:
        return bool(self._probing and (self.index.queues or self.index.stores.by_name))

    def notice(self, topics: set[Topic]) -> None:
        super().notice(topics)
        if self._probing and (Change.TARGET in topics or Change.HOLD_BEGAN in topics):
            self._may_be_overfull = True

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old:
            for keys in (self._probing, self._to_check, self._answered):
                keys.discard(old.key)
        if new and new.phase == "probing":
            self._probing.add(new.key)
            self._to_check.add(new.key)
        if new and new.probes and any(new.probes.values()):
            self._answered.add(new.key)
