"""Bringing a pool's stored times back, after the clock was set back.

Every other rule takes it for granted that what is stored lies in the past. Nobody knows how much
time has really gone by, so each timer that began in the future begins again now.
"""

from typing import TypeVar

from msgspec.structs import replace

from billet_scheduling.model.fault import Fault
from billet_scheduling.model.target import CLOCK_SKEW_US, Target
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import Eviction, Resize, Workload
from billet_scheduling.state.pool import Pool

_Time = TypeVar("_Time", int, int | None)


def bring_times_back(pool: Pool, fell_from: int) -> None:
    """Change each loaded record that needs it. The clock was at `fell_from` or later before."""
    for target in list(pool.targets.values()):
        if (earlier := _target(pool, target, fell_from)) != target:
            pool.put_target(earlier)
    faults = {task: _fault(fault, pool.now) for task, fault in pool.state.faults.items()}
    if faults != pool.state.faults:
        pool.put_state(replace(pool.state, faults=faults))
    if max(pool.state.uneven_since or 0, pool.state.even_since or 0) > pool.now:
        pool.put_state(replace(pool.state, uneven_since=None, too_high=(), even_since=None))
    for gang in list(pool.gangs.values()):
        if gang.short_since is not None and gang.short_since > pool.now:
            pool.put_gang(gang.name, replace(gang, short_since=pool.now))
    for workload in list(pool.workloads.values()):
        if (restarted := _workload(pool, workload)) != workload:
            pool.put_workload(workload.key, restarted)


def _target(pool: Pool, target: Target, fell_from: int) -> Target:
    """A report of unknown age is stale, and so is one that was stale before the clock fell."""
    latest = pool.now + pool.policy.ceiling_retry_after_us
    target = replace(target, ceiling_retry_at=min(target.ceiling_retry_at, latest))
    if any(store.observed_at > pool.now for store in target.report.shared.values()):
        # Their order is kept, and any new report's figures replace them.
        early_us = max(fell_from - pool.now, 0) + CLOCK_SKEW_US
        shared = {
            name: replace(store, observed_at=min(store.observed_at - early_us, pool.now))
            for name, store in target.report.shared.items()
        }
        target = replace(target, report=replace(target.report, shared=shared))
    if target.observed_at is None:
        return target
    ttl_us = pool.policy.report_ttl_us
    if target.observed_at > pool.now:
        # Any report that would be fresh replaces it, even one that is on its way already.
        observed_at = max(0, pool.now - ttl_us)
        return replace(target, observed_at=observed_at, sent_ns=0, current=False, down=False)
    if target.stale_at(ttl_us) <= fell_from and not pool.is_stale(target):
        return replace(target, current=False, down=False)
    return target


def _workload(pool: Pool, workload: Workload) -> Workload:
    now, placement, refusal = pool.now, workload.placement, workload.refusal
    placed_at = placement.at if placement else 0
    retry_at = now + pool.policy.retry_after_us

    def back(time: _Time) -> _Time:
        if time is None or time < now:
            return time
        # What came after the placement must stay after it: that tells a departure's attempt.
        return now - 1 if time <= placed_at else now

    def resize(one: Resize | None) -> Resize | None:
        return one and replace(one, since=back(one.since), done_at=back(one.done_at))

    if workload.expires_at is not None:
        latest = now + (workload.request.wait_timeout_us or 0)
        workload = replace(workload, expires_at=min(workload.expires_at, latest))
    if placement:
        relocations = tuple(
            replace(one, at=back(one.at), move=_eviction(one.move, now))
            for one in placement.relocations
        )
        at, loan = back(placement.at), placement.loan
        loan = loan and replace(loan, until=loan.until - (placement.at - at))
        placement = replace(placement, at=at, relocations=relocations, loan=loan)
    return replace(
        workload,
        changed_at=back(workload.changed_at),
        since=back(workload.since),
        short_since=back(workload.short_since),
        missing_since=back(workload.missing_since),
        gone_at=back(workload.gone_at),
        moved_at=back(workload.moved_at),
        resize=resize(workload.resize),
        next_resize=resize(workload.next_resize),
        placement=placement,
        eviction=_eviction(workload.eviction, now),
        refusal=replace(refusal, at=back(refusal.at)) if refusal else None,
        departures={
            name: replace(departure, since=back(departure.since))
            for name, departure in workload.departures.items()
        },
        fault=_fault(workload.fault, now) if workload.fault else None,
        spared_until=min(workload.spared_until, retry_at),
        skips={
            name: replace(skip, until=min(skip.until, retry_at))
            for name, skip in workload.skips.items()
        },
    )


def _fault(fault: Fault, now: int) -> Fault:
    early_us = max(0, fault.at - now)
    until = max(0, fault.until - early_us) if fault.until < NEVER else NEVER
    return replace(fault, at=fault.at - early_us, until=until)


def _eviction(eviction: Eviction | None, now: int) -> Eviction | None:
    return replace(eviction, since=min(eviction.since, now)) if eviction else None
