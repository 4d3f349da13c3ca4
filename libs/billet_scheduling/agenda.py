"""What placement keeps in memory for one pool: its index, its actions, and what they have due."""

from collections import Counter
from collections.abc import Callable

from billet_scheduling.actions.action import Action, Context
from billet_scheduling.actions.allocate import Allocate
from billet_scheduling.actions.drain import Drain
from billet_scheduling.actions.gang_records import GangRecords
from billet_scheduling.actions.learn_sizes import LearnSizes
from billet_scheduling.actions.make_room import (
    Consolidation,
    MakeRoom,
    Preempt,
    Reclaim,
    ReclaimAndPreempt,
)
from billet_scheduling.actions.nominees import Nominees
from billet_scheduling.actions.probes import Probes
from billet_scheduling.actions.reclaim_restraints import Restraints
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
        self.steps_spent: Counter[type] = Counter()
        self._start()

    def _start(self) -> None:
        self.index, self._alarm = PoolIndex(self.pool), Alarm()
        self._context = context = Context(self.index, self._alarm, self.steps_spent)
        self.learn_sizes = LearnSizes(context)
        self.restraints = Restraints(context)
        self.gang_records = records = GangRecords(context)
        self.nominees = Nominees(context, records)
        self.probes = Probes(context)
        self.allocate = Allocate(context)
        self.starvation = StarvationGuard(context)
        optional: dict[str, Callable[[], Action]] = {
            Allocate.name: lambda: self.allocate,
            Consolidation.name: lambda: Consolidation(context, self.allocate, records),
            Reclaim.name: lambda: Reclaim(context, self.allocate, records),
            Preempt.name: lambda: Preempt(context, self.allocate, records),
            StaleGangs.name: lambda: StaleGangs(context, records),
        }
        names = self.pool.policy.actions.names
        chosen = [optional[name]() for name in names]
        if self.index.queues and Reclaim.name in names and Preempt.name in names:
            after_both = 1 + max(names.index(Reclaim.name), names.index(Preempt.name))
            chosen.insert(after_both, ReclaimAndPreempt(context, self.allocate, records))
        self.in_order = [*chosen, Drain(context), self.starvation]
        self.making_room = [action for action in chosen if isinstance(action, MakeRoom)]
        for action in self.making_room:
            action.precedes_allocate = chosen.index(action) < chosen.index(self.allocate)
        self.index.introduce_workloads()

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
        return any(action.is_waiting for action in self._context.actions)

    @property
    def due_at(self) -> int:
        """When time alone will next give an action something to do."""
        return min(self._alarm.at, self.index.targets.expires_at, self.learn_sizes.due_at)
