"""The room that the queues divide: what their workloads hold, and what they could still get."""

from collections import defaultdict
from collections.abc import Iterable

from billet_scheduling.index.stores import StoreIndex
from billet_scheduling.index.targets import TargetIndex
from billet_scheduling.model.amounts import Amounts, add_to
from billet_scheduling.model.holds import Holds
from billet_scheduling.model.target import Target
from billet_scheduling.state.capacity import Account


class SharedRoom:
    """It leaves out what things outside Billet hold, and what is free on a target that is closed.

    A target is closed if it is cordoned or unhealthy. A stale one keeps its last figures, so that
    an outage of the reports changes no share.
    """

    def __init__(self, targets: TargetIndex, stores: StoreIndex) -> None:
        self.totals: Amounts = {}
        self.unchecked: Amounts = {}
        """For each resource, how many open targets do not check it, and so have no limit on it."""
        self._targets, self._stores = targets, stores
        self._allocated: Amounts = {}
        self._of_stores: Amounts = {}
        self._unchecked_on: dict[str, Amounts] = {}
        self._held: defaultdict[str, Amounts] = defaultdict(dict)
        self._parts: dict[str, Amounts] = {}
        self._dirty: set[str] = set()

    def count(self, held: Holds, sign: int) -> None:
        add_to(self._allocated, held.allocated, sign)
        for name in held.targets:
            add_to(self._held[name], held.occupied, sign)
        self._dirty.update(held.targets)

    def refresh(self, changed_targets: Iterable[str]) -> bool:
        """True if the totals changed."""
        dirty, self._dirty = self._dirty.union(changed_targets), set()
        if not (dirty or self._stores.by_name or self._of_stores):
            return False
        change: Amounts = {}
        were_unchecked = set(self.unchecked)
        for name in dirty:
            self._count_unchecked(name)
            if (part := self._part_of(name)) != (old := self._parts.get(name, {})):
                self._parts[name] = part
                add_to(change, part)
                add_to(change, old, -1)
        if self._stores.by_name or self._of_stores:
            add_to(change, self._of_stores, -1)
            self._of_stores = self._part_of_stores()
            add_to(change, self._of_stores)
        add_to(self.totals, change)
        return bool(change) or were_unchecked != self.unchecked.keys()

    def _part_of_stores(self) -> Amounts:
        free = ((name, self._stores.free(name)) for name in self._stores.by_name)
        return {r: max(0, self._allocated.get(r, 0) + left) for r, left in free if left is not None}

    def _unlimited(self, account: Account) -> list[str]:
        """A target does not check a store, but the pool does."""
        return [resource for resource in account.unchecked if self._stores.free(resource) is None]

    def _count_unchecked(self, name: str) -> None:
        if name in self._unchecked_on:
            add_to(self.unchecked, self._unchecked_on.pop(name), -1)
        account = self._targets.accounts.get(name)
        if account and account.unchecked and not _is_closed(self._targets.pool.targets[name]):
            self._unchecked_on[name] = dict.fromkeys(self._unlimited(account), 1)
            add_to(self.unchecked, self._unchecked_on[name])

    def _part_of(self, name: str) -> Amounts:
        pool, account = self._targets.pool, self._targets.accounts.get(name)
        if account is None:
            return {}
        held, is_closed = self._held[name], _is_closed(pool.targets[name])
        part = {r: held.get(r, 0) for r in self._unlimited(account)} if is_closed else {}
        leaving = self._targets.leaving.get(name, {})
        for resource, limit in account.limits[pool.policy.bases[0]].items():
            own = held.get(resource, 0)
            outside = account.taken(resource) - own - leaving.get(resource, 0)
            room = limit - outside if outside > 0 else limit
            part[resource] = max(0, min(room, own) if is_closed else room)
        return part


def _is_closed(target: Target) -> bool:
    return target.is_cordoned or not target.is_healthy
