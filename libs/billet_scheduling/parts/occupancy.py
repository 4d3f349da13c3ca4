"""Working out what a target's parts have free, from its report and the workloads on it."""

from collections.abc import Collection

from msgspec.structs import replace

from billet_scheduling.model.amounts import ONE, Amounts, total_of
from billet_scheduling.model.target import Target
from billet_scheduling.model.workload import Workload
from billet_scheduling.parts import devices
from billet_scheduling.parts.footprint import (
    Footprint,
    footprint_of,
    not_on_devices,
    size_on,
    with_bound_pods,
)
from billet_scheduling.parts.node_table import NodeTable
from billet_scheduling.parts.nodes import Nodes
from billet_scheduling.parts.parts import Parts
from billet_scheduling.state.capacity import may_grow, unchecked_on
from billet_scheduling.state.pool import Pool


def node_table_of(pool: Pool, target: Target) -> NodeTable | None:
    if not target.report.node_groups:
        return None
    return NodeTable(target, unchecked_on(pool, target), may_grow=may_grow(pool, target))


class Occupancy:
    """The pool must have the target's reserved and not-ready workloads.

    If the target has devices, it must have all the workloads that the target lists.
    """

    def __init__(self, pool: Pool, target: Target, table: NodeTable | None) -> None:
        self.releasing: Collection[str] = set()
        """The keys of the workloads that are on their way out."""
        self.guessed: dict[str, dict[str, Amounts]] = {}
        """The shares that are counted for each workload whose devices nobody has named."""
        self._pool, self._target = pool, target
        self._on_nodes = set(table.resources if table else ())
        self._once_released: Parts | None = None
        checked = sorted(target.report.devices.keys() - unchecked_on(pool, target))
        free = {resource: self._free_devices(resource) for resource in checked}
        self.parts = Parts(free, self._nodes(table) if table else None)

    def expect(self, releasing: Collection[str]) -> None:
        self.releasing, self._once_released = releasing, None
        if self.parts.nodes and self.once_released.nodes:
            self.parts = Parts(
                self.parts.devices, self.parts.nodes.expecting(self.once_released.nodes)
            )
            self._once_released = None  # It was made from parts that expected the earlier ones.

    @property
    def once_released(self) -> Parts:
        if self._once_released is None:
            self._once_released = self.parts.taking(list(map(self.footprint, self.releasing)), -1)
        return self._once_released

    def footprint(self, key: str) -> Footprint:
        """What is counted for a workload, and so what its going would free."""
        footprint = footprint_of(self._pool, self._target, key, self._pool.workloads.get(key))
        if footprint.pods and footprint.nodes:
            footprint, _ = with_bound_pods(footprint, self._on_nodes)
        for resource, guessed in self.guessed.get(key, {}).items():
            shares = total_of((footprint.devices.get(resource, {}), guessed))
            footprint = replace(footprint, devices=footprint.devices | {resource: shares})
        return footprint

    def follow(self, key: str, old: Workload | None, new: Workload | None) -> bool:
        """Take in a change to a workload. False if that takes counting the whole target anew."""
        pool, target = self._pool, self._target
        if self.guessed or pool.targets[target.name].report is not target.report:
            return False
        before, after = (footprint_of(pool, target, key, one) for one in (old, new))
        if target.report.lists(key):
            is_same_size = size_on(target, key, old) == size_on(target, key, new)
            is_reserved = any(one and target.name in one.reserved for one in (old, new))
            return before == after and is_same_size and not is_reserved
        if new and target.name in new.reserved:
            if any(not_on_devices(after, r, new.size.get(r, 0)) for r in self.parts.devices):
                return False
            self.parts = self.parts.taking([after])
        if old and target.name in old.reserved:
            self.parts = self.parts.taking([before], -1)
        self._once_released = None
        return True

    def _nodes(self, table: NodeTable) -> Nodes:
        pool, target, unbound, given_back = self._pool, self._target, [], []
        for key in pool.reservations[target.name].union(target.report.not_ready):
            footprint = footprint_of(pool, target, key, pool.workloads.get(key))
            if footprint.nodes:
                footprint, back = with_bound_pods(footprint, self._on_nodes)
                given_back.append(back)
            unbound.append(replace(footprint, nodes={}))  # The report counts what is bound.
        return Nodes(table, pool.policy.widest_basis).taking(given_back, -1).taking(unbound, 1)

    def _free_devices(self, resource: str) -> Amounts:
        """What is free on each device, by the report and by the workloads that are on it."""
        pool, target, report = self._pool, self._target, self._target.report
        reported, reserved = report.devices[resource], pool.reservations[target.name]
        # What the workloads on each device hold, by whether its reported share includes that yet.
        counted, uncounted = dict.fromkeys(reported, 0), dict.fromkeys(reported, 0)
        unnamed: list[tuple[bool, int, str]] = []
        for key in reserved.union(report.listed):
            footprint = footprint_of(pool, target, key, pool.workloads.get(key))
            shares = footprint.devices.get(resource, {})
            for name, share in shares.items():
                in_report = 0 if key in reserved else share
                if key in report.not_ready:
                    in_report = min(
                        in_report, report.not_ready[key].get(resource, 0) // len(shares)
                    )
                counted[name] += in_report
                uncounted[name] += share - in_report
            need = size_on(target, key, pool.workloads.get(key)).get(resource, 0)
            if rest := not_on_devices(footprint, resource, need):
                unnamed.append((footprint.is_nominee, rest, key))
        free = {n: ONE - max(share, counted[n]) - uncounted[n] for n, share in reported.items()}

        # Reported use that no known workload explains may be that of a listed one whose devices are
        # unknown. The devices of the rest are guessed: the largest first, and nominees last.
        unexplained = sum(max(0, share - counted[name]) for name, share in reported.items())
        for _, need, key in sorted(unnamed, key=lambda one: (one[0], -one[1], one[2])):
            if key not in reserved and need <= unexplained:
                unexplained -= need
            else:
                self._guess(key, resource, need, free)
        return free

    def _guess(self, key: str, resource: str, need: int, free: Amounts) -> None:
        shares = dict.fromkeys(devices.choose(free, need), devices.share_of_each(need))
        self.guessed.setdefault(key, {})[resource] = shares
        for name, share in shares.items():
            free[name] -= share
