"""The room that the queues divide: what their workloads hold, and what they could still get."""

from collections import defaultdict
from collections.abc import Iterable

from billet_scheduling.index.targets import TargetIndex
from billet_scheduling.model.amounts import Amounts, add_to
from billet_scheduling.model.holds import Holds


class SharedRoom:
    """It leaves out what things outside Billet hold, and what is free on a target that is closed.

    A target is closed if it is cordoned or unhealthy. A stale one keeps its last figures, so that
    an outage of the reports changes no share.
    """

    def __init__(self, targets: TargetIndex) -> None:
        self.totals: Amounts = {}
        self._targets = targets
        self._held: defaultdict[str, Amounts] = defaultdict(dict)
        self._parts: dict[str, Amounts] = {}
        self._dirty: set[str] = set()

    def count(self, held: Holds, sign: int) -> None:
        for name in held.targets:
            add_to(self._held[name], held.occupied, sign)
        self._dirty.update(held.targets)

    def refresh(self, changed_targets: Iterable[str]) -> bool:
        """True if the totals changed."""
        self._dirty.update(changed_targets)
        change: Amounts = {}
        while self._dirty:
            name = self._dirty.pop()
            if (part := self._part_of(name)) != (old := self._parts.get(name, {})):
                self._parts[name] = part
                add_to(change, part)
                add_to(change, old, -1)
        add_to(self.totals, change)
        return bool(change)

    def _part_of(self, name: str) -> Amounts:
        pool, account = self._targets.pool, self._targets.accounts.get(name)
        if account is None:
            return {}
        target, held, part = pool.targets[name], self._held[name], {}
        is_closed = target.is_cordoned or not target.is_healthy
        leaving = self._targets.leaving.get(name, {})
        for resource, limit in account.limits[pool.policy.bases[0]].items():
            own = held.get(resource, 0)
            outside = max(0, account.taken(resource) - own - leaving.get(resource, 0))
            part[resource] = max(0, min(limit - outside, own) if is_closed else limit - outside)
        return part
