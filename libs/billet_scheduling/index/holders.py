"""Which workloads hold each target, and how many of them belong to each group or bundle."""

from collections import Counter, defaultdict

import numpy as np

from billet_scheduling.index.columns import Ints
from billet_scheduling.index.targets import TargetIndex
from billet_scheduling.model.holds import Holds
from billet_scheduling.model.workload import Workload

_CACHED_GROUPS = 256


class HolderIndex:
    def __init__(self, targets: TargetIndex) -> None:
        self.on_target: defaultdict[str, set[str]] = defaultdict(set)
        self.bundles: dict[str, dict[str, str]] = {}
        """For each bundle, the `home` of each member that has one, by its key."""
        self.moving: set[str] = set()
        self._targets = targets
        self._counts: dict[str, Counter[str]] = {}
        self._arrays: dict[str, Ints] = {}
        self._rows = targets.rows

    def members(self, group: str) -> Ints:
        """How many members of the group each target holds."""
        if self._rows is not self._targets.rows or len(self._arrays) > _CACHED_GROUPS:
            self._rows, self._arrays = self._targets.rows, {}
        if group not in self._arrays:
            self._arrays[group] = array = np.zeros(len(self._rows), np.int64)
            for name, count in self._counts.get(group, {}).items():
                array[self._rows[name]] = count
        return self._arrays[group]

    def size_of(self, group: str) -> int:
        """How many members of the group the targets hold in all."""
        return sum(self._counts[group].values()) if group in self._counts else 0

    def count(self, workload: Workload, held: Holds, sign: int) -> None:
        if workload.request.constraints.bundle is not None:
            self._count_in_bundle(workload.request.constraints.bundle, workload, sign)
        if len(held.targets) > 1:
            (self.moving.add if sign > 0 else self.moving.discard)(workload.key)
        for name in held.targets:
            (self.on_target[name].add if sign > 0 else self.on_target[name].discard)(workload.key)
            if (group := workload.request.constraints.group) is not None:
                self._count_member(group, name, sign)

    def _count_in_bundle(self, bundle: str, workload: Workload, sign: int) -> None:
        if (home := workload.home) and sign > 0:
            self.bundles.setdefault(bundle, {})[workload.key] = home
        elif home and self.bundles[bundle].pop(workload.key) and not self.bundles[bundle]:
            del self.bundles[bundle]

    def _count_member(self, group: str, target: str, sign: int) -> None:
        counts = self._counts.setdefault(group, Counter())
        counts[target] += sign
        if group in self._arrays and target in self._rows:
            self._arrays[group][self._rows[target]] = counts[target]
        if not counts[target]:
            del counts[target]
        if not counts:
            del self._counts[group]
