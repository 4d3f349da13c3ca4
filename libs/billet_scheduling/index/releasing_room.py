"""The room that is on its way: what is being evicted, or is leaving and still listed."""

from collections import defaultdict
from heapq import heappop, heappush

from billet_scheduling.model.amounts import Amounts, add_to
from billet_scheduling.model.holds import Releasing
from billet_scheduling.model.resource_models import groups_by_model, with_models, without_models
from billet_scheduling.model.target import Target
from billet_scheduling.model.time import NEVER
from billet_scheduling.state.pool import Pool, WorkloadChange

_Entry = tuple[str, bool]
"""A workload's key, and whether it has left."""


class _Sums:
    """What one target is releasing. It follows each change, since a target may have thousands."""

    def __init__(self) -> None:
        self.total: Amounts = {}
        self.leaving: Amounts = {}
        self._counted: dict[_Entry, Releasing] = {}
        self._oldest_first: list[tuple[int, _Entry]] = []

    def add(self, key: str, room: Releasing) -> None:
        self._counted[key, room.has_left] = room
        heappush(self._oldest_first, (room.since, (key, room.has_left)))
        self._count(room, 1)

    def discard(self, entry: _Entry) -> None:
        if room := self._counted.pop(entry, None):
            self._count(room, -1)

    def keys(self) -> set[str]:
        return {key for key, _ in self._counted}

    def drop_until(self, time: int) -> int | None:
        """Stop counting what began by this time, and return when the oldest of the rest began."""
        while self._oldest_first:
            since, entry = self._oldest_first[0]
            if (room := self._counted.get(entry)) and room.since == since:
                if since > time:
                    return since
                self.discard(entry)
            heappop(self._oldest_first)
        return None

    def _count(self, room: Releasing, sign: int) -> None:
        add_to(self.total, room.size, sign)
        if room.has_left:
            add_to(self.leaving, room.size, sign)


class ReleasingRoom:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._on: defaultdict[str, dict[_Entry, Releasing]] = defaultdict(dict)
        self._sums: dict[str, _Sums] = {}

    def on(self, target: Target) -> tuple[Amounts, Amounts, int]:
        """Its sum on a target, the part that is leaving, and when the first of it expires."""
        if not self._on.get(target.name):
            self._sums.pop(target.name, None)
            return {}, {}, NEVER
        if (sums := self._sums.get(target.name)) is None:
            sums = self._sums[target.name] = _Sums()
            for (key, _), room in self._on[target.name].items():
                if not room.has_left or target.report.lists(key):
                    sums.add(key, room)
        timeout_us = self._pool.policy.eviction_timeout_us
        oldest = sums.drop_until(self._pool.now - timeout_us)
        total, leaving = (self._in_its_models(target, one) for one in (sums.total, sums.leaving))
        return total, leaving, oldest + timeout_us if oldest else NEVER

    def _in_its_models(self, target: Target, room: Amounts) -> Amounts:
        """A leaving workload keeps its old models, but a target with one model frees that one."""
        room = dict(room)
        for resource, label in self._pool.policy.models.items():
            if len(models := list(groups_by_model(target, resource, label))) == 1:
                room = with_models(without_models(room, {resource: label}), {resource: models[0]})
        return room

    def keys_on(self, name: str) -> set[str]:
        """The workloads that `on` last counted for a target."""
        return self._sums[name].keys() if name in self._sums else set()

    def report_changed(self, name: str) -> None:
        self._sums.pop(name, None)

    def workload_changed(self, change: WorkloadChange) -> list[str]:
        """Returns the targets whose sums may have changed."""
        key, old, new = change.key, change.old_holds.releasing, change.new_holds.releasing
        # Room that stays the same is left alone, or what has timed out would be counted again.
        before, after = [r for r in old if r not in new], [r for r in new if r not in old]
        listing = self._pool.listed_on.get(key, ())
        for room in before:
            del self._on[room.target][key, room.has_left]
            if sums := self._sums.get(room.target):
                sums.discard((key, room.has_left))
        for room in after:
            self._on[room.target][key, room.has_left] = room
            is_counted = not room.has_left or room.target in listing
            if is_counted and (sums := self._sums.get(room.target)):
                sums.add(key, room)
        return [r.target for r in (*before, *after) if not r.has_left or r.target in listing]
