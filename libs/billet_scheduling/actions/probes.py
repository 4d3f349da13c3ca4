"""Probes that may not go on, and those whose `reserved` could not place the workload at once.

That happens if their turn has passed, the pool is paused, or the target has changed.
"""

from msgspec.structs import replace

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import Action, Context
from billet_scheduling.facts.held_target import may_still_use
from billet_scheduling.index.changes import Change
from billet_scheduling.model.workload import PLACELESS, Workload
from billet_scheduling.select.choose import Choice
from billet_scheduling.select.claims import claim_alone
from billet_scheduling.select.scope import ANYWHERE
from billet_scheduling.select.trial import Trial
from billet_scheduling.select.try_claim import try_claim
from billet_scheduling.select.wait_reasons import may_keep_its_hold


class Probes(Action):
    follows = tuple(PLACELESS)
    wakes_on = frozenset({Change.QUEUES, Change.QUEUE_FILLED})

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._probing: set[str] = set()
        self._to_check: set[str] = set()
        self._answered: set[str] = set()

    def run(self) -> bool:
        if self.take_due():
            self._to_check |= self._probing
        if self._to_check:
            self._end_those_that_may_not_go_on()
        if self._answered and not self.pool.state.paused:
            self._place_the_answered()
        return True

    def _end_those_that_may_not_go_on(self) -> None:
        for workload in reversed(self._in_line_order(self._to_check)):
            start = Trial(self.index).give_back([workload])
            if not may_keep_its_hold(start, claim_alone(self.index, workload, ANYWHERE)):
                commit.end_probes(self.index, workload, sorted(workload.probes), None)
        self._to_check.clear()

    def _place_the_answered(self) -> None:
        """Place each such workload there if it still may be, and cancel the probe if not."""
        # If a target has shrunk, the last in line give up their room first.
        for workload in reversed(self._in_line_order(self._answered)):
            held = workload.target if workload.phase == "probing" else None
            if held and workload.probes[held] and not may_still_use(self.pool, workload, held):
                commit.end_probes(self.index, workload, [held], None)
        for workload in self._in_line_order(self._answered):
            names = sorted(name for name, is_reserved in workload.probes.items() if is_reserved)
            commit.end_probes(self.index, workload, names, self._best_of(workload, names))

    def _in_line_order(self, keys: set[str]) -> list[Workload]:
        workloads = (self.pool.workloads[key] for key in keys)
        return sorted(workloads, key=lambda w: (-w.request.priority, w.arrival))

    def _best_of(self, workload: Workload, names: list[str]) -> Choice | None:
        if workload.probe_decision and workload.target in names:
            return Choice(workload.target, workload.probe_decision)  # Its room is still held.
        # Try it as if it selected only these targets, and none of them had said no before.
        skips = {name: skip for name, skip in workload.skips.items() if name not in names}
        selector = (*workload.request.constraints.selector, ("name", tuple(names)))
        constraints = replace(workload.request.constraints, selector=selector)
        there = replace(
            workload, skips=skips, request=replace(workload.request, constraints=constraints)
        )
        start = Trial(self.index).give_back([workload])
        found = try_claim(start, claim_alone(self.index, there, ANYWHERE))
        return found[0].choice if found else None

    @property
    def is_waiting(self) -> bool:
        return bool(self._probing and self.index.queues)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old:
            for keys in (self._probing, self._to_check, self._answered):
                keys.discard(old.key)
        if new and new.phase == "probing":
            self._probing.add(new.key)
            self._to_check.add(new.key)
        if new and new.probes and any(new.probes.values()):
            self._answered.add(new.key)
