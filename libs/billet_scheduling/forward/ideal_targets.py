"""Targets that start and stop workloads in no time, and report it at once.

Each report is the one before it, with the workloads that came added and those that went taken
off. So whatever else a target reported, such as guests that Billet does not know, stays.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from billet_scheduling.forward.binding import ByNode, NodeGroups, bind, likely_nodes
from billet_scheduling.model.amounts import Amounts, add_to, beyond, total_of
from billet_scheduling.model.resource_models import pinned
from billet_scheduling.model.sizes import size_after_resize
from billet_scheduling.model.target import NO_DETAILS, Details, Observation, Report, Store, Target
from billet_scheduling.model.workload import Workload
from billet_scheduling.parts import devices
from billet_scheduling.parts.footprint import footprint_of, not_on_devices, size_on
from billet_scheduling.state.capacity import unchecked_on
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.stores import store_accounts

_Value = TypeVar("_Value")


class _Guest(Struct, frozen=True, gc=False):
    """What one workload adds to a target's report."""

    requested: Amounts
    usage: Amounts
    devices: dict[str, Amounts]
    nodes: ByNode


class IdealTargets:
    """A target that is stale at the start of the run never reports."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._at_start = dict(pool.workloads)
        self._guests: dict[tuple[str, str], _Guest] = {}
        """By target and key, the workloads that came during the run."""
        self._usage: dict[str, Amounts] = {}
        """What the last real report said that a workload uses, which it takes along if it moves."""
        self._reported = {key: _as_reported(w) for key, w in pool.workloads.items() if w.seen}
        """The attempt and the size with which each workload is listed."""
        reaching = ((target, Amounts()) for target in pool.targets.values() if not target.removed)
        self._stores = {n: one.figures for n, one in store_accounts(pool, reaching).items()}

    def reports_on(self, keys: Iterable[str]) -> list[Observation]:
        """The reports that show these workloads where Billet has them, and nowhere else."""
        pool = self._pool
        going, coming = defaultdict[str, list[str]](list), defaultdict[str, list[Workload]](list)
        for key in keys:
            workload, listing = pool.workloads[key], pool.listed_on.get(key, ())
            home = workload.target if workload.phase in ("placed", "running") else None
            state = _as_reported(workload)
            is_shown = home and key in pool.targets[home].report.ready
            stays_on = home if is_shown and self._reported.get(key) == state else None
            for name in listing:
                if name != stays_on:
                    going[name].append(key)
            if home and not stays_on:
                coming[home].append(workload)
                self._reported[key] = state
            elif not home:
                self._reported.pop(key, None)
        stores = dict(self._stores)
        reports = {
            name: self._next_report(pool.targets[name], going[name], coming[name])
            for name in sorted({*going, *coming})
            if pool.live_target(name) and pool.targets[name].current
        }
        if self._stores != stores:
            # Every target that reaches one must report, or old figures could count as the latest.
            sharing = (t for t in pool.targets.values() if t.report.shared and t.current)
            reports = {t.name: t.report for t in sharing if not t.removed} | reports
        return [self._observation(name, report) for name, report in reports.items()]

    def _observation(self, name: str, report: Report) -> Observation:
        # The clock stands still, but a report must be dated after the changes that it shows.
        at = max(self._pool.now + 1, self._pool.targets[name].observed_at or 0)
        if report.shared:
            shared = {n: replace(self._stores[n], observed_at=at) for n in report.shared}
            report = replace(report, shared=shared)
        return Observation(name, at, report)

    def _next_report(self, target: Target, going: list[str], coming: list[Workload]) -> Report:
        report, name = target.report, target.name
        for key in going:
            guest = self._guests.pop((name, key), None) or self._guest_from_the_start(
                target, report, key
            )
            report = self._with(report, guest, -1)
        ready, details = set(report.ready).difference(going), _without(report.details, going)
        for workload in coming:
            groups, nodes = report.node_groups, ByNode()
            if groups and workload.pods:
                pods = pinned(workload.pods, workload.hardware.models, self._pool.policy.models)
                if not (bound := bind(target, groups, pods, unchecked_on(self._pool, target))):
                    continue  # Billet packs better than `bind`. It stays unlisted and reserved.
                groups, nodes = bound
                report = _with_added_nodes(report, groups)
            guest = self._guests[name, workload.key] = self._newcomer(report, workload, nodes)
            report = self._with(report, guest, 1)
            ready.add(workload.key)
            if guest.devices or nodes or workload.key in self._usage:
                details[workload.key] = Details(
                    usage=self._usage.get(workload.key, {}),
                    devices={resource: tuple(shares) for resource, shares in guest.devices.items()},
                    nodes=nodes,
                    constraints=workload.request.constraints,
                    movable=workload.request.movable,
                )
        return replace(
            report,
            ready=frozenset(ready),
            not_ready=_without(report.not_ready, going),
            details=details,
            finished=frozenset(),
            failed=frozenset(),
        )

    def _newcomer(self, report: Report, workload: Workload, nodes: ByNode) -> _Guest:
        size = _as_reported(workload)[1]
        # With nothing to go by, it uses all that it asked for, as its reservation assumed.
        usage = self._usage.get(workload.key) or {r: size[r] for r in report.usage if r in size}
        shares = {
            resource: dict.fromkeys(names, devices.share_of_each(size.get(resource, 0)))
            for resource, names in workload.hardware.devices.items()
            if resource in report.devices
        }
        return _Guest(size, usage, shares, nodes)

    def _guest_from_the_start(self, target: Target, report: Report, key: str) -> _Guest:
        """What a real report counted for a workload. What it does not say is guessed."""
        pool, workload = self._pool, self._at_start.get(key)
        size = size_on(target, key, workload)
        counted = report.not_ready.get(key, size)
        if usage := report.details.get(key, NO_DETAILS).usage:
            self._usage[key] = usage
        else:
            usage = {
                r: used * counted.get(r, 0) // (report.requested.get(r) or used)
                for r, used in report.usage.items()
                if used
            }
        footprint = footprint_of(pool, target, key, workload)
        shares = dict(footprint.devices)
        for resource in report.devices:
            if not counted.get(resource):
                shares.pop(resource, None)
            elif rest := not_on_devices(footprint, resource, counted[resource]):
                names = devices.choose(_unexplained(pool, target, report, resource), rest)
                guessed = dict.fromkeys(names, devices.share_of_each(rest))
                shares[resource] = shares.get(resource, {}) | guessed
        nodes = footprint.nodes
        if workload and not nodes and key in report.ready:
            nodes = likely_nodes(target, report.node_groups, workload.pods)
        return _Guest(counted, usage, shares, nodes)

    def _with(self, report: Report, guest: _Guest, times: int) -> Report:
        """The report's figures with this guest added. With `times` of -1, it is taken off."""
        own = guest.requested
        if report.shared:
            own = {r: amount for r, amount in own.items() if r not in report.shared}
            for name in report.shared.keys() & guest.requested.keys():
                self._stores[name] = _changed(self._stores[name], guest.requested[name] * times)
        report = replace(
            report,
            requested=_plus(report.requested, own, times),
            usage=_plus(report.usage, guest.usage, times),
        )
        if guest.devices:
            shares = {r: _plus(report.devices[r], s, times) for r, s in guest.devices.items()}
            report = replace(report, devices=report.devices | shares)
        if guest.nodes:
            groups = []
            for group in report.node_groups:
                names = guest.nodes.keys() & group.nodes.keys()
                changed = {n: _plus(group.nodes[n], guest.nodes[n], times) for n in names}
                groups.append(replace(group, nodes=group.nodes | changed) if changed else group)
            report = replace(report, node_groups=tuple(groups))
        return report


def _as_reported(workload: Workload) -> tuple[int, Amounts]:
    """Its attempt and its size, with any resize done that the provisioner has answered."""
    is_resized = workload.resize and workload.resize.done_at is not None
    return workload.attempt, size_after_resize(workload) if is_resized else workload.size


def _unexplained(pool: Pool, target: Target, report: Report, resource: str) -> Amounts:
    """The share of each device that is in use, less that of the workloads known to be on it."""
    footprints = (footprint_of(pool, target, key, pool.workloads.get(key)) for key in report.listed)
    known = total_of(footprint.devices.get(resource, {}) for footprint in footprints)
    return beyond(report.devices[resource], known)


def _with_added_nodes(report: Report, groups: NodeGroups) -> Report:
    capacity = dict(report.capacity)
    for old, new in zip(report.node_groups, groups, strict=True):
        add_to(capacity, new.capacity, len(new.nodes) - len(old.nodes))
    return replace(report, capacity=report.capacity | capacity, node_groups=groups)


def _plus(figures: Amounts, size: Amounts, times: int) -> Amounts:
    """It stops at 0, because a real report may have counted less than a workload's size."""
    return figures | {r: max(0, figures.get(r, 0) + amount * times) for r, amount in size.items()}


def _changed(store: Store, amount: int) -> Store:
    usage = max(0, store.usage + amount) if store.usage else 0
    return replace(store, requested=max(0, store.requested + amount), usage=usage)


def _without(by_key: dict[str, _Value], keys: list[str]) -> dict[str, _Value]:
    kept = dict(by_key)
    for key in keys:
        kept.pop(key, None)
    return kept
