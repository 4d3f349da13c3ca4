"""Which records a batch of facts touches, so that its writer loads no others.

Load in three steps, and the rules for facts decide on the slice as they would on the whole pool:

1. The pool's state, and the targets of `named_by`, by name or by shard.
2. The workloads of `named_by` and `changed_by_reports`, and those with a reservation or a watch
   on a target that reported.
3. Until nothing is new: the targets that list a loaded workload, and what `missing_from` names.
"""

from collections.abc import Iterable

from msgspec import Struct

from billet.messages import ProbeAnswered, ProvisioningMessage, WorkloadProvisioned
from billet.subjects import workload_key
from billet_scheduling.facts.reports import keys_to_revisit
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.model.target import NO_REPORT, Observation
from billet_scheduling.state.pool import Pool


class Names(Struct):
    targets: set[str] = set()
    shards: set[str] = set()
    workloads: set[str] = set()
    gangs: set[str] = set()
    reporting: set[str] = set()
    """The targets that reported."""


def named_by(letters: Iterable[ParsedMessage]) -> Names:
    names = Names()
    for command in (letter.command for letter in letters):
        if isinstance(command, Observation):
            names.targets.add(command.target)
            names.shards.add(command.target)
            names.reporting.add(command.target)
        elif isinstance(command, ProvisioningMessage):
            names.workloads.add(workload_key(command.workload))
            if isinstance(command, WorkloadProvisioned | ProbeAnswered) and command.target:
                names.targets.add(command.target)
            if isinstance(command, WorkloadProvisioned) and command.shard:
                names.shards.add(command.shard)
    return names


def changed_by_reports(pool: Pool, letters: Iterable[ParsedMessage]) -> set[str]:
    """The workloads whose listing these reports change, and those whose size they need."""
    keys: set[str] = set()
    for command in (letter.command for letter in letters):
        if isinstance(command, Observation):
            target = pool.targets.get(command.target)
            stored = target.report if target else NO_REPORT
            report = command.report or stored
            keys.update(keys_to_revisit(stored, report), report.not_ready)
    return keys


def missing_from(pool: Pool) -> Names:
    """What the loaded workloads refer to, and is not loaded. Some of it may not exist."""
    names = Names()
    for workload in pool.workloads.values():
        names.targets.update(name for name in (workload.target, workload.moving_to) if name)
        if workload.request.gang:
            names.gangs.add(workload.request.gang.name)
        if workload.phase == "evicting" and workload.eviction and workload.eviction.claimant:
            names.workloads.add(workload_key(workload.eviction.claimant))
    names.targets = {name for name in names.targets if name not in pool.targets}
    names.gangs = {name for name in names.gangs if name not in pool.gangs}
    names.workloads = {key for key in names.workloads if key not in pool.workloads}
    return names
