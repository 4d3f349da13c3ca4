"""The workloads that could be evicted or moved, as columns, to narrow a search for victims."""

from collections.abc import Iterable

import numpy as np

from billet_scheduling.model.workload import Workload
from billet_scheduling.placing.fleet import Fleet, Floats, Mask
from billet_scheduling.state.pool import Pool

_FIELDS = np.dtype(
    [
        *((flag, np.bool_) for flag in ("preemptible", "movable")),
        *((number, np.int64) for number in ("row", "queue", "priority", "attempt", "safe_until")),
    ],
    align=True,
)


def is_evictable(workload: Workload) -> bool:
    request = workload.request
    return (request.preemptible or request.movable) and workload.phase in ("placed", "running")


def safe_until(pool: Pool, workload: Workload) -> int:
    """Until when it is no victim: it is too young, or it has just refused to stop."""
    assert workload.placement
    return max(workload.placement.at + pool.policy.min_runtime_us, workload.spared_until)


class Evictables:
    """One slot for each. An empty slot is neither preemptible nor movable."""

    def __init__(self, fleet: Fleet, keys: set[str]) -> None:
        self._pool = fleet.pool
        self.rows = fleet.rows
        self.keys = [""] * (2 * len(keys) + 64)
        self.table = np.zeros(len(self.keys), _FIELDS)
        self.queue_codes: dict[str, int] = {}
        self._slots: dict[str, int] = {}
        self._empty = list(range(len(self.keys)))
        self._sizes: dict[str, Floats] = {}
        for key in keys:
            self.add(self._pool.workloads[key])

    def sizes(self, resource: str) -> Floats:
        if resource not in self._sizes:
            self._sizes[resource] = sizes = np.zeros(len(self.keys))
            for key, slot in self._slots.items():
                sizes[slot] = self._pool.workloads[key].size.get(resource, 0)
        return self._sizes[resource]

    def among(self, keys: Iterable[str]) -> Mask:
        """The slots of those of these workloads that have one."""
        mask = np.zeros(len(self.keys), np.bool_)
        mask[[self._slots[key] for key in keys if key in self._slots]] = True
        return mask

    def add(self, workload: Workload) -> bool:
        """False if there is no slot or row for it, so that the table must be made anew."""
        if not self._empty or workload.target not in self.rows:
            return False
        slot = self._slots[workload.key] = self._empty.pop()
        request = workload.request
        self.keys[slot] = workload.key
        self.table[slot] = (
            request.preemptible,
            request.movable,
            self.rows[workload.target],
            self.queue_codes.setdefault(request.queue, len(self.queue_codes)),
            request.priority,
            workload.attempt,
            safe_until(self._pool, workload),
        )
        for resource, sizes in self._sizes.items():
            sizes[slot] = workload.size.get(resource, 0)
        return True

    def remove(self, key: str) -> None:
        slot = self._slots.pop(key)
        self.table[slot] = 0
        self._empty.append(slot)
