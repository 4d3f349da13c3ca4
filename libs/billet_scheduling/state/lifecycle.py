"""Every change of a workload's phase. Each function stores the workload and sends its events."""

from collections.abc import Iterable

from msgspec.structs import replace

from billet import events
from billet.subjects import workload_key
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.reasons import EvictionReason, ReleaseReason, SkipCause
from billet_scheduling.model.resource_models import with_models
from billet_scheduling.model.target import NO_DETAILS
from billet_scheduling.model.workload import (
    NO_HARDWARE,
    PLACELESS,
    PRESENT,
    QUEUED,
    Decision,
    Departure,
    Eviction,
    Hardware,
    Loan,
    Nomination,
    Placement,
    Relocation,
    Restraint,
    Skip,
    Wait,
    Workload,
)
from billet_scheduling.state import resizing
from billet_scheduling.state.events import announce
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload

_LATEST_RELOCATIONS = 7


def place(
    pool: Pool,
    workload: Workload,
    target: str,
    decision: Decision | None,
    hardware: Hardware = NO_HARDWARE,
    loan: Loan | None = None,
) -> Workload:
    """Begin a new attempt on a target. With no decision it is adopted: it is there already."""
    if workload.next_resize:
        pool.wake_placement()  # The resize of a restart rejoins the line.
    placement = Placement(
        target=target,
        shard=pool.targets[target].shard,
        at=pool.now,
        previous_target=workload.placement.target if workload.placement else None,
        decision=decision,
        confirmed=decision is None,
        loan=loan,
    )
    placed = replace(
        _arriving(pool, workload, target),
        size=pool.size_to_place(workload),
        hardware=hardware,
        attempt=max(pool.seq + 1, pool.now),  # The `seq` of the event below.
        placement=placement,
        wait=None,
        last_wait=_last_wait(workload),
        short_since=None,
        nomination=None,
        eviction=None,
        spared_until=0,
        fault=None,
        failures=0,
        probes={},
    )
    placed = announce(pool, placed)
    if workload.probes:
        _send_cancellations(pool, placed, workload.probes.keys() - {target})
    return placed


def restart_at_destination(
    pool: Pool, stopped: Workload, decision: Decision, hardware: Hardware
) -> Workload:
    """End a move that was not live: it is placed on the other target, at any new size."""
    assert stopped.moving_to
    moved = resizing.finished(_moved(pool, gone(pool, stopped)))
    return place(pool, moved, stopped.moving_to, decision, hardware)


def _moved(pool: Pool, workload: Workload) -> Workload:
    return replace(workload, moved_at=pool.now, in_stores=in_stores(pool, workload))


def in_stores(pool: Pool, workload: Workload) -> Amounts:
    """What it has of the shared resources, which stays there if it changes its target."""
    if not workload.seen:
        return workload.in_stores
    shared = pool.targets[workload.target or ""].report.shared
    return {r: amount for r, amount in workload.size.items() if r in shared}


def mark_running(pool: Pool, workload: Workload) -> Workload:
    return announce(pool, replace(workload, phase="running"))


def relocate(pool: Pool, workload: Workload, target: str, hardware: Hardware) -> Workload:
    """Follow it to another target within the same attempt: a live move ended, or it drifted."""
    assert workload.placement and workload.target
    intended, expected = workload.target, workload.moving_to == target
    shard = pool.targets[target].shard
    move = workload.eviction if expected else None
    relocation = Relocation(source=intended, target=target, at=pool.now, move=move)
    first, *later = *workload.placement.relocations, relocation
    placement = replace(
        workload.placement,
        target=target,
        shard=shard,
        confirmed=True,
        refused_eviction=workload.placement.refused_eviction or workload.phase == "evicting",
        relocations=(first, *later[-_LATEST_RELOCATIONS:]),
        was_ready=workload.has_run,
    )
    if workload.phase != "lost":
        # A live move may have got far enough for its destination to list it.
        listing = set(pool.listed_on.get(workload.key, ())) & {workload.moving_to}
        # It is dated after the placement even in the same transaction, to count for this attempt.
        workload = leaving(pool, workload, {intended, *listing}, max(pool.now, placement.at + 1))
    if intended != target:
        workload = _moved(pool, workload)
    if expected and workload.resize:
        workload = replace(workload, resize=replace(workload.resize, by_move=False))
    moved = replace(
        _arriving(pool, workload, target), placement=placement, eviction=None, hardware=hardware
    )
    if workload.phase == "evicting" and workload.eviction and not workload.moving_to:
        # It must still stop, wherever it is.
        eviction = replace(workload.eviction, from_phase="placed")
        moved = replace(moved, phase="evicting", eviction=eviction)
    if expected or intended == target:
        return announce(pool, moved)
    return announce(pool, moved, events.WorkloadDrifted, intended=intended)


def probe(
    pool: Pool, workload: Workload, target: str, decision: Decision, hardware: Hardware
) -> Workload:
    held = _holding(pool, workload, target, hardware)
    probes = workload.probes | {target: False}
    asking = replace(held, phase="probing", probes=probes, probe_decision=decision, nomination=None)
    return announce(pool, asking)


def nominate(
    pool: Pool,
    workload: Workload,
    target: str,
    hardware: Hardware,
    *,
    starving: bool = False,
    planned_start: int | None = None,
) -> Workload:
    nomination = Nomination(pool.next_seq(), starving, planned_start)
    held = _holding(pool, workload, target, hardware)
    return announce(pool, replace(held, phase="nominated", nomination=nomination))


def replan(pool: Pool, nominee: Workload, planned_start: int | None, hardware: Hardware) -> None:
    """Change the plan of a guarded workload that keeps its target. No event names its devices."""
    assert nominee.nomination
    nomination = replace(nominee.nomination, planned_start=planned_start)
    replanned = replace(nominee, nomination=nomination, hardware=hardware)
    if planned_start != nominee.planned_start:
        announce(pool, replanned)
    elif hardware != nominee.hardware:
        store_workload(pool, replanned)


def wait_again(pool: Pool, workload: Workload, *, skipping: SkipCause | None = None) -> Workload:
    """Give up its target and rejoin the line. `skipping` is a cause to avoid that target for."""
    if skipping and workload.target:
        skip = Skip(skipping, pool.now + pool.policy.retry_after_us)
        workload = replace(workload, skips=workload.skips | {workload.target: skip})
    pool.wake_placement()
    wait = QUEUED
    if skipping == SkipCause.REFUSED and workload.refusal:
        wait = replace(QUEUED, message=f"refused {workload.refusal.message}")
    elif workload.phase not in PLACELESS:
        # It has had a place, so it can no longer expire. One that was refused never had it.
        workload = replace(workload, expires_at=None, last_wait=None)
    return announce(pool, replace(without_place(workload), wait=wait))


def restart(pool: Pool, workload: Workload) -> Workload:
    """Its target is down. It leaves only that one, as any other that lists it has restarted it."""
    restarting = replace(workload, is_restart=True, in_stores=in_stores(pool, workload))
    return wait_again(pool, leaving(pool, restarting, [workload.target], pool.now))


def without_place(workload: Workload) -> Workload:
    """The workload as it would be if it waited. It is not stored."""
    return replace(
        resizing.with_resizes_asked_for(workload),
        phase="waiting",
        wait=None,
        target=None,
        size={},
        hardware=NO_HARDWARE,
        nomination=None,
        probe_decision=None,
        missing_since=None,
    )


def evict(
    pool: Pool,
    workload: Workload,
    *,
    reason: EvictionReason,
    rule: str,
    claimant: Workload | None = None,
    to: str | None = None,
    decision: Decision | None = None,
    hardware: Hardware = NO_HARDWARE,
) -> Workload:
    report = pool.targets[workload.target or ""].report
    eviction = Eviction(
        reason=reason,
        rule=rule,
        since=pool.now,
        from_phase=workload.phase,
        claimant=claimant.id if claimant else None,
        to=to,
        to_shard=pool.targets[to].shard if to else None,
        decision=decision,
        hardware=hardware,
        usage=report.details.get(workload.key, NO_DETAILS).usage if to else {},
    )
    if reason == EvictionReason.RECLAIM and claimant:
        workload = restrained(pool, workload, claimant.key)
    if reason == EvictionReason.OVERRUN:
        workload = replace(workload, overran=True)
    return announce(pool, replace(workload, phase="evicting", eviction=eviction))


def restrained(pool: Pool, workload: Workload, claimant: str) -> Workload:
    """The workload, restrained from now on. It is not stored. Releases in its queue are noted."""
    if workload.request.queue not in pool.state.last_release:
        _note_last_release(pool, workload.request.queue, 0)
    return replace(workload, restraint=Restraint(pool.seq, claimant))


def _note_last_release(pool: Pool, queue: str, seq: int) -> None:
    pool.put_state(replace(pool.state, last_release=pool.state.last_release | {queue: seq}))


def end_eviction(pool: Pool, workload: Workload) -> Workload:
    """Call an eviction off. The workload stays, so its claimant has to wait again."""
    eviction = workload.eviction
    assert eviction
    if eviction.reason == EvictionReason.RECLAIM:
        workload = replace(workload, restraint=None)
    staying = announce(pool, replace(workload, phase=eviction.from_phase, eviction=None))
    claimant = pool.workloads.get(workload_key(eviction.claimant or ""))
    # A claimant that was nominated again since then is counting on other victims.
    if claimant and claimant.phase == "nominated" and claimant.since <= eviction.since:
        wait_again(pool, claimant)
    return staying


def lose(pool: Pool, workload: Workload) -> Workload:
    placement = workload.placement and replace(workload.placement, was_ready=workload.has_run)
    lost = replace(workload, phase="lost", placement=placement, eviction=None, missing_since=None)
    return announce(pool, lost)


def release(
    pool: Pool, workload: Workload, reason: ReleaseReason, *, failed: bool = False
) -> Workload:
    gang = pool.gangs.get(workload.request.gang.name) if workload.request.gang else None
    if gang and workload.phase not in PLACELESS and not gang.finishing:
        pool.put_gang(gang.name, replace(gang, finishing=True))
    released = Workload(
        key=workload.key,
        request=workload.request,
        arrival=workload.arrival,
        phase="released",
        attempt=workload.attempt,
        since=pool.now,
        placement=workload.placement,
        refusal=workload.refusal,
        release_reason=reason,
        last_wait=(_last_wait(workload) or QUEUED) if reason == ReleaseReason.EXPIRED else None,
        failed=failed,
        released_seq=pool.next_seq(),
        departures=gone(pool, workload).departures,
        gone_at=pool.now,
        refs=workload.refs,
        traceparent=workload.traceparent,
    )
    if workload.request.queue in pool.state.last_release:
        _note_last_release(pool, workload.request.queue, released.released_seq)
    released = announce(pool, released)
    _send_cancellations(pool, released, workload.probes)
    return released


def cancel_probes(pool: Pool, workload: Workload, targets: Iterable[str]) -> Workload:
    cancelled = set(targets)
    _send_cancellations(pool, workload, cancelled)
    probes = {name: said for name, said in workload.probes.items() if name not in cancelled}
    return store_workload(pool, replace(workload, probes=probes))


def gone(pool: Pool, workload: Workload) -> Workload:
    """The workload once it is stopped or released. It is not stored.

    It is leaving its own target, and every other that lists it. Otherwise a report from before
    would have the ID adopted, and nothing would create it.
    """
    names = set(pool.listed_on.get(workload.key, ())) - workload.departures.keys()
    if workload.target and (workload.phase in PRESENT or workload.phase == "lost"):
        names.add(workload.target)
    return replace(leaving(pool, workload, names, pool.now), gone_at=pool.now)


def leaving(pool: Pool, workload: Workload, names: Iterable[str | None], since: int) -> Workload:
    """The workload, marked as leaving these targets. It is not stored."""
    size = pool.default_size if workload.phase == "released" else pool.size_of(workload)
    size = with_models(size, workload.hardware.models)
    live = sorted(name for name in names if name and pool.live_target(name))
    marks = {n: Departure(since, size, devices=workload.hardware_on(n).devices) for n in live}
    return replace(workload, departures=workload.departures | marks)


def _holding(pool: Pool, workload: Workload, target: str, hardware: Hardware) -> Workload:
    return replace(
        workload,
        target=target,
        size=pool.size_of(workload),
        hardware=hardware,
        since=pool.now,
        wait=None,
        last_wait=_last_wait(workload),
    )


def _last_wait(workload: Workload) -> Wait | None:
    """What to say if it expires. An earlier reason is more useful than "in line" would be."""
    if workload.expires_at is None:
        return None
    wait = workload.wait
    return wait if wait and wait != QUEUED else workload.last_wait


def _arriving(pool: Pool, workload: Workload, target: str) -> Workload:
    departures = workload.departures
    if target in departures:
        departures = {name: mark for name, mark in departures.items() if name != target}
    return replace(
        workload,
        phase="placed",
        target=target,
        since=pool.now,
        seen=False,
        missing_since=None,
        overdue=False,
        turned_not_ready=False,
        probe_decision=None,
        departures=departures,
    )


def _send_cancellations(pool: Pool, workload: Workload, targets: Iterable[str]) -> None:
    for name in sorted(targets):
        pool.emit(events.ProbeCancelled, workload=workload.id, candidate=name)
