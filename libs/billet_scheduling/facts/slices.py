"""Which records a batch of facts touches, so that its writer need not load the whole pool.

The functions here yield one lookup at a time. The caller loads the records that it finds into the
pool before it asks for the next. The rules for facts then decide on that slice exactly as they
would on the whole pool.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from billet.messages import ProbeAnswered, ProvisioningMessage, WorkloadProvisioned, WorkloadStopped
from billet.subjects import workload_key
from billet_scheduling.facts.reports import keys_to_revisit
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.model.target import NO_REPORT, Observation
from billet_scheduling.state.pool import Pool


class TargetLookup(Struct):
    """The targets with these names or these shards."""

    names: set[str] = set()
    shards: set[str] = set()


class WorkloadLookup(Struct):
    """The workloads with these keys, and those with a reservation or a watch on these targets."""

    keys: set[str] = set()
    targets: set[str] = set()


class ReferenceLookup(Struct):
    """Records by name, some of which may not exist, and the targets that list these workloads."""

    listed: set[str]
    targets: set[str] = set()
    gangs: set[str] = set()
    workloads: set[str] = set()


Lookup = TargetLookup | WorkloadLookup | ReferenceLookup


def lookups_for_facts(pool: Pool, messages: Sequence[ParsedMessage]) -> Iterator[Lookup]:
    """What to load into a pool that has only its state, so that these facts can be applied."""
    targets, workloads, observations = TargetLookup(), WorkloadLookup(), []
    for command in (message.command for message in messages):
        if isinstance(command, Observation):
            observations.append(command)
            targets.names.add(command.target)
            targets.shards.add(command.target)  # A new target's name must not be another's shard.
        elif isinstance(command, ProvisioningMessage):
            workloads.keys.add(workload_key(command.workload))
            if isinstance(command, WorkloadProvisioned | ProbeAnswered) and command.target:
                targets.names.add(command.target)
            if isinstance(command, WorkloadProvisioned) and command.shard:
                targets.shards.update((command.shard, command.shard.lower()))
    if targets.names or targets.shards:
        yield targets

    for observation in observations:
        target = pool.targets.get(observation.target)
        stored = target.report if target else NO_REPORT
        report = observation.report or stored
        # The sizes of the not-ready workloads are needed to work out what is available.
        workloads.keys.update(keys_to_revisit(stored, report, pool.policy.models), report.not_ready)
        workloads.targets.add(observation.target)
    if workloads.keys or workloads.targets:
        yield workloads
    yield from lookups_for_references(pool)

    # A probe's answer or a move's stop may place a workload, if its target still has the room.
    held = {name for message in messages if (name := _target_held_for(pool, message.command))}
    if held:
        # Every workload that a target lists may have a share of its devices.
        reports = [pool.targets[name].report for name in held]
        keys = {key for one in reports for key in (one.listed if one.devices else one.not_ready)}
        yield WorkloadLookup(keys, held)
        yield from lookups_for_references(pool)


def _target_held_for(pool: Pool, command: object) -> str | None:
    if not isinstance(command, ProbeAnswered | WorkloadStopped):
        return None
    workload = pool.workloads.get(workload_key(command.workload))
    if workload is None:
        return None
    return workload.target if workload.phase == "probing" else workload.moving_to


def lookups_for_references(pool: Pool) -> Iterator[Lookup]:
    """What the loaded workloads refer to, and what that refers to, until nothing is new."""
    followed: set[str] = set()
    while keys := pool.workloads.keys() - followed:
        followed |= keys
        lookup = ReferenceLookup(listed=keys)
        for workload in (pool.workloads[key] for key in keys):
            lookup.targets.update(name for name in (workload.target, workload.moving_to) if name)
            if workload.request.gang:
                lookup.gangs.add(workload.request.gang.name)
            if (eviction := workload.eviction_under_way) and eviction.claimant:
                lookup.workloads.add(workload_key(eviction.claimant))
        lookup.targets.difference_update(pool.targets)
        lookup.gangs.difference_update(pool.gangs)
        lookup.workloads.difference_update(pool.workloads)
        yield lookup
