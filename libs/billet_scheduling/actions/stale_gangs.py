"""`stalegangeviction`: evict the rest of a gang that has been short of members for too long."""

from collections import deque

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import Action, Context
from billet_scheduling.actions.gang_records import GangRecords
from billet_scheduling.index.changes import Change
from billet_scheduling.model.reasons import EvictionReason
from billet_scheduling.select.trial import Trial, Victim
from billet_scheduling.state.min_runtime import safe_until


class StaleGangs(Action):
    name = "stalegangeviction"
    wakes_on = frozenset({Change.PAUSE, Change.TIME})

    def __init__(self, context: Context, records: GangRecords) -> None:
        super().__init__(context)
        self._records = records
        self._to_check: deque[str] = deque()

    def run(self) -> bool:
        records = self._records
        records.run()
        if self.pool.state.paused:
            return True
        if not self._to_check:
            names = records.short if self.take_due() else records.short_and_changed
            self._to_check.extend(sorted(names))
            records.short_and_changed.clear()
        for name in self.take_turns(self._to_check):
            if name in records.short:
                self._evict_if_stale(name)
        return not (self._to_check or self.is_due or records.short_and_changed)

    def _evict_if_stale(self, name: str) -> None:
        pool, members = self.pool, self.index.gangs.members[name]
        stale_at = (pool.gangs[name].short_since or 0) + pool.policy.stale_gang_after_us
        if not self.is_time(stale_at):
            return
        self.spend(len(members.placed))
        rest = tuple(pool.workloads[key] for key in sorted(members.placed))
        # A member that is moving cannot be told to stop. `records` tells when its move ends.
        if not rest or any(member.phase == "evicting" for member in rest):
            return
        if self.is_time(max(safe_until(pool, member) for member in rest)):
            rule = f"its gang had fewer than {members.gang.size} members for stale_gang_after"
            trial = Trial(self.index)
            trial.evict(Victim(rest, EvictionReason.STALE_GANG, rule))
            commit.evict(trial)
