"""The events that say where a workload stands."""

from typing import Any

from msgspec.structs import replace

from billet import events
from billet.events import AnyWorkloadEvent
from billet.messages import DeviceNames, LabelMatch
from billet.quantities import format_resources
from billet_scheduling.model.reasons import EvictionReason
from billet_scheduling.model.resource_models import known, pinned
from billet_scheduling.model.sizes import size_after_resize
from billet_scheduling.model.time import to_datetime, to_optional_datetime
from billet_scheduling.model.workload import (
    NO_HARDWARE,
    QUEUED,
    Hardware,
    Match,
    Pods,
    Wait,
    Workload,
)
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
                held_for=placement.loan.held_for if placement.loan else None,
                **_placed_on(pool, workload),
            )
        case "placed":
            return events.WorkloadConfirmed(**envelope, resizing=_unanswered_resize(workload))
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
                pods=_pods_to_create(pool, workload),
                models=known(workload.hardware.models),
            )
        case "nominated":
            start = to_optional_datetime(workload.planned_start)
            return events.WorkloadNominated(
                **envelope, guarded=workload.is_guarded, planned_start=start
            )
        case "running":
            return events.WorkloadRunning(
                **envelope,
                not_ready=workload.turned_not_ready,
                resizing=_unanswered_resize(workload),
            )
        case "evicting":
            assert placement and eviction
            return events.WorkloadEvicting(
                **envelope,
                shard=placement.shard,
                reason=eviction.reason,
                for_workload=eviction.claimant,
                to=eviction.to,
                to_shard=eviction.to_shard,
                devices=device_names(eviction.hardware),
                models=known(eviction.hardware.models),
                resources=format_resources(
                    size_after_resize(workload)
                    if eviction.reason == EvictionReason.RESIZE
                    else workload.size
                ),
                metadata=workload.request.metadata,
            )
        case "lost":
            return events.WorkloadLost(**envelope)
        case "released":
            assert workload.release_reason
            return events.WorkloadReleased(
                **envelope,
                reason=workload.release_reason,
                failed=workload.failed,
                **_why_it_waited(workload.last_wait),
            )


def _why_it_waited(wait: Wait | None) -> dict[str, Any]:
    if wait is None:
        return {}
    return {"wait_reason": wait.reason, "message": wait.message, "detail": wait.detail}


def _unanswered_resize(workload: Workload) -> dict[str, str]:
    is_open = workload.resize and workload.resize.awaits_answer
    return format_resources(size_after_resize(workload)) if is_open else {}


def device_names(hardware: Hardware) -> DeviceNames:
    return {resource: list(names) for resource, names in hardware.devices.items()}


def label_match(match: Match) -> LabelMatch:
    return {label: values[0] if len(values) == 1 else list(values) for label, values in match}


def pods_as_sent(pods: Pods) -> list[events.RequestedPods]:
    return [
        events.RequestedPods(
            count=one.count,
            resources={**format_resources(dict(one.needs))},
            selector=label_match(tuple(pair for pair in one.selector if pair[1])),
            tolerations=sorted(one.tolerations),
        )
        for one in pods
    ]


def _pods_to_create(pool: Pool, workload: Workload) -> list[events.RequestedPods]:
    return pods_as_sent(pinned(workload.pods, workload.hardware.models, pool.policy.models))


def _placed_on(pool: Pool, workload: Workload) -> dict[str, Any]:
    hardware = workload.hardware
    if hardware is NO_HARDWARE and not workload.pods:
        return {}
    return {
        "devices": device_names(hardware),
        "models": known(hardware.models),
        "pods": _pods_to_create(pool, workload),
        "scale_up": hardware.scale_up,
    }


def _envelope(pool: Pool, workload: Workload) -> dict[str, Any]:
    changed_at, gang = workload.changed_at, workload.request.gang
    return {
        "pool": pool.name,
        "time": pool.time if changed_at == pool.now else to_datetime(changed_at),
        "seq": workload.seq,
        "workload": workload.request.id,
        "phase": workload.phase,
        "attempt": workload.attempt,
        "target": workload.target,
        "queue": workload.request.queue,
        "gang": gang.name if gang else None,
    }
