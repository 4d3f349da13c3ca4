"""`stalegangeviction`: evict the rest of a gang that has been short of members for too long."""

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

    def run(self) -> bool:
        pool, records = self.pool, self._records
        records.run()
        is_due, records.short_gangs_changed = self.take_due() or records.short_gangs_changed, False
        if not is_due or pool.state.paused:
            return True
        for name in sorted(records.short):
            members, short_since = self.index.gangs.members[name], pool.gangs[name].short_since or 0
            rest = tuple(pool.workloads[key] for key in sorted(members.placed))
            # A member that is moving cannot be told to stop. `records` tells when its move ends.
            if not rest or any(member.phase == "evicting" for member in rest):
                continue
            stale_at = short_since + pool.policy.stale_gang_after_us
            if not self.is_time(max(stale_at, *(safe_until(pool, member) for member in rest))):
                continue
            if not self.has_steps:
                self.is_due = True
                return False
            self.spend(len(rest))
            rule = f"its gang had fewer than {members.gang.size} members for stale_gang_after"
            trial = Trial(self.index)
            trial.evict(Victim(rest, EvictionReason.STALE_GANG, rule))
            commit.evict(trial)
        return True
