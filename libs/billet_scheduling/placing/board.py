"""The indexes of a whole pool, and the list of what a round has to look at.

The board watches the pool's records. Whoever changes one, a rule here or a writer elsewhere, it
mends its indexes and notes the chores that the change could matter to. So a round with nothing
new costs nothing, however large the pool.
"""

from collections import defaultdict

from billet_scheduling.model.amounts import Amounts, needs_of, total_of
from billet_scheduling.model.pool import PoolState
from billet_scheduling.model.target import Target
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import PRESENT, Workload
from billet_scheduling.placing.crews import Crews
from billet_scheduling.placing.evictables import Evictables, is_evictable
from billet_scheduling.placing.fleet import Fleet, Shift
from billet_scheduling.placing.groups import Groups
from billet_scheduling.placing.line import ANY_ROOM, ELIGIBILITY, QUOTA, Cohort, Line
from billet_scheduling.placing.nominees import Nominees
from billet_scheduling.placing.queues import QueueTree
from billet_scheduling.placing.room import Room
from billet_scheduling.placing.scoreboard import Scoreboard
from billet_scheduling.state.pool import Pool

EVICTING_ACTIONS = ("consolidation", "reclaim", "preempt")
_HELPED_BY_ROOM = (*EVICTING_ACTIONS, "drain", "starvation")
_TIMED = (*_HELPED_BY_ROOM, "stalegangeviction", "nominations")


class Board:
    """Call `sync` before reading it, whenever the pool may have changed."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._index()
        pool.observer = self
        self.sync()

    def _index(self) -> None:
        pool = self.pool
        self.fleet = Fleet(pool)
        self.groups = Groups(self.fleet)
        self.room = Room(self.fleet, self.groups)
        self.scoreboard = Scoreboard(self.room)
        self.tree = QueueTree(self.fleet) if pool.queues else None
        self.crews = Crews(pool)
        self.line = Line(pool, self.crews, self.tree)
        self.nominees = Nominees()
        self.holders: defaultdict[str, set[str]] = defaultdict(set)
        self.evictable: set[str] = set()
        self.draining = {name for name, target in pool.targets.items() if target.draining}
        self.offered: set[str] = set()
        """Workloads with a probe that has answered `reserved`."""
        self.short_gangs: set[str] = set()
        self.restrained: set[str] = set()
        self.last_release: dict[str, int] = {}
        """The `seq` at which each queue last had a workload released."""

        self.due: set[str] = {*_TIMED, "restraints", "learning"}
        """The chores that have something new to look at."""
        self.claimants: dict[str, set[Cohort]] = {
            name: set() for name in pool.policy.actions.names if name in EVICTING_ACTIONS
        }
        """For each of the pool's evicting actions, the cohorts that it has yet to try."""
        self.unfinished: set[str] = set()
        """The chores that ran out of steps."""
        self.alarm = NEVER
        self.starving_at = 0
        """No workload has starved before this time."""
        self.learn_at = 0

        self._evictables: Evictables | None = None
        self._default_size = pool.default_size
        self._is_outdated = self._queues_changed = False
        for workload in pool.workloads.values():
            self._mend_indexes(None, workload)

    def sync(self) -> None:
        """Take in the changes that are cheaper in bulk, and the passing of time."""
        if self._is_outdated:
            self._index()
        if self._queues_changed and self.tree:
            self._queues_changed = False
            self.tree.rebuild()
            self.line.wake_all()
            self.nominees.check_all()
            self.due.update(_HELPED_BY_ROOM)
        if self._default_size != self.pool.default_size:
            self._default_size = self.pool.default_size
            self.fleet.default_size_changed()
            self.line.default_size_changed()
            self.due.update(_HELPED_BY_ROOM)
        if self.pool.now >= self.alarm:
            self.alarm = NEVER
            self.due.update(_TIMED)
        if shift := self.fleet.refresh():
            self._note_shift(shift)

    def take(self, chore: str) -> bool:
        """Whether a chore is due. It is not any more, until something changes again."""
        is_due = chore in self.due
        self.due.discard(chore)
        return is_due

    def remind(self, at: int) -> None:
        """Have the timed chores looked at again by then."""
        self.alarm = min(self.alarm, at)

    @property
    def evictables(self) -> Evictables:
        if self._evictables is None or self._evictables.rows is not self.fleet.rows:
            self._evictables = Evictables(self.fleet, self.evictable)
        return self._evictables

    def needs_to_serve(self, cohort: Cohort) -> Amounts:
        """What serving a cohort's first member takes: its own needs, or those of its gang."""
        gang = cohort.request.gang
        if gang is None or not (missing := self.crews.missing(gang.name)):
            return cohort.needs
        sizes = [mate.needs for mate in self.line.with_its_gang(cohort) for _ in mate.members]
        return needs_of(total_of(sizes[:missing]))

    def state_changed(self, old: PoolState, new: PoolState) -> None:
        self._is_outdated |= old.policy != new.policy
        if old.paused != new.paused:
            self.line.wake_all()
            self.nominees.check_all()
            self.due.update(_TIMED)
        if old.configured_seq != new.configured_seq:
            self.due.add("restraints")

    def target_changed(self, old: Target | None, new: Target) -> None:
        self.fleet.target_changed(old, new)
        (self.draining.add if new.draining else self.draining.discard)(new.name)

    def queue_changed(self, name: str) -> None:
        self._queues_changed = True
        self._is_outdated |= bool(self.pool.queues) != bool(self.tree)

    def gang_changed(self, name: str) -> None:
        self.crews.changed.add(name)
        if not self._is_outdated:
            self.line.gang_changed(name)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if not self._is_outdated:
            self._mend_indexes(old, new)
            self._note_change(old, new)

    # Keeping the indexes.

    def _mend_indexes(self, old: Workload | None, new: Workload | None) -> None:
        gangs = [w.request.gang.name for w in (old, new) if w and w.request.gang]
        if gangs:
            self.crews.workload_changed(old, new)
        self.line.workload_changed(old, new)
        for name in gangs:
            self.line.gang_changed(name)
        self.fleet.workload_changed(old, new)
        if old:
            self._count(old, -1)
        if new:
            self._count(new, 1)
            if new.target is None:
                self._keep_times(new)

    def _count(self, workload: Workload, sign: int) -> None:
        key, note = workload.key, set.add if sign > 0 else set.discard
        if workload.probes and any(workload.probes.values()):
            note(self.offered, key)
        if workload.restraint:
            note(self.restrained, key)
        if workload.target is None:
            return
        for name in workload.held_targets:
            note(self.holders[name], key)
        self.groups.count(workload, sign)
        if self.tree:
            self.tree.count_holder(workload, sign)
        if workload.phase == "nominated":
            self.nominees.count(workload, sign)
        elif is_evictable(workload):
            note(self.evictable, key)
            if self._evictables and sign < 0:
                self._evictables.remove(key)
            elif self._evictables and not self._evictables.add(workload):
                self._evictables = None

    def _keep_times(self, workload: Workload) -> None:
        """When a waiting workload will starve, and when a released one left its queue."""
        patience_us, queue = self.pool.policy.starvation_after_us, workload.request.queue
        if workload.short_since and patience_us is not None:
            self.starving_at = min(self.starving_at, workload.short_since + patience_us)
            self.due.add("starvation")
        if workload.released_seq and queue in self.pool.queues:
            self.last_release[queue] = max(workload.released_seq, self.last_release.get(queue, 0))

    # Working out who a change could matter to.

    def _note_shift(self, shift: Shift) -> None:
        self.due.add("learning")
        self.line.wake_for(shift.rises)
        if shift.eligibility:
            self.line.wake(ELIGIBILITY)
            self.nominees.check_all()
        if shift.risen:
            self.line.wake(ANY_ROOM)
            self.nominees.room_rose(shift.risen)
        if shift.eligibility or shift.risen or shift.coming:
            self.due.update(_HELPED_BY_ROOM)
        elif shift.totals:
            self.due.add("reclaim")

    def _note_change(self, old: Workload | None, new: Workload | None) -> None:
        if new and new.phase == "released":
            self.due.add("restraints")
        if old and old.target:
            if new and _footing(old) == _footing(new):
                return
            self.due.update(_HELPED_BY_ROOM)
            self.line.wake(QUOTA)
            self._note_for_its_kin(old)
        elif self.tree:
            self.due.add("reclaim")  # Demand has moved, and with it the shares.
        if new and new.target:
            self._note_holder(old, new)

    def _note_holder(self, old: Workload | None, new: Workload) -> None:
        is_decided = new.placement and new.placement.decision and new.phase == "placed"
        if is_decided and (old is None or old.phase == "waiting"):
            # It took free room, so evicting it again would gain nothing. But another may have been
            # counting on that room, together with some that is on its way.
            if new.target in self.fleet.coming or new.request.gang:
                self.due.update(_HELPED_BY_ROOM)
            if self.nominees.keys and (group := new.request.constraints.group):
                self.nominees.check_group(group)
            return
        self.due.update(_HELPED_BY_ROOM)
        self._note_for_its_kin(new)
        was_counted = old and old.is_staying and old.request == new.request
        if self.tree and new.phase in PRESENT and new.is_staying and not was_counted:
            self.nominees.check_all()  # A fact may have filled their queues.

    def _note_for_its_kin(self, holder: Workload) -> None:
        """Where a workload is bears on where the others of its group and its gang may go."""
        if group := holder.request.constraints.group:
            self.line.wake(("group", group))
            self.nominees.check_group(group)
        if gang := holder.request.gang:
            self.line.wake(("gang", gang.name))


def _footing(holder: Workload) -> tuple[object, ...]:
    """All of a holder that matters to a decision. That it has started to run does not."""
    return (
        "placed" if holder.phase == "running" else holder.phase,
        holder.held_targets,
        holder.size,
        holder.request,
        holder.spared_until,
        holder.skips,
        holder.departures,
    )
