"""`ready_timeout`: evict a placed workload that does not come up, so that it is tried elsewhere."""

from heapq import heappop, heappush

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import Action, Context
from billet_scheduling.model.reasons import EvictionReason
from billet_scheduling.model.time import SECOND
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.trial import Trial, Victim

_STEPS_TO_DROP_ONE = 0.01


class ReadyTimeout(Action):
    name = "ready_timeout"
    follows = ("placed",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._timeout_us = self.pool.policy.ready_timeout_us
        self._due_at: dict[str, int] = {}
        self._earliest_first: list[tuple[int, str]] = []
        """A heap. An entry that is not in `_due_at` any more is dropped when it comes first."""

    def run(self) -> bool:
        heap = self._earliest_first
        while heap and not self.pool.state.paused:
            at, key = heap[0]
            is_wanted = self._due_at.get(key) == at
            if is_wanted and not self.is_time(at):
                break
            if not self.has_steps:
                return False
            heappop(heap)
            self.spend(1 if is_wanted else _STEPS_TO_DROP_ONE)
            if is_wanted:
                self._evict(self.pool.workloads[key])
        return True

    def _evict(self, workload: Workload) -> None:
        assert self._timeout_us and workload.placement and workload.placement.decision
        placement, trial = workload.placement, Trial(self.index)
        rule = f"no report showed it ready within ready_timeout ({self._timeout_us / SECOND:g} s)"
        trial.evict(Victim((workload,), EvictionReason.NOT_READY, rule))
        commit.evict(trial)
        if workload.placement.decision.needs_scale_up and not placement.relocations:
            commit.distrust_ceiling(self.index, placement.target)

    @property
    def is_waiting(self) -> bool:
        """A probe's answer or a move's stop may begin an attempt, and with it a new deadline."""
        return self._timeout_us is not None

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if self._timeout_us is None:
            return
        before = self._due_at.pop(old.key, None) if old else None
        if new is None or new.phase != "placed" or new.has_run:
            return
        if new.placement and new.placement.decision:  # An adopted workload has no deadline.
            self._due_at[new.key] = at = max(new.placement.at + self._timeout_us, new.spared_until)
            if at != before:
                heappush(self._earliest_first, (at, new.key))
