"""Draining: move a target's movable workloads off it, `max_moves` at a time.

The workloads of one target that are alike form a group. If the first has nowhere to go then none
has, and the group sleeps until room is freed that could take it, or a filter's verdict may change.
"""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from heapq import heappop, heappush
from itertools import count

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import MAY_GIVE_ROOM, Action, Context
from billet_scheduling.actions.sleepers import Sleepers
from billet_scheduling.index.changes import Change, Rise, Topic
from billet_scheduling.index.evictable import is_evictable
from billet_scheduling.index.shapes import ShapeGroup, scheduling_key
from billet_scheduling.model.holds import held_needs
from billet_scheduling.model.reasons import EvictionReason
from billet_scheduling.model.workload import PRESENT, Workload
from billet_scheduling.select.movers import MoveTerms, may_move_at, with_its_bundle, with_their_gang
from billet_scheduling.select.moves import find_move, has_eligible_destination
from billet_scheduling.select.thresholds import Thresholds
from billet_scheduling.state.min_runtime import safe_until

_STEPS_TO_GROUP_ONE = 0.05
_TERMS = MoveTerms(may_use_reserve=True)


class Drain(Action):
    name = "drain"
    follows = tuple(PRESENT)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._draining: set[str] = set()
        """The targets whose workloads have been taken in."""
        self._moves: Counter[str] = Counter()
        """How many workloads are moving off each of them."""
        self._protected: list[tuple[int, str]] = []
        """A heap of the workloads that may not be moved yet, with the time when they may."""
        self._groups: dict[Hashable, ShapeGroup] = {}
        self._group_of: dict[str, ShapeGroup] = {}
        self._numbers = count()
        self._awake: defaultdict[str, list[tuple[tuple[int, int], int, ShapeGroup]]]
        self._awake = defaultdict(list)
        """For each target, a heap of its groups by turn. An entry is checked when it is taken."""
        self._asleep: set[ShapeGroup] = set()
        self._sleepers = Sleepers[ShapeGroup]()
        self._thresholds = Thresholds()
        self._targets_due: set[str] = set()

    def run(self) -> bool:
        if self.take_due() and self._draining != self.index.targets.draining:
            self._follow_the_draining_targets()
        if self.pool.state.paused:
            return True
        while self._protected and self.is_time(self._protected[0][0]):
            key = heappop(self._protected)[1]
            if key not in self._group_of and (workload := self.pool.workloads.get(key)):
                self._join_if_it_may_move(workload)
        while self._targets_due and self.has_steps:
            for name in sorted(self._targets_due):
                self._start_moves(name)
        return not self._targets_due

    def _start_moves(self, name: str) -> None:
        awake = self._awake[name]
        while awake and self._moves[name] < self.pool.policy.max_moves:
            if not self.has_steps:
                return
            turn, _, group = heappop(awake)
            if not group.members or group in self._asleep:
                continue
            if turn == group.turn:
                self._move_or_sleep(group, name)
            self._put_in_line(group)
        self._targets_due.discard(name)

    def _move_or_sleep(self, group: ShapeGroup, name: str) -> None:
        movers = with_its_bundle(self.index, self._head(group))
        linked = with_their_gang(self.index, movers)
        self.spend(len(linked))
        moves = find_move(self.index, movers, _TERMS)
        under_way, more = self._moves[name], sum(mover.target == name for mover, _ in moves)
        # If more than `max_moves` must go together, they do so when nothing else is leaving.
        if moves and (not under_way or under_way + more <= self.pool.policy.max_moves):
            commit.move(self.index, moves, EvictionReason.DRAIN, f"target {name} is draining")
        else:
            self._sleep(group, linked)

    def _sleep(self, group: ShapeGroup, linked: list[Workload]) -> None:
        """`linked` is the group's first workload, with all that may have to move with it."""
        workload = linked[0]
        topics = self.watch_filters(workload)
        if gang := workload.request.gang:
            topics.add((Change.GANG, gang.name))
        if len(linked) > 1:
            topics |= MAY_GIVE_ROOM
            for mover in linked:
                self.is_time(may_move_at(self.pool, mover, _TERMS))
        elif has_eligible_destination(self.index, workload):
            self._thresholds.add(group)
            if workload.pods:
                topics.add(Change.NODES)
        self._asleep.add(group)
        self._sleepers.sleep(group, topics)

    def _head(self, group: ShapeGroup) -> Workload:
        return self.pool.workloads[group.first_key]

    # Keeping the groups.

    def _follow_the_draining_targets(self) -> None:
        draining = self.index.targets.draining
        for name in sorted(self._draining ^ draining):
            keys = sorted(self.index.holders.on_target[name])
            here = [w for key in keys if (w := self.pool.workloads[key]).target == name]
            self.spend(len(here) * _STEPS_TO_GROUP_ONE)
            if name in draining:
                self._draining.add(name)
            for workload in here:
                self._count(workload, 1 if name in draining else -1)
            if name not in draining:
                self._draining.remove(name)
                self._awake.pop(name, None)
                self._targets_due.discard(name)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if self._draining:
            for workload, sign in ((old, -1), (new, 1)):
                if workload and workload.target in self._draining:
                    self._count(workload, sign)

    def _count(self, workload: Workload, sign: int) -> None:
        assert workload.target
        if workload.moving_to:
            self._moves[workload.target] += sign
            self._targets_due.add(workload.target)
        elif sign > 0:
            self._join_if_it_may_move(workload)
        elif group := self._group_of.pop(workload.key, None):
            del group.members[bisect_left(group.members, (workload.arrival, workload.key))]
            if not group.members:
                del self._groups[group.key]
                self._stop_sleeping(group)

    def _join_if_it_may_move(self, workload: Workload) -> None:
        is_willing = workload.request.movable and is_evictable(workload)
        if not is_willing or workload.target not in self._draining:
            return
        if (until := safe_until(self.pool, workload)) > self.pool.now:
            heappush(self._protected, (until, workload.key))
            return
        needs = held_needs(workload)
        key = (workload.target, tuple(needs.items()), scheduling_key(workload))
        if (group := self._groups.get(key)) is None:
            group = ShapeGroup(next(self._numbers), key, workload.request, needs)
            self._groups[key] = group
        insort(group.members, (workload.arrival, workload.key))
        self._group_of[workload.key] = group
        if group.first_key == workload.key:
            self._put_in_line(group)

    # Sleeping and waking.

    @property
    def is_waiting(self) -> bool:
        return bool(self.index.targets.draining)

    def notice(self, topics: set[Topic]) -> None:
        self.is_due |= Change.ELIGIBILITY in topics
        if self._asleep:
            self._wake(self._sleepers.wake(topics))

    def room_freed(self, rises: list[Rise]) -> None:
        if self._asleep:
            self._wake(list(self._thresholds.crossed_by(rises)))

    def _wake(self, groups: Iterable[ShapeGroup]) -> None:
        for group in groups:
            if group in self._asleep:
                self._stop_sleeping(group)
                self._put_in_line(group)

    def _stop_sleeping(self, group: ShapeGroup) -> None:
        self._asleep.discard(group)
        self._sleepers.forget(group)
        self._thresholds.discard(group)

    def _put_in_line(self, group: ShapeGroup) -> None:
        if group.members and group not in self._asleep:
            name = self._head(group).target or ""
            heappush(self._awake[name], (group.turn, group.number, group))
            self._targets_due.add(name)
