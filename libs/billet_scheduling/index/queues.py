"""The queue tree, with each queue's allocation, demand and fair share."""

from collections import defaultdict
from collections.abc import Iterable
from math import floor

from billet_scheduling.index.fair_share import Share, divide
from billet_scheduling.index.shared_room import SharedRoom
from billet_scheduling.index.stores import StoreIndex
from billet_scheduling.index.targets import TargetIndex
from billet_scheduling.model.amounts import Amounts, add_to, total_of
from billet_scheduling.model.holds import Holds
from billet_scheduling.model.workload import Workload


class QueueTree:
    """Sums are kept by queue name, whether or not that queue exists yet. None is the root."""

    def __init__(self, targets: TargetIndex, stores: StoreIndex) -> None:
        self._targets = targets
        self.queues = targets.pool.queues
        self.allocation: defaultdict[str, Amounts] = defaultdict(dict)
        """What each queue and the queues below it hold."""
        self.not_preemptible: defaultdict[str, Amounts] = defaultdict(dict)
        """The part of the allocation that must stay within the quota."""
        self._own: defaultdict[tuple[str, bool], Amounts] = defaultdict(dict)
        self._asked: defaultdict[str, Amounts] = defaultdict(dict)
        self._newly_asked: defaultdict[str, Amounts] = defaultdict(dict)
        self._room = SharedRoom(targets, stores)
        self.rebuild()

    def rebuild(self) -> None:
        """Take in a change to the queues themselves."""
        self.children: dict[str | None, list[str]] = {}
        for name in sorted(self.queues):
            self.children.setdefault(self.queues[name].parent, []).append(name)
        self.governed = frozenset(r for queue in self.queues.values() for r in queue.quota)
        self.has_limits = any(queue.limit for queue in self.queues.values())
        self._paths: dict[str, tuple[str, ...]] = {}
        self.leaves = {n for n in self.queues if n not in self.children and self.is_rooted(n)}
        """The queues that a workload may name."""
        self._demands: dict[str, Amounts] = {}
        self._shares: dict[str, Amounts] = {}
        self._exact_shares: dict[str, dict[str, Share]] = {}
        self._epoch = self._targets.epoch
        self.allocation.clear()
        self.not_preemptible.clear()
        self._outside_leaves: defaultdict[str | None, Amounts] = defaultdict(dict)
        """What is held under a parent, or under the root, and by none of its children."""
        for (name, preemptible), size in self._own.items():
            self._allocate(name, size, preemptible, 1)

    def refresh(self, changed_targets: Iterable[str]) -> bool:
        """Take in the changes to targets and holds. True if the room to divide changed."""
        if has_changed := self._room.refresh(changed_targets):
            self._forget_shares()
        return has_changed

    @property
    def capacity(self) -> Amounts:
        """The sum of the targets' limits."""
        return self._targets.totals[self._targets.pool.policy.bases[0]]

    @property
    def totals(self) -> Amounts:
        """The room that the queues at the top divide."""
        room, outside = self._room.totals, self._outside_leaves[None]
        return {r: max(0, room.get(r, 0) - outside.get(r, 0)) for r in (*self.capacity, *room)}

    def path(self, name: str) -> tuple[str, ...]:
        """The queue and those of its ancestors that exist, from the queue up."""
        if name not in self.queues:
            return ()
        if name not in self._paths:
            parent = self.queues[name].parent
            self._paths[name] = (name, *(self.path(parent) if parent else ()))
        return self._paths[name]

    def is_rooted(self, name: str) -> bool:
        """Whether the queue and all its ancestors exist."""
        path = self.path(name)
        return bool(path) and self.queues[path[-1]].parent is None

    def has_siblings(self, name: str) -> bool:
        return len(self.children[self.queues[name].parent]) > 1

    def demand(self, name: str) -> Amounts:
        self._apply_new_demand()
        if name not in self._demands:
            below = map(self.demand, self.children.get(name, ()))
            limit = self.queues[name].limit
            asked = total_of((self._asked.get(name, {}), *below))
            self._demands[name] = {r: min(want, limit.get(r, want)) for r, want in asked.items()}
        return self._demands[name]

    def share(self, name: str) -> Amounts:
        """A rooted queue's fair share of each governed resource."""
        self._apply_new_demand()
        if name not in self._shares:
            self._shares[name] = {r: floor(share) for r, share in self._exact_share(name).items()}
        return self._shares[name]

    def count_holds(self, workload: Workload, held: Holds, sign: int) -> None:
        name, preemptible = workload.request.queue, workload.request.preemptible
        add_to(own := self._own[name, preemptible], held.allocated, sign)
        if not own:
            del self._own[name, preemptible]
        self._allocate(name, held.allocated, preemptible, sign)
        self._room.count(held, sign)
        # A victim will wait again, so it stays in the demand, and evicting it changes no share.
        self.count_demand(name, held.allocated or held.occupied, sign)

    def count_demand(self, name: str, size: Amounts, times: int) -> None:
        # A placement takes a size out of the demand and puts it back. Changes are summed before
        # they are applied, so that they cancel out and the shares need not be worked out again.
        add_to(change := self._newly_asked[name], size, times)
        if not change:
            del self._newly_asked[name]

    def _exact_share(self, name: str) -> dict[str, Share]:
        # If each level of the tree rounded, a share of exactly 2 could come to 1999m.
        if name not in self._exact_shares:
            parent = self.queues[name].parent
            siblings = [(self.queues[n], self.demand(n)) for n in self.children[parent]]
            shares: dict[str, dict[str, Share]] = {queue.name: {} for queue, _ in siblings}
            totals = self.totals
            for resource in sorted(self.governed):
                demands = [(queue, demand.get(resource, 0)) for queue, demand in siblings]
                if parent is not None:
                    outside = self._outside_leaves[parent].get(resource, 0)
                    amount = max(0, self._exact_share(parent)[resource] - outside)
                elif resource in self._room.unchecked:
                    amount = sum(demand for _, demand in demands)
                else:
                    amount = totals.get(resource, 0)
                for sibling, share in divide(amount, resource, demands).items():
                    shares[sibling][resource] = share
            self._exact_shares |= shares
        return self._exact_shares[name]

    def _allocate(self, name: str, size: Amounts, preemptible: bool, sign: int) -> None:
        for ancestor in self.path(name):
            add_to(self.allocation[ancestor], size, sign)
            if not preemptible:
                add_to(self.not_preemptible[ancestor], size, sign)
        # An adopted workload may name a queue that is missing, or is a parent. No leaf can get
        # that room back, so it is not divided.
        if name not in self.leaves:
            add_to(self._outside_leaves[name if self.is_rooted(name) else None], size, sign)
            self._forget_shares()

    def _forget_shares(self) -> None:
        self._shares, self._exact_shares = {}, {}

    def _apply_new_demand(self) -> None:
        if self._newly_asked or self._epoch != self._targets.epoch:
            self._epoch = self._targets.epoch
            self._forget_shares()
            for name, change in self._newly_asked.items():
                add_to(self._asked[name], change)
                for ancestor in self.path(name):
                    self._demands.pop(ancestor, None)
            self._newly_asked.clear()
