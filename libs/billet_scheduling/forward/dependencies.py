"""Which of the workloads with no known end stand in the way of one that waits."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.index.shapes import scheduling_key
from billet_scheduling.model.amounts import Amounts, add_to, needs_of
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import Workload
from billet_scheduling.select import fit
from billet_scheduling.select.claims import claim_of
from billet_scheduling.select.filters import eligible_for
from billet_scheduling.select.scope import scope_of
from billet_scheduling.select.trial import Trial
from billet_scheduling.select.try_claim import try_claim


class OpenEnded(NamedTuple):
    """A workload with no known end, and the time in the run from which it is on a target."""

    workload: Workload
    since: int


def has_no_known_end(workload: Workload, now: int) -> bool:
    """Whether it has no duration, or has overrun it."""
    if workload.ends_at is not None:
        return workload.ends_at <= now
    return workload.request.duration_us is None and workload.phase != "released"


class _Wants(Struct, frozen=True, eq=False):
    """What workloads of one shape could use, if no other held anything."""

    needs: Amounts
    targets: frozenset[str]
    queues: frozenset[str]
    """If a quota or a limit stops them now, the queues that count against it."""


class Dependencies:
    """It must be made before the pool is run forward, since it notes the state at the start."""

    def __init__(self, index: PoolIndex, keys: Collection[str]) -> None:
        pool = index.pool
        self._wants: dict[str, _Wants | None] = {}
        self._found: dict[tuple[_Wants | None, int], list[OpenEnded]] = {}
        self._room_if_emptied: dict[str, Amounts] = {}
        self._start = pool.now
        self._ending = [w for w in pool.workloads.values() if (w.ends_at or 0) > pool.now]
        if not any(has_no_known_end(workload, pool.now) for workload in pool.workloads.values()):
            return
        index.refresh()
        emptied = Trial(index).give_back(w for w in pool.workloads.values() if w.held_targets)
        needed = {resource for key in keys for resource in pool.size_of(pool.workloads[key])}
        self._room_if_emptied = {
            name: fit.available_on(emptied.room, name, needed, pool.policy.widest_basis)
            for name in index.targets.names
        }
        by_shape: dict[object, _Wants | None] = {}
        for key in keys:
            workload = pool.workloads[key]
            if (shape := (workload.phase, scheduling_key(workload))) not in by_shape:
                by_shape[shape] = _wants_of(emptied, workload)
            self._wants[key] = by_shape[shape]

    def of(self, key: str, open_ended: Sequence[OpenEnded], starts_at: int) -> list[OpenEnded]:
        """`starts_at` is its start if none of them ends. Empty if their ends would not help it."""
        wants = self._wants.get(key)
        if wants is None and starts_at == NEVER:
            return []
        if (wants, starts_at) not in self._found:
            by_key = {
                one.workload.key: one
                for one in open_ended
                if one.since < starts_at or one.since == self._start
            }
            earlier = list(by_key.values())
            in_the_way = self._in_the_way(wants, earlier, starts_at) if wants else []
            # If none is in its own way, any of them may be holding up those ahead of it.
            self._found[wants, starts_at] = in_the_way or earlier
        found = self._found[wants, starts_at]
        return found if starts_at == NEVER else [one for one in found if one.workload.key != key]

    def _in_the_way(
        self, wants: _Wants, earlier: Collection[OpenEnded], starts_at: int
    ) -> list[OpenEnded]:
        """Those that hold its quota, or else room on a target that could then take it."""
        rivals = [one for one in earlier if not wants.needs.keys().isdisjoint(one.workload.size)]
        if in_its_queues := [one for one in rivals if one.workload.request.queue in wants.queues]:
            return in_its_queues
        lasting = defaultdict[str | None, Amounts](dict)
        for workload in self._ending:
            if (workload.ends_at or 0) >= starts_at:
                add_to(lasting[workload.target], workload.size)

        def could_take_it(target: str) -> bool:
            room, kept = self._room_if_emptied[target], lasting[target]
            return all(
                need <= room.get(r, need) - kept.get(r, 0) for r, need in wants.needs.items()
            )

        large_enough = set(filter(could_take_it, wants.targets))
        return [one for one in rivals if one.workload.target in large_enough] or rivals


def _wants_of(emptied: Trial, workload: Workload) -> _Wants | None:
    """None if it could not start even then."""
    index, tree = emptied.index, emptied.index.queues
    group = index.waiting.group_of.get(workload.key)
    if index.pool.state.paused or (group and not try_claim(emptied, claim_of(index, group))):
        return None
    needs = needs_of(index.pool.size_of(workload))
    excesses = Trial(index).excesses(workload, index.waiting.needs_to_serve(group)) if group else []
    full = {excess.queue for excess in excesses}
    rows = np.flatnonzero(eligible_for(emptied.room, workload, scope_of(index, workload)))
    targets = frozenset(index.targets.names[row] for row in rows.tolist())
    queues = [name for name in tree.queues if full.intersection(tree.path(name))] if tree else []
    return _Wants(needs, targets, frozenset(queues))
