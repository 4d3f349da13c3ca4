"""Letting the victims of `reclaim` evict others again.

A workload that was reclaimed evicts nobody until new input arrives: its claimant or a workload of
its own queue is released, or the pool or a queue is configured. So evictions cannot go in circles.

A released workload may never be in placement's memory, so whoever releases one notes that in the
pool's `last_release`.
"""

from typing import get_args

from msgspec.structs import replace

from billet.events import Phase
from billet_scheduling.actions.action import Action, Context
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import Workload
from billet_scheduling.state.reservations import store_workload


class Restraints(Action):
    follows = get_args(Phase)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._restrained: set[str] = set()
        self._seen_input = self._input

    def run(self) -> bool:
        pool = self.pool
        if not self.take_due() and self._seen_input == self._input:
            return True
        configured_seq, last_release = self._input
        for key in sorted(self._restrained):
            workload = pool.workloads[key]
            assert workload.restraint
            claimant = pool.workloads.get(workload.restraint.claimant)
            queue = workload.request.queue
            last_input = max(
                configured_seq,
                last_release.get(queue, 0) if queue in pool.queues else 0,
                # A claimant that was requested anew, or has been archived, was released too.
                max(claimant.released_seq, claimant.arrival) if claimant else NEVER,
            )
            if last_input > workload.restraint.since_seq:
                store_workload(pool, replace(workload, restraint=None))
        queues = sorted({pool.workloads[key].request.queue for key in self._restrained})
        if last_release.keys() != set(queues):
            needed = {queue: last_release.get(queue, 0) for queue in queues}
            pool.put_state(replace(pool.state, last_release=needed))
        self._seen_input = self._input
        return True

    @property
    def _input(self) -> tuple[int, dict[str, int]]:
        return self.pool.state.configured_seq, self.pool.state.last_release

    @property
    def is_waiting(self) -> bool:
        return bool(self._restrained)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old:
            self._restrained.discard(old.key)
        if new and new.restraint:
            self._restrained.add(new.key)
        if old and old.phase != "released":
            # It may be a claimant, which was released, or released and requested again.
            self.is_due |= new is None or new.phase == "released" or new.arrival != old.arrival
