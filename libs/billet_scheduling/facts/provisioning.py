"""Applying what the provisioner says that it did: it created, refused or stopped a workload."""

from msgspec.structs import replace

from billet.errors import Rejected, invalid, quoted
from billet.messages import (
    ProbeAnswered,
    ProvisioningMessage,
    WorkloadProvisioned,
    WorkloadRefused,
    WorkloadStopped,
)
from billet.subjects import workload_key
from billet_scheduling.facts.adoption_and_drift import reconcile
from billet_scheduling.facts.held_target import HeldTarget, only_for_size
from billet_scheduling.facts.probe_answers import apply_probe_answer
from billet_scheduling.facts.refusals import apply_refusal, names_size
from billet_scheduling.model.reasons import EvictionReason, SkipCause
from billet_scheduling.model.workload import PLACELESS, PRESENT, Workload
from billet_scheduling.state import lifecycle, resizing
from billet_scheduling.state.events import announce
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload


def apply_provisioning(pool: Pool, message: ProvisioningMessage, ref: str | None) -> None:
    workload = _workload_of(pool, message)
    match message:
        case WorkloadProvisioned():
            workload = _provisioned(pool, workload, message)
        case WorkloadRefused():
            workload = apply_refusal(pool, workload, message, ref)
        case WorkloadStopped():
            workload = _stopped(pool, workload)
        case ProbeAnswered():
            workload = apply_probe_answer(pool, workload, message)
    reconcile(pool, workload)


def _workload_of(pool: Pool, message: ProvisioningMessage) -> Workload:
    workload = pool.workloads.get(workload_key(message.workload))
    if workload is None:
        raise Rejected(
            "unknown_workload",
            f"workload {quoted(message.workload)} was never requested; send workload.requested",
        )
    if workload.phase == "released":
        raise Rejected("outdated", "the workload was released; request it again to have a place")
    if isinstance(message, ProbeAnswered) or message.attempt is None:
        return workload
    is_adoption = isinstance(message, WorkloadProvisioned) and not workload.attempt
    if message.attempt != workload.attempt or (workload.phase in PLACELESS and not is_adoption):
        raise Rejected(
            "outdated",
            f"attempt {message.attempt} is not under way; answer the workload's latest event",
        )
    return workload


def _named_target(pool: Pool, workload: Workload, message: WorkloadProvisioned) -> str:
    name = message.target
    if message.shard is not None:
        name = _target_with(pool, message.shard) or _pinned_target(workload, message.shard)
        if name is None:
            raise Rejected(
                "unknown_target",
                f"no target has the shard {quoted(message.shard)}; set it with target.configured",
            )
        if message.target not in (None, name):
            raise invalid(f"shard: it belongs to {name}, not to {message.target}; give only one")
    if name is None or not pool.live_target(name):
        raise Rejected("unknown_target", f"target {name} is unknown; send target.configured")
    return name


def _target_with(pool: Pool, shard: str) -> str | None:
    """The target that has this shard by its configuration, or by its report's `exact_name`."""
    named = pool.live_target(shard.lower())
    return pool.shards.get(shard) or (named.name if named and named.shard == shard else None)


def _pinned_target(workload: Workload, shard: str) -> str | None:
    """The target that had this shard when the provisioner was told it, though it has changed."""
    if workload.moving_to and workload.eviction and workload.eviction.to_shard == shard:
        return workload.moving_to
    if workload.phase in PRESENT and workload.placement and workload.placement.shard == shard:
        return workload.target
    return None


def _provisioned(pool: Pool, workload: Workload, message: WorkloadProvisioned) -> Workload:
    target = _named_target(pool, workload, message)
    hardware = workload.hardware_on(target)
    if message.devices:
        named = {resource: tuple(names) for resource, names in message.devices.items()}
        hardware = replace(hardware, devices=hardware.devices | named)
    if workload.phase in PLACELESS:
        return lifecycle.place(pool, workload, target, None, hardware)
    resize = workload.resize
    if resize and resize.done_at is None and names_size(message, resize.resources):
        workload = store_workload(pool, replace(workload, resize=replace(resize, done_at=pool.now)))
    if message.resources and _has_left(workload, target):
        return workload  # It was resized there, and this answer came after a move.
    if target != workload.target or workload.phase == "lost":
        return lifecycle.relocate(pool, workload, target, hardware)
    if hardware != workload.hardware:
        workload = store_workload(pool, replace(workload, hardware=hardware))
    assert workload.placement
    if workload.phase == "running":
        return workload
    confirmed = replace(workload, placement=replace(workload.placement, confirmed=True))
    return (
        announce(pool, confirmed) if workload.phase == "placed" else store_workload(pool, confirmed)
    )


def _has_left(workload: Workload, target: str) -> bool:
    relocations = workload.placement.relocations if workload.placement else ()
    is_present_elsewhere = workload.phase in PRESENT and target not in workload.held_targets
    return is_present_elsewhere and any(one.source == target for one in relocations)


def _stopped(pool: Pool, workload: Workload) -> Workload:
    to, eviction = workload.moving_to, workload.eviction_under_way
    held = HeldTarget(pool, workload, to) if to else None
    if held and eviction and eviction.decision and held.is_still_usable():
        decision, hardware = held.as_of_now(eviction.decision)
        hardware = only_for_size(hardware, pool.size_to_place(resizing.finished(workload)))
        return lifecycle.restart_at_destination(pool, workload, decision, hardware)
    is_not_ready = eviction and eviction.reason == EvictionReason.NOT_READY
    if workload.phase == "lost":
        workload = replace(workload, is_restart=True, in_stores={})
    elif to:
        workload = replace(workload, in_stores=lifecycle.in_stores(pool, workload))
    elif not workload.is_restart:
        workload = replace(workload, in_stores={})  # Stopping it may have deleted its disks.
    if workload.phase not in PLACELESS:
        workload = lifecycle.gone(pool, workload)
    return lifecycle.wait_again(
        pool, workload, skipping=SkipCause.NOT_READY if is_not_ready else None
    )
