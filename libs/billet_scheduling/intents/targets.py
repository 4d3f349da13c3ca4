"""Configuring, cordoning, failing over and removing targets."""

from msgspec.structs import replace

from billet.errors import Rejected, invalid, quoted
from billet.messages import TargetCordoned, TargetRemoved
from billet_scheduling.facts.adoption_and_drift import lose_or_release, reconcile
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.intents.refs import with_ref
from billet_scheduling.messages.answers import change_between, confirm_config
from billet_scheduling.model.target import Target, TargetConfig
from billet_scheduling.model.workload import PLACELESS, PRESENT
from billet_scheduling.state import lifecycle
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload
from billet_scheduling.state.resource_names import admit_resources


def configure(index: PoolIndex, config: TargetConfig) -> None:
    pool = index.pool
    owner = pool.shards.get(config.shard, config.name)
    if owner != config.name:
        raise invalid(f"shard: {quoted(config.shard)} belongs to target {owner}; give another")
    admit_resources(pool, config.ceiling, config.headroom, config.overcommit)
    old = pool.live_target(config.name)
    pool.put_target(replace(old, config=config) if old else Target(config=config))
    if pool.policy.models:
        for key in sorted(index.holders.on_target[config.name]):
            store_workload(pool, pool.workloads[key])  # A new label may give it another model.
    confirm_config(pool, "target", config.name, change_between(old and old.config, config))


def cordon(pool: Pool, message: TargetCordoned) -> None:
    target = existing_target(pool, "name", message.name)
    pool.put_target(replace(target, cordoned=message.cordoned, draining=message.drain))
    confirm_config(pool, "target", message.name)


def fail(index: PoolIndex, name: str, ref: str | None) -> None:
    """Have a dead target's workloads wait again, as if each had been stopped there."""
    pool = index.pool
    target = existing_target(pool, "name", name)
    confirm_config(pool, "target", name)
    if ref in target.failure_refs:
        return
    # A report that was observed before now, and is still on its way, must not bring it back.
    observed_at = max(pool.now, target.observed_at or 0)
    refs = with_ref(target.failure_refs, ref)
    pool.put_target(
        replace(target, observed_at=observed_at, current=False, down=True, failure_refs=refs)
    )
    for key in sorted(index.holders.on_target[name]):
        workload = pool.workloads[key]
        if workload.moving_to == name:
            workload = lifecycle.end_eviction(pool, workload)
        elif workload.phase in PRESENT:
            workload = lifecycle.restart(pool, workload)
        elif workload.target == name:
            workload = lifecycle.wait_again(pool, workload)
        if name in workload.probes:
            workload = lifecycle.cancel_probes(pool, workload, [name])
        reconcile(pool, workload)


def remove(index: PoolIndex, message: TargetRemoved) -> None:
    pool, name = index.pool, message.name
    if name not in pool.targets:
        raise unknown_target("name", name)
    holders = sorted(index.holders.on_target[name])
    if holders and not message.force:
        raise Rejected(
            "in_use",
            f"target {name} holds {len(holders)} workloads, such as "
            f"{quoted(pool.workloads[holders[0]].id)}; drain it, or remove it with force",
        )
    listed = map(pool.workloads.get, pool.targets[name].report.listed)
    released = [workload.key for workload in listed if workload and workload.still_listed]
    confirm_config(pool, "target", name, change_between(pool.live_target(name), None))
    pool.put_target(Target(config=TargetConfig(name=name, shard=name), removed=True))
    for key in sorted({*holders, *released, *pool.watchers[name]}):
        workload = pool.workloads[key]
        departures = {other: mark for other, mark in workload.departures.items() if other != name}
        workload = replace(workload, departures=departures)
        if workload.moving_to == name:
            workload = lifecycle.end_eviction(pool, workload)
        elif name in workload.held_targets:
            give_up = lifecycle.wait_again if workload.phase in PLACELESS else lose_or_release
            workload = give_up(pool, workload)
        if name in workload.probes:
            workload = lifecycle.cancel_probes(pool, workload, [name])
        reconcile(pool, workload)


def existing_target(pool: Pool, field: str, name: str) -> Target:
    """The target that a message names in this field. Raises `Rejected` if there is none."""
    if (target := pool.live_target(name)) is None:
        raise unknown_target(field, name)
    return target


def unknown_target(field: str, name: str) -> Rejected:
    return Rejected(
        "unknown_target", f"{field}: target {name} is unknown; configure it, or have it report"
    )
