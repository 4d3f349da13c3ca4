"""Applying a target's report."""

from msgspec.structs import replace

from billet.errors import Rejected, invalid
from billet.events import CapacityUpdated
from billet.quantities import format_resources
from billet_scheduling.facts import departures
from billet_scheduling.facts.adoption_and_drift import adopt_if_listed, reconcile
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.reasons import ReleaseReason
from billet_scheduling.model.resource_models import ModelLabels, without_models
from billet_scheduling.model.target import (
    CLOCK_SKEW_US,
    NO_DETAILS,
    Details,
    NodeGroup,
    Observation,
    Report,
    Target,
    TargetConfig,
)
from billet_scheduling.model.time import SECOND, to_datetime
from billet_scheduling.model.workload import PLACELESS, Workload
from billet_scheduling.state import lifecycle
from billet_scheduling.state.capacity import account_of
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.resource_names import admit_resources


def apply_report(pool: Pool, observation: Observation) -> None:
    """Store the report, and drop the reservation of each workload that it lists."""
    old = _reporting_target(pool, observation.target)
    _check_time(pool, old, observation)
    report = observation.report
    if report:
        admit_resources(pool, *report.resource_names)
        if report.shared and observation.observed_at > pool.now:
            # A clock that is ahead would make these figures outlast later ones of other targets.
            shared = {n: replace(one, observed_at=pool.now) for n, one in report.shared.items()}
            report = replace(report, shared=shared)
    target = replace(
        old,
        report=report or old.report,
        observed_at=observation.observed_at,
        sent_ns=observation.sent_ns,
        current=report is not None,
        down=observation.down,
    )
    is_new = target.name not in pool.targets
    pool.put_target(target)

    is_repeat = target.observed_at == old.observed_at
    keys = keys_to_revisit(old.report, report, pool.policy.models) if report else set()
    keys.update(pool.reservations[target.name], pool.watchers[target.name])
    adopts = pool.policy.adopt_listed
    for key in sorted(keys if adopts else filter(pool.workloads.__contains__, keys)):
        if workload := pool.workloads.get(key):
            _revisit(pool, workload, target, is_repeat=is_repeat)
        if adopts and target.report.lists(key):
            adopt_if_listed(pool, key)

    status_changed = target.down != old.down or pool.is_stale(target) != pool.is_stale(old)
    if is_new or target.report != old.report or status_changed:
        pool.wake_placement_if_waiting()
    available = without_models(
        account_of(pool, target).all_available(Basis.CURRENT), pool.policy.models
    )
    pool.emit(CapacityUpdated, target=target.name, available=format_resources(available))


def keys_to_revisit(old: Report, new: Report, labels: ModelLabels) -> set[str]:
    """The workloads that the new report lists differently, or with other details."""
    keys = set(old.ready ^ new.ready)
    keys.update(old.not_ready.keys() ^ new.not_ready.keys())
    keys.update(old.details.keys() ^ new.details.keys())
    keys.update(key for key in new.finished if key not in old.finished or new.lists(key))
    keys.update(filter(new.lists, old.finished - new.finished))
    for key, details in new.details.items():
        before = old.details.get(key, NO_DETAILS)
        if _followed(details) != _followed(before) or (labels and details.nodes != before.nodes):
            keys.add(key)
    if labels and _may_have_other_models(old, new, labels):
        keys.update(new.listed)
    return keys


def _followed(details: Details) -> tuple[object, ...]:
    return details.devices, details.resources, details.constraints, details.movable


def _may_have_other_models(old: Report, new: Report, labels: ModelLabels) -> bool:
    """Nodes that only come and go, as they do all the time under an autoscaler, do not count."""

    def kind_of(group: NodeGroup) -> tuple[object, ...]:
        return tuple(
            (group.labels.get(label), bool(group.capacity.get(r))) for r, label in labels.items()
        )

    def kinds(report: Report) -> tuple[object, ...]:
        own = [report.labels.get(label) for label in labels.values()]
        return own, {kind_of(group) for group in report.node_groups if group.has_nodes}

    def by_node(report: Report) -> dict[str, object]:
        return {n: kind for g in report.node_groups for kind in [kind_of(g)] for n in g.nodes}

    before, after = by_node(old), by_node(new)
    held = {node for details in new.details.values() for node in details.nodes}
    return kinds(old) != kinds(new) or any(
        before.get(n) != after.get(n) for n in held if n in before
    )


def _reporting_target(pool: Pool, name: str) -> Target:
    if target := pool.live_target(name):
        return target
    if name in pool.targets or pool.policy.new_targets == "refused":
        cause = "was removed" if name in pool.targets else "is unknown, and new_targets is refused"
        raise Rejected("unknown_target", f"target {name} {cause}; send target.configured first")
    if name in pool.shards:
        raise invalid(
            f"{name} is already the shard of target {pool.shards[name]}; "
            f"send target.configured for {name} with a shard of its own"
        )
    cordoned = pool.policy.new_targets == "cordoned"
    return Target(config=TargetConfig(name=name, shard=name), cordoned=cordoned)


def _check_time(pool: Pool, target: Target, observation: Observation) -> None:
    observed_at = observation.observed_at
    if observed_at > pool.now + CLOCK_SKEW_US:
        ahead_s = (observed_at - pool.now) // SECOND
        raise Rejected(
            "clock_skew", f"observed_at is {ahead_s} s ahead of Billet; set the agent's clock"
        )
    if target.is_dated_ahead(pool.now):
        return
    if target.observed_at is not None and observed_at < target.observed_at:
        stored = to_datetime(target.observed_at).isoformat()
        raise Rejected(
            "outdated",
            f"observed_at is before that of the stored report, {stored}; send a new one, "
            "and if this goes on, check the agent's clock and that the target has only one agent",
        )
    # Replicas share the reports, so two of one time can be handled in either order.
    if observed_at == target.observed_at and 0 < observation.sent_ns < target.sent_ns:
        raise Rejected(
            "outdated", "a later report had the same observed_at; give each report its own time"
        )


def _revisit(pool: Pool, workload: Workload, target: Target, *, is_repeat: bool) -> None:
    if target.current:
        after = departures.after_report(pool, workload, target, is_repeat=is_repeat)
        if _has_finished(pool, after, target):
            failed = workload.key in target.report.failed
            lifecycle.release(pool, workload, ReleaseReason.FINISHED, failed=failed)
            return
        workload = after
    reconcile(pool, workload)


def _has_finished(pool: Pool, workload: Workload, target: Target) -> bool:
    if workload.key not in target.report.finished or workload.phase in {*PLACELESS, "released"}:
        return False
    if workload.target == target.name:
        # A report from before the ID was released or stopped tells of the earlier workload.
        return (target.observed_at or 0) > workload.gone_at
    return departures.has_returned(pool, workload, target.name)
