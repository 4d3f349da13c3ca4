"""All the indexes of a whole pool, kept in step with its records."""

from msgspec.structs import replace

from billet.events import Phase
from billet_scheduling.index.changes import Change, Listener, Topic
from billet_scheduling.index.cover import CoverIndex
from billet_scheduling.index.ends import EndIndex
from billet_scheduling.index.evictable import EvictableIndex, is_evictable
from billet_scheduling.index.gangs import GangIndex
from billet_scheduling.index.holders import HolderIndex
from billet_scheduling.index.nominees import NomineeIndex, order_of
from billet_scheduling.index.queues import QueueTree
from billet_scheduling.index.stores import StoreIndex
from billet_scheduling.index.targets import TargetIndex
from billet_scheduling.index.ties import TieIndex
from billet_scheduling.index.waiting import WaitingIndex
from billet_scheduling.model.holds import Holds, holds
from billet_scheduling.model.pool import PoolState
from billet_scheduling.model.target import Target
from billet_scheduling.model.workload import PRESENT, Workload
from billet_scheduling.state.pool import Pool, WorkloadChange


class PoolIndex:
    """Observes a pool, updates its indexes, and tells its listeners what kind of change it saw.

    Workloads are indexed as they change. Targets and queues are cheaper to update in bulk, so they
    wait for `refresh`. Rules never call that: whoever hands them the index does, and so does
    `actions.commit` after each decision.
    """

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.listeners: list[Listener] = []
        self._followers: dict[tuple[Phase | None, Phase | None], list[Listener]] = {}
        self.is_outdated = False
        """The policy changed, or the pool got its first queue or lost its last. Make a new one."""

        self.targets = TargetIndex(pool)
        self.holders = HolderIndex(self.targets)
        self.evictable = EvictableIndex(self.targets)
        self.stores = StoreIndex(self.targets)
        self.cover = CoverIndex() if pool.policy.survive_loss_of is not None else None
        self.nominees = NomineeIndex()
        self.ends = EndIndex()
        """It is kept only under `starvation_after`, since nothing else plans ahead."""
        self.gangs = GangIndex(pool)
        self.queues = QueueTree(self.targets, self.stores) if pool.queues else None
        self.waiting = WaitingIndex(pool, self.gangs, self.queues, self.listeners)

        self._ties: TieIndex | None = None
        self._default_size = pool.default_size
        self._have_queues_changed = False
        for key, workload in pool.workloads.items():
            self._update(WorkloadChange(key, None, workload, holds(None), holds(workload)))
        pool.observe(self)
        self.refresh()

    @property
    def ties(self) -> TieIndex:
        """Only confined requests need it, so it is kept from the first of those on."""
        if self._ties is None:
            self._ties = TieIndex(self.pool.workloads.values())
        return self._ties

    @property
    def guarded(self) -> list[Workload]:
        """The workload, or the members of a gang, that the starvation guard holds room for."""
        return sorted((self.pool.workloads[key] for key in self.nominees.starving), key=order_of)

    def refresh(self) -> None:
        """Take in the changes to targets and queues, and the passing of time."""
        if self._have_queues_changed and self.queues:
            self._have_queues_changed = False
            self.queues.rebuild()
            self.waiting.queues_changed()
            self.notify({Change.QUEUES})
        if self._default_size != self.pool.default_size:
            self._default_size = self.pool.default_size
            self.waiting.default_size_changed()
            self._cover_changed()
            self.notify({Change.DEFAULT_SIZE})
        if changes := self.targets.refresh():
            if self.cover:
                self.cover.answers.clear()
            if changes.topics != {Change.TARGET}:
                self._cover_changed()
            self.notify(changes.topics)
            for listener in self.listeners if changes.rises else ():
                listener.room_freed(changes.rises)
        if (changes or self.stores.by_name) and self.stores.refresh(
            changes.names if changes else ()
        ):
            self.notify({Change.STORES})
        if self.queues and self.queues.refresh(changes.names if changes else ()):
            self.notify({Change.SHARED_ROOM})

    def _cover_changed(self) -> None:
        if self.cover:
            self.cover.answers.clear()
            self.notify({Change.COVER})

    def listen(self, listener: Listener) -> None:
        self.listeners.append(listener)
        self._followers.clear()

    def introduce_workloads(self) -> None:
        """Tell the listeners of the workloads that were there before them."""
        for workload in self.pool.workloads.values():
            for listener in self._followers_of(None, workload.phase):
                listener.workload_changed(None, workload)

    def close(self) -> None:
        """Forget the listeners, which refer back to the index."""
        self.listeners.clear()
        self._followers.clear()

    def notify(self, topics: set[Topic]) -> None:
        for listener in self.listeners:
            listener.notice(topics)

    def state_changed(self, old: PoolState, new: PoolState) -> None:
        self.is_outdated |= old.policy != new.policy
        if old.learned != new.learned:
            self.targets.default_size_changed()
        if old.paused != new.paused:
            self.notify({Change.PAUSE})

    def target_changed(self, old: Target | None, new: Target) -> None:
        self.targets.target_changed(old, new)

    def queue_changed(self, name: str) -> None:
        self._have_queues_changed = True
        self.is_outdated |= bool(self.pool.queues) != bool(self.queues)

    def gang_changed(self, name: str) -> None:
        if not self.is_outdated:
            self.notify(self._update_gang(name))

    def workload_changed(self, change: WorkloadChange) -> None:
        if self.is_outdated:
            return
        old, new = change.old, change.new
        holds_the_same = _has_the_same_hold(old, new)
        topics = self._update(change, holds_the_same=holds_the_same)
        if not holds_the_same:
            topics += self._topics_of(old, new)
        for listener in self._followers_of(old.phase if old else None, new.phase if new else None):
            listener.workload_changed(old, new)
        if topics:
            self.notify(set(topics))
        if self.cover and not holds_the_same and any(one and one.target for one in (old, new)):
            self._cover_changed()

    def _followers_of(self, before: Phase | None, after: Phase | None) -> list[Listener]:
        if (before, after) not in self._followers:
            following = (one for one in self.listeners if {before, after} & {*one.follows})
            self._followers[before, after] = list(following)
        return self._followers[before, after]

    def _update(self, change: WorkloadChange, *, holds_the_same: bool = False) -> list[Topic]:
        old, new = change.old, change.new
        gangs = self.gangs.workload_changed(old, new)
        self.waiting.workload_changed(old, new)
        self.targets.workload_changed(change)
        if self._ties:
            self._ties.workload_changed(old, new)
        if self.stores.by_name:
            self.stores.workload_changed(change)
        if self.cover or not (holds_the_same and _is_only_coming_up(change)):
            if old and change.old_holds.targets:
                self._count(old, change.old_holds, -1)
            if new and change.new_holds.targets:
                self._count(new, change.new_holds, 1)
        return [topic for name in gangs for topic in self._update_gang(name)] if gangs else []

    def _count(self, workload: Workload, held: Holds, sign: int) -> None:
        self.holders.count(workload, held, sign)
        if self.cover:
            self.cover.count(workload, sign)
        if self.pool.policy.starvation_after_us is not None:
            self.ends.count(workload, sign)
        if workload.phase == "nominated":
            self.nominees.count(workload, sign)
        elif is_evictable(workload):
            self.evictable.count(workload, held, sign)
        if self.queues:
            self.queues.count_holds(workload, held, sign)

    def _update_gang(self, name: str) -> set[Topic]:
        topics: set[Topic] = {Change.GANG, (Change.GANG, name)}
        if self.waiting.update_readiness(name):
            topics.add((Change.GANG_READINESS, name))
        return topics

    def _topics_of(self, old: Workload | None, new: Workload | None) -> list[Topic]:
        """What a change to one workload could mean for the others, unless its hold is the same."""
        topics: list[Topic] = []
        if old and old.target:
            topics += [Change.HOLD_ENDED, *_moves_of(old)]
        elif self.queues and not _has_only_a_new_wait(old, new):
            topics.append(Change.DEMAND)
        if new is None or new.target is None:
            return topics

        was_decided = new.phase == "placed" and new.placement and new.placement.decision
        if was_decided and (old is None or old.phase == "waiting"):
            # It took free room, so evicting it again would gain nobody anything. But another
            # workload may have been counting on that room, together with some that is releasing.
            if new.target in self.targets.releasing or new.request.gang:
                topics.append(Change.HOLD_BEGAN)
            if group := new.request.constraints.group:
                topics.append((Change.GROUP_GREW, group))
            if bundle := new.request.constraints.bundle:
                topics.append((Change.BUNDLE_MOVED, bundle))
            return topics
        topics += [Change.HOLD_BEGAN, *_moves_of(new)]
        was_allocated = old and old.is_staying and _charged_as(old) == _charged_as(new)
        if self.queues and new.phase in PRESENT and new.is_staying and not was_allocated:
            topics.append(Change.QUEUE_FILLED)
        return topics


def _moves_of(holder: Workload) -> list[Topic]:
    """Where a workload is affects where the other members of its group, bundle and gang may go."""
    asked, gang = holder.request.constraints, holder.request.gang
    if not (asked.group or asked.bundle or gang):
        return []
    names = {
        Change.GROUP_MOVED: asked.group,
        Change.BUNDLE_MOVED: asked.bundle,
        Change.GANG_MOVED: gang.name if gang else None,
    }
    return [(change, name) for change, name in names.items() if name]


def _charged_as(holder: Workload) -> tuple[object, ...]:
    return holder.request, holder.hardware.models, holder.size


def _has_only_a_new_wait(old: Workload | None, new: Workload | None) -> bool:
    if not (old and new and new.wait and new.phase == "waiting"):
        return False
    told = replace(
        old, wait=new.wait, short_since=new.short_since, seq=new.seq, changed_at=new.changed_at
    )
    return told == new


def _has_the_same_hold(old: Workload | None, new: Workload | None) -> bool:
    if not (old and new and old.target and new.target):
        return False
    return _terms_of_hold(old) == _terms_of_hold(new)


def _is_only_coming_up(change: WorkloadChange) -> bool:
    """Given the same hold: whether a placed workload keeps its attempt and its size.

    Then no index counts it differently. So it is when it is confirmed, and when it begins to run.
    """
    old, new, before, after = change.old, change.new, change.old_holds, change.new_holds
    if not (old and new and old.phase == "placed" and old.attempt == new.attempt):
        return False
    return before.occupied == after.occupied and before.allocated == after.allocated


def _terms_of_hold(holder: Workload) -> tuple[object, ...]:
    """Everything about a workload with a target that matters to a decision.

    Whether it has started to run does not.
    """
    return (
        "placed" if holder.phase == "running" else holder.phase,
        holder.held_targets,
        holder.size,
        holder.resize and (holder.resize.resources, holder.resize.by_move),
        holder.resized,
        holder.hardware,
        holder.request,
        holder.leaves_at,
        holder.spared_until,
        holder.skips,
        holder.departures,
    )
