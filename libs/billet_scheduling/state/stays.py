"""The history rule: which stays a transaction's changes to its workloads begin and end.

A workload has a stay while it is placed, running or being evicted. The rule compares each record
with the one that replaced it, so no other rule has to remember to write history.
"""

from operator import attrgetter

from msgspec import Struct

from billet_scheduling.model.amounts import needs_of
from billet_scheduling.model.reasons import ReleaseReason
from billet_scheduling.model.resource_models import known
from billet_scheduling.model.stay import CONTINUED, IN_PLACE, Cause, Ending, Stay, StayUpdate
from billet_scheduling.model.workload import PRESENT, Eviction, Workload
from billet_scheduling.state.pool import Pool

_TERMS = {
    name: attrgetter(f"request.{name}")
    for name in ("queue", "gang", "priority", "preemptible", "metadata")
} | {"models": lambda workload: known(workload.hardware.models)}
"""A change of one of these begins a new stay, so that the time before it keeps the old value."""


class StayChanges(Struct):
    updates: dict[str, StayUpdate] = {}
    """By workload key, for the stays that were open before the transaction."""
    begun: list[Stay] = []
    """In order. Some may have ended again."""


def stay_changes(pool: Pool) -> StayChanges:
    changes, now = StayChanges(), pool.now
    begun: dict[str, Stay] = {}

    def open_stay(key: str) -> Stay | StayUpdate:
        return begun.get(key) or changes.updates.setdefault(key, StayUpdate())

    for key, old, new in pool.changes.steps:
        ending = None
        if old and old.phase in PRESENT:
            ending = _ending(old, new)
            if ending is None:
                if new and new.is_running and not old.is_running:
                    open_stay(key).ready_at = now
                continue
            if new and ending.cause in IN_PLACE and (fresh := begun.get(key)):
                # As when a report has it adopted, and then gives its size. That is one stay.
                fresh.request, fresh.size = new.request, needs_of(new.size)
                fresh.models = known(new.hardware.models)
                fresh.ready_at = now if new.is_running else fresh.ready_at
                continue
            stay = open_stay(key)
            stay.ended_at, stay.ending = now, ending
        if new and new.phase in PRESENT:
            begun[key] = _beginning(old, new, ending, now)
            changes.begun.append(begun[key])
    return changes


def unrecorded_stay(workload: Workload, *, not_before: int) -> Stay:
    """The stay of a workload that has a place, as far as its record tells."""
    stay = _beginning(None, workload, None, max(workload.since, not_before))
    stay.began_by, stay.waited_us = Cause.UNRECORDED, None
    return stay


def _beginning(old: Workload | None, new: Workload, before: Ending | None, now: int) -> Stay:
    waited_us = None
    if before and before.cause in CONTINUED:
        cause = before.cause
    elif old and old.phase == "lost" and old.attempt == new.attempt:
        cause = Cause.FOUND
    elif new.placement is None or new.placement.decision is None:
        cause = Cause.ADOPTED
    else:
        cause = Cause.PLACED
        if new.placement.previous_target is None:
            # `arrival` is a `seq`, which runs a little ahead of the clock within a batch.
            waited_us = max(0, now - new.arrival)
    return Stay(
        key=new.key,
        arrival=new.arrival,
        attempt=new.attempt,
        request=new.request,
        target=new.target or "",
        size=needs_of(new.size),
        models=known(new.hardware.models),
        began_at=now,
        began_by=cause,
        waited_us=waited_us,
        ready_at=now if new.is_running else None,
    )


def _ending(old: Workload, new: Workload | None) -> Ending | None:
    """Why the stay that `old` has is over, or None if `new` goes on with it."""
    if new is None:
        return Ending(cause=Cause.RELEASED)
    if new.phase not in PRESENT or new.attempt != old.attempt:
        return _end_of_attempt(old, new)
    if new.target != old.target:
        if old.eviction and old.moving_to == new.target:
            return _ordered(Cause.MOVED, old.eviction, to=new.target)
        return Ending(cause=Cause.DRIFTED, to=new.target)
    if new.size != old.size and needs_of(new.size) != needs_of(old.size):
        is_taken_over = old.request.from_report and not new.request.from_report
        reason = "requested" if old.resize or is_taken_over else "reported"
        return Ending(cause=Cause.RESIZED, reason=reason)
    if new.request is old.request and new.hardware is old.hardware:
        return None
    changed = [name for name, term in _TERMS.items() if term(new) != term(old)]
    return Ending(cause=Cause.CHANGED, message=", ".join(changed)) if changed else None


def _end_of_attempt(old: Workload, new: Workload) -> Ending:
    eviction = old.eviction_under_way
    if new.phase == "lost":
        return Ending(cause=Cause.LOST)
    if new.phase == "released":
        # A requester may answer an eviction by deleting the workload.
        if eviction and not eviction.to and new.release_reason != ReleaseReason.FINISHED:
            return _ordered(Cause.EVICTED, eviction)
        return Ending(cause=Cause.RELEASED, reason=new.release_reason, failed=new.failed)
    if new.refusal and new.refusal != old.refusal:
        return Ending(cause=Cause.REFUSED, message=new.refusal.message)
    # Only a stop sets `gone_at`.
    if new.is_restart and new.gone_at == old.gone_at:
        return Ending(cause=Cause.TARGET_FAILED)
    if eviction:
        return _ordered(Cause.EVICTED, eviction, to=new.target)
    return Ending(cause=Cause.STOPPED)


def _ordered(cause: Cause, eviction: Eviction, to: str | None = None) -> Ending:
    return Ending(
        cause=cause,
        reason=eviction.reason,
        message=eviction.rule,
        claimant=eviction.claimant,
        to=to,
        ordered_at=eviction.since,
    )
