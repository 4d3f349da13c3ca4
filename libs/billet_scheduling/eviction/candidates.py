"""Which targets are worth searching for victims, estimated for all of them at once.

The estimates leave out gangs and fair shares, so they can only be too optimistic. The exact search
of a target follows them.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from billet_scheduling.eviction.policy import EvictionPolicy
from billet_scheduling.eviction.victims import Cost
from billet_scheduling.index.columns import Floats, Ints, Mask
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.estimates import Shortage, could_fit_after


def victims_could_help(index: PoolIndex) -> Callable[[Amounts], bool]:
    """A quick test of whether some needs could fit even if every evictable workload went."""

    def freed(resource: str) -> Floats:
        table, count = index.evictable.table, len(index.targets.names)
        sizes = table.sizes(resource) * (table.slots["preemptible"] | table.slots["movable"])
        return np.bincount(table.slots["row"], sizes, count)[:count].astype(float)

    return could_fit_after(Availability(index, include_releasing=True), freed)


class Estimate(Struct, frozen=True):
    """A target, with the least that a set of victims there could cost."""

    target: str
    top_priority: int
    fewest: int
    newest_attempt: int

    def may_beat(self, best: Cost, taken_before: int) -> bool:
        at_best = (self.top_priority, taken_before + self.fewest, -self.newest_attempt)
        return at_best < (best.top_priority, best.victims, best.ages[0])


class VictimCandidates:
    """The workloads that one policy might take now, apart from the `exempt` keys."""

    def __init__(self, index: PoolIndex, policy: EvictionPolicy, exempt: Collection[str]) -> None:
        self._pool, self._targets, self._queues = index.pool, index.targets, index.queues
        self._table = table = index.evictable.table
        allowed, safe_until = policy.candidates(table), table.slots["safe_until"]
        if exempt:
            allowed = allowed & ~table.among(exempt)
        is_safe = safe_until > index.pool.now
        self.more_at = int(safe_until[allowed & is_safe].min(initial=NEVER))
        """When a workload that is protected now will become a candidate."""
        self._slots = np.flatnonzero(allowed & ~is_safe)
        self._rows: Ints = table.slots["row"][self._slots]
        self._priorities: Ints = table.slots["priority"][self._slots]

    def __len__(self) -> int:
        return len(self._slots)

    def in_queue(self, queue: str) -> list[Workload]:
        """Those in a queue, or in any queue below it."""
        tree, codes = self._queues, self._table.queue_codes
        inside = [code for name, code in codes.items() if tree and queue in tree.path(name)]
        is_in = np.isin(self._table.slots["queue"][self._slots], inside)
        return self._cheapest_first(self._slots[is_in])

    def on(self, target: str) -> list[Workload]:
        return self._cheapest_first(self._slots[self._rows == self._targets.rows[target]])

    def freed(self, resource: str, top_priority: int = NEVER) -> Floats:
        """What the candidates up to this priority hold on each target, in all."""
        sizes = self._table.sizes(resource)[self._slots] * (self._priorities <= top_priority)
        return np.bincount(self._rows, sizes, len(self._targets.names)).astype(float)

    def estimates(self, room: Availability, needs: Amounts, eligible: Mask) -> Iterator[Estimate]:
        """The targets where enough could be freed, from the lowest possible cost up."""
        shortage, priorities = Shortage(room, needs), np.unique(self._priorities).tolist()
        if not priorities:
            return
        left = eligible.copy()

        def covered(top: int) -> Mask:
            # Where only the parts are short, the totals are covered even with no victim.
            has_any = np.bincount(self._rows[self._priorities <= top], minlength=len(left)) > 0
            return left & has_any & shortage.is_covered_by(partial(self.freed, top_priority=top))

        left &= covered(priorities[-1])
        # The victims' top priority counts most, so go up from the lowest that is enough anywhere.
        while left.any():
            last = len(priorities) - 1
            lowest = bisect_left(priorities, True, hi=last, key=lambda p: bool(covered(p).any()))
            top, priorities = priorities[lowest], priorities[lowest + 1 :]
            rows = np.flatnonzero(covered(top))
            left[rows] = False
            yield from self._fewest_first(rows, shortage, top)

    def _fewest_first(self, rows: Ints, shortage: Shortage, top: int) -> Iterator[Estimate]:
        names, table = self._targets.names, self._table

        def largest(values: Floats | Ints) -> Floats:
            most, chosen = np.zeros(len(names)), values[self._slots] * (self._priorities <= top)
            np.maximum.at(most, self._rows, chosen.astype(float))
            return most

        fewest = shortage.fewest_victims(lambda resource: largest(table.sizes(resource)))[rows]
        newest = largest(table.slots["attempt"])[rows]
        for at in np.lexsort((-newest, fewest)):
            yield Estimate(names[rows[at]], top, int(fewest[at]), int(newest[at]))

    def _cheapest_first(self, slots: Ints) -> list[Workload]:
        workloads = (self._pool.workloads[self._table.keys[slot]] for slot in slots)
        return sorted(workloads, key=lambda w: (w.request.priority, -w.attempt))
