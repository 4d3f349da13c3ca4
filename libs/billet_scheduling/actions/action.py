"""What every action shares: how it is woken, and how much it may do in one round.

Nothing may wait that would fit, and yet a round must not retry everything that waits. So an action
does its work once, and then sleeps until something happens that could change the outcome:

1. The index sees each change to the pool, whether a rule made it here or another service stored
   it, and reports what kind it was (`index.changes`).
2. Each action lists in `wakes_on` the kinds that matter to it, and is due again when one comes.
   `allocate` and `nominees` are more exact: each workload sleeps on its own topics, most of which
   come from the `depends_on` of its filters.
3. An action that is waiting for a time sets the alarm. When that goes off, `Change.TIME` is
   reported, and whoever still waits for a later time sets the alarm again.
4. At the end of a round, the pool is marked `attentive` if any action `is_waiting`. Only then do
   the other services ask for a round when they store a fact.

Waking too often only wastes time, while a missed wake-up leaves a workload waiting for good. So the
simulation checks, whenever a pool is at rest, that a new index finds nothing to do.

A round holds the pool's lock, so it must be short. An action charges all its work with `spend`,
whether or not that work bears fruit. When its steps run out it stops, and goes on from there in the
next round. One step is about the work of choosing one target.
"""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import lru_cache
from typing import ClassVar, TypeVar

from msgspec import Struct

from billet_scheduling.index.changes import Change, Listener, Topic
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.time import Alarm
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.filters import recheck_at, topics_of
from billet_scheduling.select.filters.filter import terms_of
from billet_scheduling.select.scope import scope_of

_Item = TypeVar("_Item")

_MOST_TERMS = 256
_OF_TARGETS: set[Topic] = {Change.ROOM, Change.RELEASING, Change.ELIGIBILITY, Change.STORES}
_OF_POOL: set[Topic] = {Change.QUEUES, Change.DEFAULT_SIZE, Change.PAUSE, Change.TIME}
MAY_GIVE_ROOM = frozenset(_OF_TARGETS | _OF_POOL | {Change.HOLD_ENDED, Change.HOLD_BEGAN})
"""The changes after which an eviction or a move that was impossible may have become possible."""


class AtWork(Struct):
    """What a round is doing. If it fails or takes too long, this tells what to set aside."""

    action: str | None = None
    workload: Workload | None = None


class Context(Struct, frozen=True):
    """What the actions of one pool share."""

    index: PoolIndex
    alarm: Alarm
    steps_spent: defaultdict[str, float]
    """By each action, in this round."""
    at_work: AtWork
    actions: list["Action"] = []


class Action(Listener, ABC):
    """Creating one adds it to the context's actions and to the index's listeners."""

    name: ClassVar[str]
    wakes_on: ClassVar[frozenset[Topic]] = frozenset()
    steps_per_round = 1000
    """Steps, unlike time, are the same on every run. Only a slow round is cut short by time."""

    def __init__(self, context: Context) -> None:
        self.index, self.pool, self.alarm = context.index, context.index.pool, context.alarm
        self.is_due = True
        self._steps_spent, self._at_work = context.steps_spent, context.at_work
        self._topics_of_terms = lru_cache(_MOST_TERMS)(topics_of)
        context.actions.append(self)
        context.index.listen(self)

    @abstractmethod
    def run(self) -> bool:
        """Do what is due. False if it ran out of steps, and must go on in the next round."""

    @property
    def is_waiting(self) -> bool:
        """Whether a fact that another service stores could give it something to do."""
        return False

    def notice(self, topics: set[Topic]) -> None:
        if not self.is_due and not self.wakes_on.isdisjoint(topics):
            self.is_due = True

    def take_due(self) -> bool:
        """Whether it is due. It is not any more, until something wakes it again."""
        was_due, self.is_due = self.is_due, False
        return was_due

    @property
    def has_steps(self) -> bool:
        return self._steps_spent[self.name] < self.steps_per_round

    def spend(self, steps: float = 1) -> None:
        if cover := self.index.cover:
            steps += cover.take_steps()
        self._steps_spent[self.name] += steps

    def take_turns(self, line: deque[_Item]) -> Iterator[_Item]:
        """Take items from the front of a line, at a step each, for as long as the steps last."""
        while line and self.has_steps:
            self.spend()
            yield line.popleft()

    def work_on(self, workload: Workload | None) -> None:
        """Say whose turn it is, so that a rule which fails costs only that workload its turn."""
        self._at_work.workload = workload

    def is_time(self, at: int) -> bool:
        """Whether that time has come. If it has not, the alarm is set for it."""
        if at > self.pool.now:
            self.alarm.set(at)
        return at <= self.pool.now

    def watch_filters(self, workload: Workload) -> set[Topic]:
        """What can change its filters' verdicts. If time can, this also sets the alarm."""
        terms = terms_of(workload, scope_of(self.index, workload), self.pool.now)
        topics = set(self._topics_of_terms(terms))
        self.alarm.set(recheck_at(topics, self.pool.now))
        return topics
