"""Each open target's load, with the moves that its report does not show yet counted as done."""

from collections.abc import Iterable

import numpy as np

from billet.messages import LoadMeasure
from billet_scheduling.index.columns import Floats
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts, total_of
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.resource_models import without_models
from billet_scheduling.model.sizes import charged_size, growth_of
from billet_scheduling.model.target import NO_DETAILS, Target
from billet_scheduling.model.workload import PRESENT, Workload


class Loads:
    """A load is in percent, and is that of the target's fullest resource."""

    def __init__(self, index: PoolIndex, by: LoadMeasure) -> None:
        self._index, self._pool, self._is_by_usage = index, index.pool, by == "usage"
        names = (index.targets.names[row] for row in np.flatnonzero(index.targets.open))
        whole = {name: self._whole_of(index.pool.targets[name]) for name in names}
        self.names = [name for name, amounts in whole.items() if amounts]
        """The open targets that have anything to measure. The last axis of each array is theirs."""
        self.resources = sorted({resource for amounts in whole.values() for resource in amounts})
        reports = [index.pool.targets[name].report for name in self.names if self._is_by_usage]
        self._usage = total_of(report.usage for report in reports)
        self._requested = total_of(report.requested for report in reports)
        sizes = self._table(whole[name] for name in self.names)
        self.points: Floats = 100 * (sizes > 0) / np.maximum(sizes, 1)
        """What one unit of each resource adds to the load."""
        self.used = self._table(map(self._used_on, self.names))
        self.loads: Floats = (self.used * self.points).max(0, initial=0)

    @property
    def gap(self) -> float:
        return float(np.ptp(self.loads)) if self.names else 0.0

    def fullest(self, at: int) -> str:
        return self.resources[int((self.used * self.points)[:, at].argmax())]

    def weights(self, units: Iterable[list[Workload]]) -> Floats:
        """What each set of workloads adds to a target, by resource and then by set."""
        return self._table(total_of(map(self._weight_of, unit)) for unit in units)

    def _table(self, columns: Iterable[Amounts]) -> Floats:
        cells = [[amounts.get(resource, 0) for resource in self.resources] for amounts in columns]
        return np.array(cells, float).reshape(len(cells), len(self.resources)).T

    def _whole_of(self, target: Target) -> Amounts:
        """What a load of 100% would be, in each resource that is measured."""
        report = target.report
        if self._is_by_usage:
            whole = {resource: report.capacity.get(resource, 0) for resource in report.usage}
        else:
            limits = self._index.targets.accounts[target.name].limits[Basis.CURRENT]
            whole = without_models(limits, self._pool.policy.models)
        return {resource: amount for resource, amount in whole.items() if amount > 0}

    def _used_on(self, name: str) -> Amounts:
        pool, targets = self._pool, self._index.targets
        account, report = targets.accounts[name], pool.targets[name].report
        parts = [report.usage] if self._is_by_usage else [account.reported, account.starting]
        moving = self._index.holders.moving & self._index.holders.on_target[name]
        going = moving | targets.releasing_on(name)
        for key in going.union(pool.reservations[name], pool.watchers[name]):
            workload, is_listed = pool.workloads[key], report.lists(key)
            if workload.home == name and name in workload.reserved:
                parts.append(self._weight_of(workload))
            elif workload.home == name and not self._is_by_usage:
                parts.append(growth_of(workload))
            elif workload.home != name and is_listed and key in going:
                parts.append({r: -amount for r, amount in self._weight_on(workload, name).items()})
        return total_of(parts)

    def _weight_on(self, workload: Workload, source: str) -> Amounts:
        """What the report of a target that it is leaving counts for it."""
        left = workload.departures.get(source)
        size = left.size if left else workload.size
        return self._usage_of(workload, size, source) if self._is_by_usage else size

    def _weight_of(self, workload: Workload) -> Amounts:
        size = charged_size(workload)
        return self._usage_of(workload, size, workload.target) if self._is_by_usage else size

    def _usage_of(self, workload: Workload, size: Amounts, on: str | None) -> Amounts:
        """Where no report says, it is taken to use as much of its size as the average workload."""
        usual = size | {
            r: amount * self._usage.get(r, 0) // requested
            for r, amount in size.items()
            if (requested := self._requested.get(r))
        }
        # If several targets list it, the one that is asked about is believed first.
        for name in sorted(self._pool.listed_on.get(workload.key, ()), key=lambda n: (n != on, n)):
            if usage := self._pool.targets[name].report.details.get(workload.key, NO_DETAILS).usage:
                return usual | usage
        if workload.phase not in PRESENT:
            return usual  # Its last move belongs to an attempt that is over.
        relocations = workload.placement.relocations if workload.placement else ()
        move = workload.eviction or (relocations[-1].move if relocations else None)
        return usual | move.usage if move else usual
