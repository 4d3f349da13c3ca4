"""Letting the victims of `reclaim` evict others again.

A workload that was reclaimed evicts nobody until new input arrives: its claimant or a workload of
its own queue is released, or the pool or a queue is configured. So evictions cannot go in circles.

A released workload may never be in placement's memory, so whoever releases one notes that in the
pool's `last_release`.
"""

from collections import defaultdict
from typing import get_args

from msgspec.structs import replace

from billet.events import Phase
from billet_scheduling.actions.action import Action, Context
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import Workload
from billet_scheduling.state.reservations import store_workload

_STEPS_TO_CHECK_ONE = 0.1


class Restraints(Action):
    name = "restraints"
    follows = get_args(Phase)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._by_claimant: defaultdict[str, set[str]] = defaultdict(set)
        self._by_queue: defaultdict[str, set[str]] = defaultdict(set)
        self._to_check: set[str] = set()
        self._seen = self.pool.state

    def run(self) -> bool:
        if self.pool.state is not self._seen:
            self._take_new_input()
        while self._to_check and self.has_steps:
            self.spend(_STEPS_TO_CHECK_ONE)
            workload = self.pool.workloads[self._to_check.pop()]
            if self._has_had_input(workload):
                store_workload(self.pool, replace(workload, restraint=None))
        last_release = self.pool.state.last_release
        if last_release.keys() != self._by_queue.keys():
            needed = {queue: last_release.get(queue, 0) for queue in sorted(self._by_queue)}
            self.pool.put_state(replace(self.pool.state, last_release=needed))
        return not self._to_check

    def _take_new_input(self) -> None:
        old, new = self._seen, self.pool.state
        self._seen, is_configured = new, old.configured_seq != new.configured_seq
        for queue, keys in self._by_queue.items():
            if is_configured or old.last_release.get(queue) != new.last_release.get(queue):
                self._to_check |= keys

    def _has_had_input(self, workload: Workload) -> bool:
        assert workload.restraint
        pool, queue = self.pool, workload.request.queue
        claimant = pool.workloads.get(workload.restraint.claimant)
        last_input = max(
            pool.state.configured_seq,
            pool.state.last_release.get(queue, 0) if queue in pool.queues else 0,
            # A claimant that was requested anew, or has been archived, was released too.
            max(claimant.released_seq, claimant.arrival) if claimant else NEVER,
        )
        return last_input > workload.restraint.since_seq

    @property
    def is_waiting(self) -> bool:
        return bool(self._by_queue)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old and old.restraint:
            self._to_check.discard(old.key)
            _remove(self._by_claimant, old.restraint.claimant, old.key)
            _remove(self._by_queue, old.request.queue, old.key)
        if new and new.restraint:
            self._to_check.add(new.key)
            self._by_claimant[new.restraint.claimant].add(new.key)
            self._by_queue[new.request.queue].add(new.key)
        is_claimant = old and old.key in self._by_claimant
        if (
            old
            and is_claimant
            and (not new or new.phase == "released" or new.arrival != old.arrival)
        ):
            self._to_check |= self._by_claimant[old.key]


def _remove(index: dict[str, set[str]], under: str, key: str) -> None:
    index[under].remove(key)
    if not index[under]:
        del index[under]
