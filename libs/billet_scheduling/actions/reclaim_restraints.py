"""Letting the victims of `reclaim` evict others again.

A workload that was reclaimed evicts nobody until new input arrives: its claimant or a workload of
its own queue is released, or the pool or a queue is configured. So evictions cannot go in circles.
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
        self._configured_seq = self.pool.state.configured_seq
        self._last_release: dict[str, int] = {}
        """For each queue, the `seq` at which one of its workloads was last released."""

    def run(self) -> bool:
        pool = self.pool
        if not self.take_due() and self._configured_seq == pool.state.configured_seq:
            return True
        self._configured_seq = pool.state.configured_seq
        for key in sorted(self._restrained):
            workload = pool.workloads[key]
            assert workload.restraint
            claimant = pool.workloads.get(workload.restraint.claimant)
            last_input = max(
                self._configured_seq,
                self._last_release.get(workload.request.queue, 0),
                # A claimant that was requested anew, or has been forgotten, was released too.
                max(claimant.released_seq, claimant.arrival) if claimant else NEVER,
            )
            if last_input > workload.restraint.since_seq:
                store_workload(pool, replace(workload, restraint=None))
        return True

    @property
    def is_waiting(self) -> bool:
        return bool(self._restrained)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old:
            self._restrained.discard(old.key)
        if new and new.restraint:
            self._restrained.add(new.key)
        if new and new.phase == "released":
            self.is_due = True
            if (queue := new.request.queue) in self.pool.queues:
                self._last_release[queue] = max(new.released_seq, self._last_release.get(queue, 0))
