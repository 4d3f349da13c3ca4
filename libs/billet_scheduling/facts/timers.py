"""A workload's timers: overdue, lost, expired, an unanswered probe, and the end of a skip."""

from msgspec.structs import replace

from billet.events import WorkloadOverdue
from billet_scheduling.facts.adoption_and_drift import lose_or_release, reconcile
from billet_scheduling.model.policy import Policy
from billet_scheduling.model.reasons import ReleaseReason, SkipCause
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import PLACELESS, Workload
from billet_scheduling.state import lifecycle
from billet_scheduling.state.events import announce
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload


def due_at(workload: Workload, policy: Policy) -> int | None:
    """When `fire_timers` next has something to do for this workload."""
    deadline, expires_at = _deadline(workload, policy), _expires_at(workload)
    if not workload.skips and not workload.fault and expires_at == NEVER:
        return deadline
    # The end of a skip can help in any phase: a nominee or a move may want that target too.
    ends = [one.until for one in (*workload.skips.values(), workload.fault) if one]
    earliest = min(NEVER if deadline is None else deadline, expires_at, *ends)
    return earliest if earliest < NEVER else None


def _expires_at(workload: Workload) -> int:
    if workload.expires_at is None or workload.phase not in PLACELESS:
        return NEVER
    return workload.expires_at


def _deadline(workload: Workload, policy: Policy) -> int | None:
    if workload.missing_since is not None:
        return workload.missing_since + policy.lost_after_us
    match workload.phase:
        case "placed" if not workload.seen and not workload.overdue:
            return workload.since + policy.provision_timeout_us
        case "probing" if not workload.probes[workload.target or ""]:
            return workload.since + policy.probe_timeout_us
    return None


def fire_timers(pool: Pool, key: str) -> None:
    """Do what has come due for a workload. It does nothing if nothing has."""
    workload = pool.workloads.get(key)
    if workload is None or (due := due_at(workload, pool.policy)) is None or due > pool.now:
        return
    if workload.skips:
        skips = {name: skip for name, skip in workload.skips.items() if skip.until > pool.now}
        workload = store_workload(pool, replace(workload, skips=skips))
    if workload.fault and workload.fault.until <= pool.now:
        workload = store_workload(pool, replace(workload, fault=None))
        pool.wake_placement()
    if _expires_at(workload) <= pool.now:
        lifecycle.release(pool, workload, ReleaseReason.EXPIRED)
    elif (deadline := _deadline(workload, pool.policy)) is not None and deadline <= pool.now:
        _pass_deadline(pool, workload)
    if pool.changes.workloads:
        pool.wake_placement_if_waiting()


def _pass_deadline(pool: Pool, workload: Workload) -> None:
    if workload.missing_since is not None:
        _still_missing(pool, workload)
    elif workload.phase == "probing":
        lifecycle.wait_again(pool, workload, skipping=SkipCause.PROBE_TIMEOUT)
    else:
        workload = announce(pool, replace(workload, overdue=True), WorkloadOverdue)
        if pool.policy.on_overdue == "release":
            lifecycle.release(pool, workload, ReleaseReason.OVERDUE)


def _still_missing(pool: Pool, workload: Workload) -> None:
    assert workload.target
    if pool.is_fresh(pool.targets[workload.target]):
        reconcile(pool, lose_or_release(pool, workload))
    else:
        # A silent target proves nothing. Its next fresh report starts the count again.
        store_workload(pool, replace(workload, missing_since=None))
