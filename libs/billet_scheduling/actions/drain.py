"""Draining: move a target's movable workloads off it, `max_moves` at a time."""

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import MAY_GIVE_ROOM, Action
from billet_scheduling.index.evictable import is_evictable
from billet_scheduling.model.reasons import EvictionReason
from billet_scheduling.select.move_destination import destination
from billet_scheduling.select.trial import Trial, Victim
from billet_scheduling.state.min_runtime import safe_until


class Drain(Action):
    wakes_on = MAY_GIVE_ROOM

    def run(self) -> bool:
        if not self.take_due() or self.pool.state.paused:
            return True
        for name in sorted(self.index.targets.draining):
            if not self.has_steps:
                self.is_due = True
                return False
            # Only moves count as steps. They are progress, so the next round gets further.
            self.spend(self._start_moves(name))
        return True

    def _start_moves(self, name: str) -> int:
        pool, keys = self.pool, self.index.holders.on_target[name]
        here = [workload for key in keys if (workload := pool.workloads[key]).target == name]
        allowed = pool.policy.max_moves - sum(workload.moving_to is not None for workload in here)
        movable = (w for w in here if w.request.movable and is_evictable(w))
        moved = 0
        for workload in sorted(movable, key=lambda w: (-w.request.priority, w.arrival)):
            if moved >= allowed:
                break
            if not self.is_time(safe_until(pool, workload)):
                continue
            trial = Trial(self.index)
            if to := destination(trial, workload):
                rule = f"target {name} is draining"
                trial.evict(Victim((workload,), EvictionReason.DRAIN, rule, to))
                commit.evict(trial)
                moved += 1
            else:
                self.watch_filters(workload)
        return moved

    @property
    def is_waiting(self) -> bool:
        return bool(self.index.targets.draining)
