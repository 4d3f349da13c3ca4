"""The room that is on its way: what is being evicted, or is leaving and still listed."""

from collections import defaultdict

from billet_scheduling.model.amounts import Amounts, add_to
from billet_scheduling.model.holds import Releasing
from billet_scheduling.model.target import Target
from billet_scheduling.model.time import NEVER
from billet_scheduling.state.pool import Pool, WorkloadChange


class ReleasingRoom:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._on: defaultdict[str, dict[tuple[str, bool], Releasing]] = defaultdict(dict)

    def on(self, target: Target) -> tuple[Amounts, Amounts, int]:
        """Its sum on a target, the part that is leaving, and when the first of it expires."""
        total: Amounts = {}
        leaving: Amounts = {}
        expiry = NEVER
        for (key, _), room in self._on[target.name].items():
            until = room.since + self._pool.policy.eviction_timeout_us
            if until > self._pool.now and (not room.has_left or target.report.lists(key)):
                add_to(total, room.size)
                add_to(leaving, room.size, room.has_left)
                expiry = min(expiry, until)
        return total, leaving, expiry

    def workload_changed(self, change: WorkloadChange) -> list[str]:
        """Returns the targets whose sums may have changed."""
        key, before, after = change.key, change.old_holds.releasing, change.new_holds.releasing
        for room in before:
            del self._on[room.target][key, room.has_left]
        for room in after:
            self._on[room.target][key, room.has_left] = room
        listing = self._pool.listed_on.get(key, ())
        return [r.target for r in (*before, *after) if not r.has_left or r.target in listing]
