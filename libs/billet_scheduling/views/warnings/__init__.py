"""Warnings of likely slips: what is valid, but is probably not what its sender meant."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from billet import limits, queries
from billet.subjects import workload_key
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.fault import HOW_TO_RETRY
from billet_scheduling.model.target import Target
from billet_scheduling.model.workload import Workload
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.warnings import requests, settings
from billet_scheduling.views.warnings.finding import Finding
from billet_scheduling.views.warnings.inventory import Inventory

Slips = Iterator[queries.Slip]


def list_warnings(index: PoolIndex, request: queries.WarningsRequest) -> queries.Warnings:
    """An unknown ID or name has no warnings."""
    pool, fleet = index.pool, Inventory(index.pool)
    keys = dict.fromkeys(map(workload_key, request.workloads))
    slips = _of_workloads(fleet, index, (pool.workloads[k] for k in keys if k in pool.workloads))
    names = {name.lower() for name in request.targets}
    targets = [target for target in fleet.targets if request.settings or target.name in names]
    slips = chain(_of_targets(fleet, pool, targets), slips)
    if request.settings:
        slips = chain(_of_policy(fleet, pool), _of_queues(fleet, pool), slips)
    return queries.Warnings(warnings=_merged(slips))


def about_workload(index: PoolIndex, workload: Workload) -> list[queries.Slip]:
    return _merged(_of_workloads(Inventory(index.pool), index, [workload]))


def about_queues(pool: Pool) -> list[queries.Slip]:
    return _merged(_of_queues(Inventory(pool), pool))


def about_targets(pool: Pool, targets: list[Target]) -> list[queries.Slip]:
    """With those about the pool's policy, which applies to them all."""
    fleet = Inventory(pool)
    return _merged(chain(_of_policy(fleet, pool), _of_targets(fleet, pool, targets)))


def _of_policy(fleet: Inventory, pool: Pool) -> Slips:
    faults = (fault for fault in pool.state.faults.values() if fault.until > pool.now)
    advice = f"To try it now, {HOW_TO_RETRY}"
    set_aside = [Finding("set_aside", f"{fault.words}. {advice}") for fault in faults]
    return _slips("pool", pool.name, chain(set_aside, settings.in_policy(fleet, pool.policy)))


def _of_queues(fleet: Inventory, pool: Pool) -> Slips:
    for name in sorted(pool.queues):
        yield from _slips("queue", name, settings.in_queue(fleet, pool.queues[name]))


def _of_targets(fleet: Inventory, pool: Pool, targets: list[Target]) -> Slips:
    for target in sorted(targets, key=lambda target: target.name):
        yield from _slips("target", target.name, settings.in_target(fleet, pool, target))


def _of_workloads(fleet: Inventory, index: PoolIndex, workloads: Iterable[Workload]) -> Slips:
    alike: defaultdict[object, list[Workload]] = defaultdict(list)
    for workload in workloads:
        if workload.phase != "released":
            alike[requests.all_that_is_checked(workload)].append(workload)
    for first, *others in alike.values():
        yield from _slips(
            "workload", first.id, requests.in_request(fleet, index, first), len(others)
        )


def _slips(kind: str, name: str, findings: Iterable[Finding], others: int = 0) -> Slips:
    for code, message in findings:
        yield queries.Slip(code=code, kind=kind, name=name, others=others, message=message)


def _merged(slips: Slips) -> list[queries.Slip]:
    """The first few. Those that say the same become one, with a count of the others."""
    merged: dict[tuple[str, str], queries.Slip] = {}
    for slip in slips:
        if first := merged.get(key := (slip.kind, slip.message)):
            merged[key] = replace(first, others=first.others + 1 + slip.others)
        elif len(merged) == limits.WARNINGS:
            break
        else:
            merged[key] = slip
    return list(merged.values())
