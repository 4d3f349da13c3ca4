"""What each target has available, as it is now or as a trial would leave it."""

from collections.abc import Collection, Iterable, Mapping
from copy import copy
from typing import Any, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from billet_scheduling.index.columns import UNCHECKED, Ints, clamp
from billet_scheduling.index.device_columns import DeviceColumns
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts, add_to, total_of
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.workload import Workload
from billet_scheduling.parts.footprint import Footprint
from billet_scheduling.parts.parts import Parts

_FAR_FROM_CLAMPED = UNCHECKED // 2


class Table(Struct, frozen=True):
    """What is available, indexed by resource and then by row."""

    resources: list[str]
    columns: slice | list[int]
    """Where those resources are in the index's columns."""
    available: Ints

    def vector(self, figures: Mapping[str, float], missing: float = 0) -> NDArray[Any]:
        """These figures in the order of the table's resources."""
        return np.array([figures.get(resource, missing) for resource in self.resources])


class Availability:
    """A view of the index with changes laid over it. The index itself is never touched.

    It only gives figures. Whether a size fits them is for `fit` to say.
    """

    def __init__(self, index: PoolIndex, *, include_releasing: bool = False) -> None:
        self.pool, self.targets, self._holders = index.pool, index.targets, index.holders
        self.widest = index.pool.policy.widest_basis
        self._include_releasing = include_releasing
        self._freed: dict[str, Amounts] = {}
        self._guests: dict[str | None, Ints] = {}
        self._bundles: dict[str, dict[str, str]] = {}
        self._arrays: dict[tuple[str, Basis], Ints] = {}
        self._table: tuple[Basis, Table] | None = None
        """The last one made. Its rows are among `_arrays`, so it follows the changes."""
        self._parts: dict[str, Parts] = {}
        self._devices: DeviceColumns | None = None

    @property
    def is_hypothetical(self) -> bool:
        """It counts room that is not free yet, by sizes that may be larger than the real ones."""
        return self._include_releasing or bool(self._freed)

    def fork(self) -> Self:
        fork = copy(self)
        fork._freed = dict(self._freed)
        fork._guests = {group: counts.copy() for group, counts in self._guests.items()}
        fork._arrays = {key: array.copy() for key, array in self._arrays.items()}
        fork._bundles, fork._table = dict(self._bundles), None
        fork._parts, fork._devices = dict(self._parts), self._devices and self._devices.copy()
        return fork

    def free(self, target: str, size: Amounts, times: int = 1) -> None:
        self._freed[target] = freed = dict(self._freed.get(target, ()))
        add_to(freed, size, times)
        row = self.targets.rows[target] if self._arrays else 0
        for (resource, basis), array in self._arrays.items():
            if resource in size:
                before = array.item(row)
                after = before + size[resource] * times
                is_exact = abs(before) + abs(after) < _FAR_FROM_CLAMPED
                array[row] = after if is_exact else self._cell(target, resource, basis)

    def free_up_to_all(self, target: str, size: Amounts) -> None:
        """Workloads may use less than their sizes, but a target frees no more than it gave out."""
        limits = self.targets.accounts[target].limits[self.widest]
        free = {r: has for r in size if (has := self.amount(target, r, self.widest)) is not None}
        given_out = {r: max(0, limits.get(r, 0) - has) for r, has in free.items()}
        self.free(target, {r: min(amount, given_out.get(r, amount)) for r, amount in size.items()})

    def take(self, target: str, size: Amounts, group: str | None, times: int = 1) -> None:
        """Put a workload of this size and group on a target. With `times` of -1, take it off."""
        self.free(target, size, -times)
        for counted in {None, group}:
            self.count_guest(target, counted, times)

    def count_guest(self, target: str, group: str | None, times: int) -> None:
        """Count one more member of a group, or with no group, one more guest."""
        if group not in self._guests:
            self._guests[group] = self.guests(group).copy()
        self._guests[group][self.targets.rows[target]] += times

    def set_home(self, workload: Workload, target: str | None) -> None:
        """Say where its bundle, if it has one, is to count it."""
        if (name := workload.request.constraints.bundle) is not None:
            homes = {key: home for key, home in self.bundle(name).items() if key != workload.key}
            self._bundles[name] = homes | {workload.key: target} if target else homes

    def drop_homes(self, bundle: str, targets: Collection[str]) -> None:
        homes = self.bundle(bundle).items()
        self._bundles[bundle] = {key: home for key, home in homes if home not in targets}

    def drop_members(self, group: str, targets: Collection[str]) -> None:
        self._guests[group] = self.guests(group) * ~self.targets.named(targets)

    def leave_out(self, workload: Workload) -> None:
        """Do not count a workload in its group or its bundle. It keeps its room."""
        group = workload.request.constraints.group
        for name in workload.held_targets if group is not None else ():
            self.count_guest(name, group, -1)
        self.set_home(workload, None)

    def take_parts(self, target: str, footprints: list[Footprint], times: int = 1) -> None:
        """What `take` is to the totals, this is to the target's devices and nodes."""
        if parts := self.parts(target):
            self._parts[target] = parts = parts.taking(footprints, times)
            if self._devices:
                self._devices.write_row(self.targets.rows[target], parts)

    def free_parts(self, target: str, keys: Iterable[str], times: int = 1) -> None:
        """Give back what these workloads hold there. With `times` of -1, take it again."""
        if occupancy := self.targets.parts.of.get(target):
            self.take_parts(target, [occupancy.footprint(key) for key in keys], -times)

    def empty(self, target: str) -> None:
        """Give back all that the target has given out. Do so before any other change to it."""
        account = self.targets.accounts[target]
        self.free(target, total_of((account.reported, account.starting, account.reserved)))
        if parts := self.parts(target):
            self._parts[target], self._devices = parts.emptied(), None

    def parts(self, target: str) -> Parts | None:
        if target in self._parts:
            return self._parts[target]
        if (occupancy := self.targets.parts.of.get(target)) is None:
            return None
        is_releasing = self._include_releasing and target in self.targets.releasing
        return occupancy.once_released if is_releasing else occupancy.parts

    def devices(self) -> DeviceColumns:
        own = self.targets.parts.devices
        if not own.most or not (self._parts or self._include_releasing):
            return own
        if self._devices is None:
            self._devices = own.copy()
            for target in {
                *self._parts,
                *(self.targets.releasing if self._include_releasing else ()),
            }:
                if parts := self.parts(target):
                    self._devices.write_row(self.targets.rows[target], parts)
        return self._devices

    def amount(self, target: str, resource: str, basis: Basis) -> int | None:
        """Exactly what one target has available. None if it does not check the resource."""
        account = self.targets.accounts[target]
        if resource in account.unchecked:
            return None
        amount = account.available(resource, basis) + self._freed.get(target, {}).get(resource, 0)
        if self._include_releasing:
            amount += self.targets.releasing.get(target, {}).get(resource, 0)
        return amount

    def available(self, resource: str, basis: Basis) -> Ints:
        """What every target has available of one resource."""
        at, columns = self.targets.column(resource), self.targets.columns
        own: Ints = columns.available[basis, at]
        if not self.is_hypothetical:
            return own
        if (resource, basis) not in self._arrays:
            releasing = columns.releasing[at] if self._include_releasing else 0
            self._arrays[resource, basis] = array = np.minimum(own + releasing, UNCHECKED)
            for target in self._freed:
                array[self.targets.rows[target]] = self._cell(target, resource, basis)
        return self._arrays[resource, basis]

    def table(self, resources: Collection[str], basis: Basis) -> Table:
        """A table with at least these resources."""
        names = list(resources)
        if self._table and self._table[0] == basis and self._table[1].resources == names:
            return self._table[1]
        at = [self.targets.column(resource) for resource in names]
        available = np.array([self.available(r, basis) for r in names], np.int64)
        table = Table(names, at, available.reshape(len(at), len(self.targets.names)))
        if self.is_hypothetical:
            self._arrays |= {(r, basis): row for r, row in zip(names, table.available, strict=True)}
            self._table = basis, table
        return table

    def guests(self, group: str | None = None) -> Ints:
        """The members of a group on each target; or, with no group, the guests of any kind."""
        if group in self._guests:
            return self._guests[group]
        return self.targets.guests if group is None else self._holders.members(group)

    def bundle(self, name: str) -> dict[str, str]:
        """The target of each of its members, by key."""
        return self._bundles[name] if name in self._bundles else self._holders.bundles.get(name, {})

    def _cell(self, target: str, resource: str, basis: Basis) -> int:
        amount = self.amount(target, resource, basis)
        return UNCHECKED if amount is None else clamp(amount)
