"""The workloads that could be evicted or moved, as arrays, to narrow a search for victims."""

from collections.abc import Iterable

import numpy as np

from billet_scheduling.index.columns import Floats, Mask
from billet_scheduling.index.targets import TargetIndex
from billet_scheduling.model.amounts import tally
from billet_scheduling.model.holds import Holds, holds
from billet_scheduling.model.workload import Workload
from billet_scheduling.state.min_runtime import safe_until

_FIELDS = np.dtype(
    [
        *((flag, np.bool_) for flag in ("preemptible", "movable")),
        *((number, np.int64) for number in ("row", "queue", "priority", "attempt", "safe_until")),
    ],
    align=True,
)


def is_evictable(workload: Workload) -> bool:
    return workload.request.is_evictable and workload.phase in ("placed", "running")


class EvictableTable:
    """One slot for each workload. An empty slot is neither preemptible nor movable."""

    def __init__(self, targets: TargetIndex, keys: set[str]) -> None:
        self._pool = targets.pool
        self.rows = targets.rows
        self.keys = [""] * (2 * len(keys) + 64)
        self.slots = np.zeros(len(self.keys), _FIELDS)
        self.queue_codes: dict[str, int] = {}
        """The number that stands for each queue in `slots`."""
        self._slot_of: dict[str, int] = {}
        self._empty = list(range(len(self.keys)))
        self._sizes: dict[str, Floats] = {}
        for key in keys:
            self.add(workload := self._pool.workloads[key], holds(workload))

    def sizes(self, resource: str) -> Floats:
        """How much of a resource the eviction of each slot's workload would free."""
        if resource not in self._sizes:
            self._sizes[resource] = sizes = np.zeros(len(self.keys))
            for key, slot in self._slot_of.items():
                sizes[slot] = holds(self._pool.workloads[key]).occupied.get(resource, 0)
        return self._sizes[resource]

    def among(self, keys: Iterable[str]) -> Mask:
        """The slots of those of these workloads that have one."""
        mask = np.zeros(len(self.keys), np.bool_)
        mask[[self._slot_of[key] for key in keys if key in self._slot_of]] = True
        return mask

    def add(self, workload: Workload, held: Holds) -> bool:
        """False if there is no slot or row for it, so that the table must be made anew."""
        if not self._empty or workload.target not in self.rows:
            return False
        slot = self._slot_of[workload.key] = self._empty.pop()
        request = workload.request
        self.keys[slot] = workload.key
        self.slots[slot] = (
            request.preemptible,
            request.movable,
            self.rows[workload.target],
            self.queue_codes.setdefault(request.queue, len(self.queue_codes)),
            request.priority,
            workload.attempt,
            safe_until(self._pool, workload),
        )
        for resource, sizes in self._sizes.items():
            sizes[slot] = held.occupied.get(resource, 0)
        return True

    def remove(self, key: str) -> None:
        slot = self._slot_of.pop(key)
        self.slots[slot] = 0
        self._empty.append(slot)


class EvictableIndex:
    """Most pools never search for victims, so the table is built only when one does."""

    def __init__(self, targets: TargetIndex) -> None:
        self.keys: set[str] = set()
        self.movable = 0
        self.priorities: dict[int, int] = {}
        """How many are preemptible, by priority."""
        self._targets = targets
        self._table: EvictableTable | None = None

    @property
    def table(self) -> EvictableTable:
        if self._table is None or self._table.rows is not self._targets.rows:
            self._table = EvictableTable(self._targets, self.keys)
        return self._table

    def count(self, workload: Workload, held: Holds, sign: int) -> None:
        (self.keys.add if sign > 0 else self.keys.discard)(workload.key)
        self.movable += sign * workload.request.movable
        if workload.request.preemptible:
            tally(self.priorities, workload.request.priority, sign)
        if self._table and sign < 0:
            self._table.remove(workload.key)
        elif self._table and not self._table.add(workload, held):
            self._table = None
