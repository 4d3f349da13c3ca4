"""The events that say where a workload stands."""

from typing import Any

from msgspec.structs import replace

from billet import events
from billet.events import AnyWorkloadEvent
from billet.quantities import format_resources
from billet_scheduling.model.time import to_datetime
from billet_scheduling.model.workload import QUEUED, Workload
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload


def announce(
    pool: Pool, workload: Workload, kind: type[AnyWorkloadEvent] | None = None, **fields: Any
) -> Workload:
    """Store a workload and send an event: one of this kind, or else the one for its phase."""
    workload = store_workload(pool, replace(workload, seq=pool.next_seq(), changed_at=pool.now))
    event = kind(**_envelope(pool, workload), **fields) if kind else event_for_phase(pool, workload)
    pool.changes.events.append(event)
    return workload


def event_for_phase(pool: Pool, workload: Workload) -> AnyWorkloadEvent:
    """The event that states where a workload stands, with the `seq` of its latest event."""
    envelope = _envelope(pool, workload)
    placement, eviction = workload.placement, workload.eviction
    match workload.phase:
        case "placed" if placement and placement.decision and not placement.confirmed:
            return events.WorkloadPlaced(
                **envelope,
                shard=placement.shard,
                resources=format_resources(workload.size),
                metadata=workload.request.metadata,
                needs_scale_up=placement.decision.needs_scale_up,
                previous_target=placement.previous_target,
            )
        case "placed":
            return events.WorkloadConfirmed(**envelope)
        case "waiting":
            wait = workload.wait or QUEUED
            return events.WorkloadWaiting(
                **envelope, reason=wait.reason, message=wait.message, detail=wait.detail
            )
        case "probing":
            return events.WorkloadProbing(
                **envelope,
                resources=format_resources(workload.size),
                metadata=workload.request.metadata,
            )
        case "nominated":
            return events.WorkloadNominated(**envelope)
        case "running":
            return events.WorkloadRunning(**envelope, not_ready=workload.turned_not_ready)
        case "evicting":
            assert eviction
            return events.WorkloadEvicting(
                **envelope,
                reason=eviction.reason,
                for_workload=eviction.claimant,
                to=eviction.to,
                to_shard=eviction.to_shard,
            )
        case "lost":
            return events.WorkloadLost(**envelope)
        case "released":
            assert workload.release_reason
            return events.WorkloadReleased(**envelope, reason=workload.release_reason)


def _envelope(pool: Pool, workload: Workload) -> dict[str, Any]:
    changed_at = workload.changed_at
    return {
        "pool": pool.name,
        "time": pool.time if changed_at == pool.now else to_datetime(changed_at),
        "seq": workload.seq,
        "workload": workload.request.id,
        "phase": workload.phase,
        "attempt": workload.attempt,
        "target": workload.target,
    }
