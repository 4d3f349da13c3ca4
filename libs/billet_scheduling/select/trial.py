"""A trial: placements and evictions tried on a view of the pool, then kept or dropped whole."""

from collections.abc import Iterable
from copy import copy
from typing import NamedTuple, Self

from msgspec import Struct

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts, add_to, beyond, total_of
from billet_scheduling.model.holds import held_needs, holds
from billet_scheduling.model.reasons import EvictionReason
from billet_scheduling.model.resource_models import with_models
from billet_scheduling.model.sizes import new_in_stores
from billet_scheduling.model.workload import Workload
from billet_scheduling.parts.footprint import promised_footprint
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.choose import Choice
from billet_scheduling.select.quota import Excess, over_limit, over_quota
from billet_scheduling.select.stores import FullStore, full_store


class Assignment(NamedTuple):
    workload: Workload
    choice: Choice


class Victim(Struct, frozen=True):
    """One workload, or all of a gang. The one that was picked comes first."""

    workloads: tuple[Workload, ...]
    reason: EvictionReason
    rule: str
    """The rule that allows it, in words."""
    to: Choice | None = None
    is_in_quota: bool = False
    """Only `in_quota_reclaim` allows it, so it is taken only if others are not enough."""
    depth: int = 0
    """How many queues its branch of the tree has in common with the claimant's."""


class Trial:
    """It never changes the pool, so there is nothing to undo. `actions.commit` carries it out."""

    def __init__(self, index: PoolIndex, *, include_releasing: bool = False) -> None:
        self.index, self.pool = index, index.pool
        self.room_now = self.room = Availability(index)
        """The room that is free at once, which is all that a move may use."""
        if include_releasing:
            self.room = Availability(index, include_releasing=True)
        self.allocation: dict[str, Amounts] = {}
        """The change in each queue's allocation."""
        self.given_back: tuple[Workload, ...] = ()
        self.assignments: list[Assignment] = []
        self.victims: list[Victim] = []
        self.evicted: set[str] = set()
        self.claimed: Amounts = {}
        """The most that the claim needs in all, if this is a search for victims."""
        self.only_targets_decide = False
        """Its workloads are in their queues and stores already, so neither is asked."""
        self._assigned: dict[str, Amounts] = {}
        self._in_stores: Amounts = {}

    def fork(self) -> Self:
        fork = copy(self)
        fork.room_now = self.room_now.fork()
        fork.room = fork.room_now if self.room is self.room_now else self.room.fork()
        fork.allocation, fork._assigned = dict(self.allocation), dict(self._assigned)
        fork.assignments, fork.victims = list(self.assignments), list(self.victims)
        fork.evicted = set(self.evicted)
        return fork

    def give_back(self, workloads: Iterable[Workload]) -> Self:
        """Set aside what these workloads hold now, to see where else they could go."""
        holders = [(workload, workload.target) for workload in workloads if workload.target]
        for workload, target in holders:
            held = holds(workload)
            self._take_room(workload, target, held.occupied, -1)
            self._count_in_queues(workload, held.allocated, -1)
            for room in self._rooms:
                room.free_parts(target, [workload.key])
                room.set_home(workload, None)
            self._count_in_stores(new_in_stores(workload), -1)
        self.given_back += tuple(workload for workload, _ in holders)
        return self

    def assign(self, workload: Workload, choice: Choice) -> None:
        size = with_models(self.pool.size_to_place(workload), choice.hardware.models)
        self._take_room(workload, choice.target, size, 1)
        self._count_in_queues(workload, size, 1)
        self._take_parts(workload, choice)
        self._count_in_stores(beyond(size, workload.in_stores), 1)
        for room in self._rooms:
            room.set_home(workload, choice.target)
        self.assignments.append(Assignment(workload, choice))

    def evict(self, victim: Victim) -> None:
        self.victims.append(victim)
        for workload in victim.workloads:
            assert workload.target
            self.evicted.add(workload.key)
            self.room.free(workload.target, holds(workload).occupied)
            self.room.free_parts(workload.target, [workload.key])
            for room in self._rooms:
                room.set_home(workload, victim.to.target if victim.to else None)
            if victim.to:
                self._take_room(workload, victim.to.target, held_needs(workload), 1)
                self._take_parts(workload, victim.to)
            else:
                self._allocate(self.allocation, workload, holds(workload).allocated, -1)

    def given_up(self, queue: str) -> Amounts:
        """What the victims in a queue, and in the queues below it, hold."""
        given_up = dict(self._assigned.get(queue, ()))
        add_to(given_up, self.allocation.get(queue, {}), -1)
        return given_up

    def excesses(self, workload: Workload, needs: Amounts) -> list[Excess]:
        """The limits, or else the quotas, that these needs of a workload would exceed."""
        tree, queue = self.index.queues, workload.request.queue
        if tree is None or self.only_targets_decide:
            return []
        limits = self.over_limit(queue, needs)
        if limits or workload.request.preemptible:
            return limits
        # Victims are preemptible, so they make room under a limit but none under a quota.
        return over_quota(tree, queue, needs, self._assigned)

    def full_store(self, wanted: Iterable[tuple[Workload, Amounts]]) -> FullStore | None:
        """A shared resource that has no room for all these needs. A victim frees none of it."""
        if not self.index.stores.by_name or self.only_targets_decide:
            return None
        more = total_of(beyond(needs, workload.in_stores) for workload, needs in wanted)
        return full_store(self.index.stores, more, self._in_stores)

    def _count_in_stores(self, size: Amounts, times: int) -> None:
        if self.index.stores.by_name:
            self._in_stores = dict(self._in_stores)
            add_to(self._in_stores, size, times)

    def over_limit(self, queue: str, needs: Amounts) -> list[Excess]:
        tree = self.index.queues
        return over_limit(tree, queue, needs, self.allocation) if tree else []

    def _count_in_queues(self, workload: Workload, size: Amounts, times: int) -> None:
        self._allocate(self.allocation, workload, size, times)
        self._allocate(self._assigned, workload, size, times)

    def _take_room(self, workload: Workload, target: str, size: Amounts, times: int) -> None:
        for room in self._rooms:
            room.take(target, size, workload.request.constraints.group, times)

    def _take_parts(self, workload: Workload, choice: Choice) -> None:
        if choice.target in self.index.targets.parts.of:
            size = self.pool.size_to_place(workload)
            footprint = promised_footprint(self.pool, size, workload.pods, choice.hardware)
            for room in self._rooms:
                room.take_parts(choice.target, [footprint])

    @property
    def _rooms(self) -> tuple[Availability, ...]:
        return (self.room,) if self.room is self.room_now else (self.room_now, self.room)

    def _allocate(
        self, changes: dict[str, Amounts], workload: Workload, size: Amounts, times: int
    ) -> None:
        tree = self.index.queues
        for name in tree.path(workload.request.queue) if tree else ():
            changes[name] = change = dict(changes.get(name, ()))
            add_to(change, size, times)
