"""A pool's records, with a log of what changed and of the events to publish."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Protocol, Self, TypeVar

from msgspec import Struct

from billet.events import AnyEvent
from billet_scheduling.model.amounts import Amounts, add_to, larger
from billet_scheduling.model.gang import PlacedGang
from billet_scheduling.model.holds import Holds, holds
from billet_scheduling.model.pool import PoolState
from billet_scheduling.model.queue import Queue
from billet_scheduling.model.sizes import asked_size, moving_size
from billet_scheduling.model.target import NO_REPORT, Target
from billet_scheduling.model.time import EPOCH, to_datetime
from billet_scheduling.model.workload import Workload

_Record = TypeVar("_Record")


class Changes(Struct):
    """What one transaction must store. Each changed record maps to what it was before."""

    state: bool = False
    targets: dict[str, Target | None] = {}
    workloads: dict[str, Workload | None] = {}
    queues: dict[str, Queue | None] = {}
    gangs: dict[str, PlacedGang | None] = {}
    events: list[AnyEvent] = []
    steps: list[tuple[str, Workload | None, Workload | None]] = []
    """Each change of a workload in order, as its key, before and after. `stays` reads them."""
    removes_pool: bool = False
    """This transaction ends the pool's removal."""
    cleared: dict[str, Workload] = {}
    """The workloads that `Pool.clear` dropped, as they last were. It is not stored."""
    round_at: int | None = None
    """When placement should next run a round, if there is a reason to."""
    free_room: dict[int, Amounts] = {}
    """What the chosen target had free, by the `seq` of each traced decision. It is not stored."""

    @property
    def has_records(self) -> bool:
        return any((self.state, self.targets, self.workloads, self.queues, self.gangs))


class WorkloadChange(Struct, frozen=True, gc=False):
    """A workload and its holds, before and after a change. None means that it does not exist."""

    key: str
    old: Workload | None
    new: Workload | None
    old_holds: Holds
    new_holds: Holds


class Observer(Protocol):
    """Is told of each change after it is made, whether by a rule or by a load from the ledger."""

    def state_changed(self, old: PoolState, new: PoolState) -> None: ...
    def target_changed(self, old: Target | None, new: Target) -> None: ...
    def workload_changed(self, change: WorkloadChange) -> None: ...
    def queue_changed(self, name: str) -> None: ...
    def gang_changed(self, name: str) -> None: ...
    def close(self) -> None: ...


class Pool:
    """All of a pool's records, or the slice of them that a batch of facts touches.

    Records are immutable. Rules replace them with `put_*`, which logs the change; the ledger
    brings in stored ones with `load_*`, which does not. None stands for a removed record.

    Even a whole pool lacks its archived workloads, of which there may be millions. Whoever runs a
    rule or a view must first `recall` those that it names.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.now = 0
        self.time = EPOCH
        self.seq = 0
        self.state = PoolState()
        self.policy = self.state.policy
        self.default_size: Amounts = {}
        self.targets: dict[str, Target] = {}
        self.workloads: dict[str, Workload] = {}
        self.archived = 0
        """How many more workloads the ledger has. All of them are released."""
        self.queues: dict[str, Queue] = {}
        self.gangs: dict[str, PlacedGang] = {}
        self.changes = Changes()
        self.observer: Observer | None = None
        self.is_traced: Callable[[Pool, Workload], bool] | None = None
        """Whether to note `Changes.free_room` for a workload. None while tracing is off."""

        self._large_targets: list[Target] = []
        self.shards: dict[str, str] = {}
        self.stores: Counter[str] = Counter()
        """For each shared resource, how many targets report it."""
        self.listed_on: dict[str, tuple[str, ...]] = {}
        """For each workload key, the targets whose last current report lists it."""
        self.reserved: defaultdict[str, Amounts] = defaultdict(dict)
        """For each target, the sum of its reservations."""
        self.reservations: defaultdict[str, set[str]] = defaultdict(set)
        """For each target, the keys of the workloads that are reserved there as a whole."""
        self.watchers: defaultdict[str, set[str]] = defaultdict(set)
        """For each target, the keys of the workloads that have it among their `watched`."""

    def observe(self, observer: Observer | None) -> None:
        """Replace the observer. The old one is closed, so that it is freed without a collection."""
        if self.observer:
            self.observer.close()
        self.observer = observer

    def begin(self, now: int) -> None:
        """Start a transaction at this time, with an empty log."""
        self.now, self.time = now, to_datetime(now)
        self.changes = Changes()

    def next_seq(self) -> int:
        # Following the clock keeps `seq` rising after a restore from an older backup.
        self.seq = max(self.seq + 1, self.now)
        return self.seq

    def emit(self, kind: type[AnyEvent], /, **fields: Any) -> AnyEvent:
        """Send an event with the next `seq`. A workload's own events go through `announce`."""
        event = kind(pool=self.name, time=self.time, seq=self.next_seq(), **fields)
        self.changes.events.append(event)
        return event

    def wake_placement(self) -> None:
        self.changes.round_at = self.now

    def wake_placement_if_waiting(self) -> None:
        """Wake placement, unless it has nothing waiting that a fact could help."""
        if self.state.attentive:
            self.wake_placement()

    def live_target(self, name: str) -> Target | None:
        target = self.targets.get(name)
        return None if target is None or target.removed else target

    def is_fresh(self, target: Target) -> bool:
        """Whether its figures and lists can be relied on."""
        return target.current and not self.is_stale(target)

    def is_stale(self, target: Target) -> bool:
        """A target that was lately reported as down is neither fresh nor stale."""
        now = self.now
        return now >= target.stale_at(self.policy.report_ttl_us) or target.is_dated_ahead(now)

    def size_of(self, workload: Workload) -> Amounts:
        """Its size, or if it waits, the one that it would get now."""
        if workload.phase != "waiting":
            return workload.size
        stated = asked_size(workload)
        size = self.default_size | stated if self.default_size else stated
        return larger(size, workload.reported) if workload.reported else size

    def size_to_place(self, workload: Workload) -> Amounts:
        """What it would take on a target that it does not have yet."""
        return self.size_of(workload) if workload.phase == "waiting" else moving_size(workload)

    def copy(self) -> Self:
        """A pool that can be changed without touching this one."""
        copy = type(self)(self.name)
        copy.seq, copy.archived = self.seq, self.archived
        copy.begin(self.now)
        copy.load_state(self.state)
        copy.queues, copy.gangs = dict(self.queues), dict(self.gangs)
        for target in self.targets.values():
            copy.load_target(target)
        for key, workload in self.workloads.items():
            copy.load_workload(key, workload)
        return copy

    def clear(self) -> None:
        """Drop every record, and the observer. It cannot be stored, so it is only for a copy."""
        self.observe(None)
        self.changes.cleared |= self.workloads
        self.archived = 0
        for records in (self.targets, self.workloads, self.queues, self.gangs):
            records.clear()
        for derived in (self.shards, self.listed_on, self.reserved, self.reservations):
            derived.clear()
        self.watchers.clear()
        self.stores.clear()

    def put_state(self, state: PoolState) -> None:
        self.changes.state = True
        self.load_state(state)

    def put_target(self, target: Target) -> None:
        self.changes.targets.setdefault(target.name, self.targets.get(target.name))
        self.load_target(target)

    def put_workload(self, key: str, workload: Workload | None) -> None:
        old = self.workloads.get(key)
        self.changes.workloads.setdefault(key, old)
        self.changes.steps.append((key, old, workload))
        self.load_workload(key, workload)

    def put_queue(self, name: str, queue: Queue | None) -> None:
        self.changes.queues.setdefault(name, self.queues.get(name))
        self.load_queue(name, queue)

    def put_gang(self, name: str, gang: PlacedGang | None) -> None:
        self.changes.gangs.setdefault(name, self.gangs.get(name))
        self.load_gang(name, gang)

    def load_state(self, state: PoolState) -> None:
        old, self.state, self.policy = self.state, state, state.policy
        learned = {r: state.learned[r] for r in self.policy.learn if r in state.learned}
        self.default_size = self.policy.default_resources | learned
        if self.observer:
            self.observer.state_changed(old, state)

    def load_target(self, target: Target) -> None:
        name = target.name
        old = _swap(self.targets, name, target)
        if old and self.shards.get(old.config.shard) == name:
            del self.shards[old.config.shard]
        if not target.removed:
            self.shards[target.config.shard] = name
        if target.report.shared or (old and old.report.shared):
            self.stores += Counter(target.report.shared.keys())
            self.stores -= Counter(old.report.shared.keys() if old else ())
        gone, come = (old.report if old else NO_REPORT).listing_changes(target.report)
        for key in gone:
            _swap(self.listed_on, key, tuple(t for t in self.listed_on[key] if t != name) or None)
        self._note_listings(name, come)
        if self.observer:
            self.observer.target_changed(old, target)

    def load_large_target(self, target: Target) -> None:
        """For a slice that will not change it. `listed_on` gets only the slice's own workloads."""
        if target.name not in self.targets:
            self.targets[target.name], self.shards[target.config.shard] = target, target.name
            self._large_targets.append(target)
            self._note_listings(target.name, filter(target.report.lists, self.workloads))

    def _note_listings(self, name: str, keys: Iterable[str]) -> None:
        for key in keys:
            self.listed_on[key] = (*self.listed_on.get(key, ()), name)

    def load_workload(self, key: str, workload: Workload | None) -> None:
        old = _swap(self.workloads, key, workload)
        for target in self._large_targets:
            if old is None and target.report.lists(key):
                self._note_listings(target.name, [key])
        change = WorkloadChange(key, old, workload, holds(old), holds(workload))
        if old:
            for name, size in change.old_holds.reserved.items():
                add_to(self.reserved[name], size, -1)
            for name in old.reserved:
                self.reservations[name].remove(key)
            for name in old.watched:
                self.watchers[name].remove(key)
        if workload:
            for name, size in change.new_holds.reserved.items():
                add_to(self.reserved[name], size)
            for name in workload.reserved:
                self.reservations[name].add(key)
            for name in workload.watched:
                self.watchers[name].add(key)
        if self.observer:
            self.observer.workload_changed(change)

    def recall(self, workload: Workload) -> None:
        """Bring in an archived workload. No index holds one, so the observer is not told."""
        self.workloads[workload.key] = workload
        self.archived -= 1
        for name in workload.watched:
            self.watchers[name].add(workload.key)

    def drop_archived(self, keys: Iterable[str]) -> None:
        """Let go of those of these workloads that are archived. It is the reverse of `recall`."""
        for key in keys:
            if (workload := self.workloads.get(key)) and workload.is_archived:
                del self.workloads[key]
                self.archived += 1
                for name in workload.watched:
                    self.watchers[name].remove(key)

    def load_queue(self, name: str, queue: Queue | None) -> None:
        _swap(self.queues, name, queue)
        if self.observer:
            self.observer.queue_changed(name)

    def load_gang(self, name: str, gang: PlacedGang | None) -> None:
        _swap(self.gangs, name, gang)
        if self.observer:
            self.observer.gang_changed(name)


def _swap(records: dict[str, _Record], key: str, record: _Record | None) -> _Record | None:
    """Set or remove a record, and return the one that was there."""
    if record is None:
        return records.pop(key, None)
    old = records.get(key)
    records[key] = record
    return old
