"""Probes that answered `reserved` after their turn had passed, or while the pool was paused."""

from msgspec.structs import replace

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import Action, Context
from billet_scheduling.model.workload import PLACELESS, Workload
from billet_scheduling.select.choose import Choice
from billet_scheduling.select.claims import claim_alone
from billet_scheduling.select.scope import ANYWHERE
from billet_scheduling.select.trial import Trial
from billet_scheduling.select.try_claim import try_claim


class LateProbes(Action):
    follows = tuple(PLACELESS)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._answered: set[str] = set()

    def run(self) -> bool:
        """Place each such workload there if it still fits, and cancel the probe if not."""
        if not self._answered or self.pool.state.paused:
            return True
        answered = (self.pool.workloads[key] for key in self._answered)
        for workload in sorted(answered, key=lambda w: (-w.request.priority, w.arrival)):
            names = sorted(name for name, is_reserved in workload.probes.items() if is_reserved)
            commit.end_probes(self.index, workload, names, self._best_of(workload, names))
        return True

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

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old:
            self._answered.discard(old.key)
        if new and new.probes and any(new.probes.values()):
            self._answered.add(new.key)
