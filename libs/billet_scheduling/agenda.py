"""What placement keeps in memory for one pool: its index, its actions, and what they have due."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from billet_scheduling.actions.action import Action, AtWork, Context
from billet_scheduling.actions.allocate import Allocate
from billet_scheduling.actions.backfill import Backfill
from billet_scheduling.actions.coming_room import ComingRoom
from billet_scheduling.actions.drain import Drain
from billet_scheduling.actions.gang_records import GangRecords
from billet_scheduling.actions.held_domains import HeldDomains
from billet_scheduling.actions.learn_sizes import LearnSizes
from billet_scheduling.actions.make_room import (
    Consolidation,
    MakeRoom,
    Preempt,
    Reclaim,
    ReclaimAndPreempt,
)
from billet_scheduling.actions.nominees import Nominees
from billet_scheduling.actions.overruns import Overruns
from billet_scheduling.actions.probes import Probes
from billet_scheduling.actions.ready_timeout import ReadyTimeout
from billet_scheduling.actions.rebalance import Rebalance
from billet_scheduling.actions.reclaim_restraints import Restraints
from billet_scheduling.actions.replan import Replan
from billet_scheduling.actions.stale_gangs import StaleGangs
from billet_scheduling.actions.starvation import StarvationGuard
from billet_scheduling.index.changes import Change
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.time import NEVER, Alarm
from billet_scheduling.state.pool import Pool


class Agenda:
    """Nothing in it is stored. A new one has everything due, so it finds whatever is left to do."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.at_work = AtWork()
        self._steps_spent: defaultdict[str, float] = defaultdict(float)
        self._left_out_once: set[str] = set()
        self._start()

    def _start(self) -> None:
        self.index, self._alarm = PoolIndex(self.pool), Alarm()
        self._context = context = Context(self.index, self._alarm, self._steps_spent, self.at_work)
        self.learn_sizes = LearnSizes(context)
        self.restraints = Restraints(context)
        self.gang_records = records = GangRecords(context)
        self.nominees = Nominees(context, records)
        self.held_domains = HeldDomains(context)
        self.probes = Probes(context)
        self.ready_timeout = ReadyTimeout(context)
        self.allocate = Allocate(context)
        self.rebalance = Rebalance(context)
        self.starvation = StarvationGuard(context)
        self.allocate.starving_ahead_of = self.starvation.starving_ahead_of
        self.replan = Replan(context)
        evicting = context, self.allocate, records, ComingRoom(self.index)
        optional: dict[str, Callable[[], Action]] = {
            Allocate.name: lambda: self.allocate,
            Consolidation.name: lambda: Consolidation(*evicting),
            Reclaim.name: lambda: Reclaim(*evicting),
            Preempt.name: lambda: Preempt(*evicting),
            StaleGangs.name: lambda: StaleGangs(context, records),
        }
        names = self.pool.policy.actions.names
        chosen = [optional[name]() for name in names]
        if self.index.queues and Reclaim.name in names and Preempt.name in names:
            after_both = 1 + max(names.index(Reclaim.name), names.index(Preempt.name))
            chosen.insert(after_both, ReclaimAndPreempt(*evicting))
        self.in_order = [*chosen, Drain(context), self.starvation]
        if self.pool.policy.starvation_after_us is not None:
            self.in_order.insert(chosen.index(self.allocate) + 1, Backfill(context))
            self.in_order.append(Overruns(context))
        self.making_room = [action for action in chosen if isinstance(action, MakeRoom)]
        for action in self.making_room:
            action.precedes_allocate = chosen.index(action) < chosen.index(self.allocate)
        self.index.introduce_workloads()

    def begin_round(self, leaving_out: Iterable[str]) -> None:
        """Give every action its steps anew. Those that are named are not run in this round."""
        self._steps_spent.clear()
        self._left_out_once = set(leaving_out)

    def cut_short(self) -> None:
        """Take from the actions the rest of their steps. Another thread may call this.

        `allocate` keeps them until it has begun, so that a plain request is never crowded out.
        """
        for action in self._context.actions:
            if action is not self.allocate or self._steps_spent[action.name]:
                self._steps_spent[action.name] = math.inf

    def may_run(self, action: Action) -> bool:
        """False if the action is set aside."""
        if (fault := self.pool.state.faults.get(action.name)) and not action.is_time(fault.until):
            return False
        return action.name not in self._left_out_once

    def run(self, action: Action, work: Callable[[], bool] | None = None) -> bool:
        """Run an action, or some other `work` of its own, and note meanwhile that it is at work."""
        if (self._left_out_once or self.pool.state.faults) and not self.may_run(action):
            return work is None
        self.at_work.action = action.name
        outcome = work() if work else action.run()
        self.at_work.action = self.at_work.workload = None
        return outcome

    def refresh(self) -> None:
        """Bring the index up to date, and wake the actions that the changes or the time concern."""
        if self.index.is_outdated:
            self._start()
        if self.pool.now >= self._alarm.at:
            self._alarm.at = NEVER
            self.index.notify({Change.TIME})
        self.index.refresh()

    @property
    def is_waiting(self) -> bool:
        """Whether a fact that another service stores could give any action something to do."""
        actions = self._context.actions
        return any(action.is_waiting or not self.may_run(action) for action in actions)

    @property
    def due_at(self) -> int:
        """When time alone will next give an action something to do."""
        learn_at = self.learn_sizes.due_at if self.may_run(self.learn_sizes) else NEVER
        return min(self._alarm.at, self.index.targets.expires_at, learn_at)
