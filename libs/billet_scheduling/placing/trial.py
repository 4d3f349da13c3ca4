"""A trial: holds and evictions tried on a view of the pool, and kept or thrown away whole."""

from collections.abc import Iterable
from copy import copy
from typing import Self

from msgspec import Struct

from billet_scheduling.model.amounts import Amounts, add_to
from billet_scheduling.model.workload import Workload
from billet_scheduling.placing.board import Board
from billet_scheduling.placing.queues import Excess
from billet_scheduling.placing.ranking import Choice
from billet_scheduling.placing.room import Room
from billet_scheduling.state import lifecycle


class Victim(Struct, frozen=True):
    """One workload, or all of a gang. The one that was picked comes first."""

    workloads: tuple[Workload, ...]
    reason: str
    rule: str
    to: Choice | None = None
    is_last_resort: bool = False


class Trial:
    """Nothing changes until `commit`, so there is nothing to undo."""

    def __init__(self, board: Board, *, hopeful: bool = False) -> None:
        self.board = board
        self.now = Room(board.fleet, board.groups)
        """The room that is free at once."""
        self.room = Room(board.fleet, board.groups, hopeful=True) if hopeful else self.now
        """The room for holds. If hopeful, it has what is on its way, the victims' too."""
        self.allocation: dict[str, Amounts] = {}
        """The change in each queue's allocation."""
        self.held: dict[str, Amounts] = {}
        """The part of that which comes from holds."""
        self.holds: list[tuple[Workload, Choice]] = []
        self.victims: list[Victim] = []
        self.evicted: set[str] = set()

    def fork(self) -> Self:
        twin = copy(self)
        twin.now = self.now.fork()
        twin.room = twin.now if self.room is self.now else self.room.fork()
        twin.allocation, twin.held = dict(self.allocation), dict(self.held)
        twin.holds, twin.victims = list(self.holds), list(self.victims)
        twin.evicted = set(self.evicted)
        return twin

    def give_back(self, workloads: Iterable[Workload]) -> Self:
        """Set aside what these workloads hold now, to see where else they could go."""
        for workload in workloads:
            if workload.target:
                self._hold(workload, workload.target, -1)
        return self

    def hold(self, workload: Workload, choice: Choice) -> None:
        self._hold(workload, choice.target, 1)
        self.holds.append((workload, choice))

    def evict(self, victim: Victim) -> None:
        self.victims.append(victim)
        for workload in victim.workloads:
            assert workload.target
            self.evicted.add(workload.key)
            self.room.free(workload.target, workload.size)
            if victim.to:
                self._take_room(workload, victim.to.target, 1)
            else:
                self._allocate(self.allocation, workload, -1)

    def excesses(self, workload: Workload, needs: Amounts) -> list[Excess]:
        """The limits, or else the quotas, that these needs of a workload would pass."""
        tree, queue = self.board.tree, workload.request.queue
        if tree is None:
            return []
        over_limit = tree.over_limit(queue, needs, self.allocation)
        if over_limit or workload.request.preemptible:
            return over_limit
        # Victims are preemptible, so they make room under a limit but none under a quota.
        return tree.over_quota(queue, needs, self.held)

    def commit(self) -> None:
        """Place the holders; or, if there are victims, evict those and nominate the holders."""
        pool = self.board.pool
        claimant = self.holds[0][0] if self.holds else None
        for victim in self.victims:
            for workload in victim.workloads:
                lifecycle.evict(
                    pool,
                    workload,
                    reason=victim.reason,
                    rule=victim.rule,
                    claimant=claimant,
                    to=victim.to.target if victim.to else None,
                    decision=victim.to.decision if victim.to else None,
                )
        for workload, choice in self.holds:
            if self.victims:
                lifecycle.nominate(pool, workload, choice.target)
            else:
                lifecycle.place(pool, workload, choice.target, choice.decision)
        self.board.sync()

    def _hold(self, workload: Workload, target: str, times: int) -> None:
        self._take_room(workload, target, times)
        self._allocate(self.allocation, workload, times)
        self._allocate(self.held, workload, times)

    def _take_room(self, workload: Workload, target: str, times: int) -> None:
        size, group = self.board.pool.size_of(workload), workload.request.constraints.group
        self.now.hold(target, size, group, times)
        if self.room is not self.now:
            self.room.hold(target, size, group, times)

    def _allocate(self, changes: dict[str, Amounts], workload: Workload, times: int) -> None:
        tree = self.board.tree
        for name in tree.path(workload.request.queue) if tree else ():
            changes[name] = change = dict(changes.get(name, ()))
            add_to(change, self.board.pool.size_of(workload), times)
