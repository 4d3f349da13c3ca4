"""How much one target has available. The sums are exact, and everything else builds on them.

limit     = capacity x overcommit / 100 - headroom
available = limit - reported - starting - reserved
"""

from msgspec import Struct
from msgspec.structs import replace

from billet_scheduling.model.amounts import Amounts, larger, total_of
from billet_scheduling.model.policy import HUNDRED_PERCENT, Basis
from billet_scheduling.model.resource_models import (
    groups_by_model,
    model_name,
    resource_of,
    with_models,
)
from billet_scheduling.model.target import Target
from billet_scheduling.model.workload import Workload
from billet_scheduling.state.pool import Pool


class Account(Struct, frozen=True):
    """Where a target's capacity goes."""

    limits: tuple[Amounts, Amounts]
    """The limits for each `Basis`. They leave out the unchecked resources."""
    largest: tuple[Amounts, Amounts]
    """The most that one workload may have of each overcommitted resource: the real capacity."""
    unchecked: frozenset[str]
    """The resources whose overcommit is 0, and the shared ones, which `state.stores` counts."""
    reported: Amounts
    """The larger of requested and usage."""
    starting: Amounts
    """What not-ready workloads will add to that."""
    reserved: Amounts
    """This is the pool's own dict and not a copy, so it follows new reservations."""

    def taken(self, resource: str) -> int:
        return (
            self.reported.get(resource, 0)
            + self.starting.get(resource, 0)
            + self.reserved.get(resource, 0)
        )

    def available(self, resource: str, basis: Basis) -> int:
        return self.limits[basis].get(resource, 0) - self.taken(resource)

    def all_available(self, basis: Basis) -> Amounts:
        """What is available of each checked resource that it has or uses."""
        named = {*self.limits[basis], *self.reported, *self.starting, *self.reserved}
        return {r: self.available(r, basis) for r in sorted(named - self.unchecked)}


def account_of(pool: Pool, target: Target, starting: Amounts | None = None) -> Account:
    """Give `starting` if it is known already, since it takes long to sum on a large target."""
    config, report = target.config, target.report
    overcommit, ceiling = pool.policy.overcommit | config.overcommit, ceiling_of(pool, target)
    unchecked = unchecked_on(pool, target)

    def limits(capacity: Amounts) -> Amounts:
        return {
            r: capacity.get(r, 0) * overcommit.get(r, HUNDRED_PERCENT) // HUNDRED_PERCENT
            - config.headroom.get(r, 0)
            for r in (*capacity, *config.headroom)
            if r not in unchecked
        }

    def largest(capacity: Amounts) -> Amounts:
        return {r: has for r, has in capacity.items() if overcommit.get(r, 0) > HUNDRED_PERCENT}

    today = limits(report.capacity)
    account = Account(
        limits=(today, today if ceiling is report.capacity else limits(ceiling)),
        largest=(largest(report.capacity), largest(ceiling)) if overcommit else ({}, {}),
        unchecked=unchecked,
        reported=larger(report.requested, report.usage),
        starting=starting_on(pool, target) if starting is None else starting,
        reserved=pool.reserved[target.name],
    )
    return _with_models(pool, target, account) if pool.policy.models else account


def unchecked_on(pool: Pool, target: Target) -> frozenset[str]:
    overcommit = pool.policy.overcommit | target.config.overcommit
    if not (overcommit or target.report.shared):
        return frozenset()
    own = (r for r, share in overcommit.items() if not share and r not in pool.stores)
    return frozenset(own).union(target.report.shared)


def may_grow(pool: Pool, target: Target) -> bool:
    """False for a while after a scale-up did not come."""
    return pool.now >= target.ceiling_retry_at


def ceiling_of(pool: Pool, target: Target) -> Amounts:
    """What it would have at its largest. A resource with devices has only those."""
    report = target.report
    stated = report.ceiling | target.config.ceiling if may_grow(pool, target) else {}
    if not stated:
        return report.capacity
    return larger(
        report.capacity, {r: most for r, most in stated.items() if r not in report.devices}
    )


def _with_models(pool: Pool, target: Target, account: Account) -> Account:
    """The account, with each model as one more resource."""
    (today, grown), reported = map(dict, account.limits), dict(account.reported)
    unchecked = set(account.unchecked)
    overcommit = pool.policy.overcommit | target.config.overcommit
    for resource, label in pool.policy.models.items():
        by_model = groups_by_model(target, resource, label)
        for model, groups in by_model.items():
            name = model_name(resource, model)
            if resource in unchecked:
                unchecked.add(name)
            if len(by_model) == 1:
                for amounts in (today, grown, reported):
                    if resource in amounts:
                        amounts[name] = amounts[resource]
                continue
            nodes = (requested for group in groups for requested in group.nodes.values())
            reported[name] = sum(requested.get(resource, 0) for requested in nodes)
            if resource not in unchecked:
                share = overcommit.get(resource, HUNDRED_PERCENT)
                has = sum(group.capacity[resource] * len(group.nodes) for group in groups)
                more = sum(group.capacity[resource] * group.can_add for group in groups)
                today[name] = has * share // HUNDRED_PERCENT
                grown[name] = (has + more * may_grow(pool, target)) * share // HUNDRED_PERCENT
    return replace(
        account, limits=(today, grown), reported=reported, unchecked=frozenset(unchecked)
    )


def guests_on(pool: Pool, target: Target) -> int:
    """How many workloads of any kind the target lists or has reserved room for."""
    report = target.report
    return len(report.ready) + len(report.not_ready) + len(pool.reservations[target.name])


def starting_on(pool: Pool, target: Target) -> Amounts:
    """What the target's not-ready workloads will add to its report."""
    keys = target.report.not_ready
    return total_of(yet_to_take(pool, target, key, pool.workloads.get(key)) for key in keys)


def yet_to_take(pool: Pool, target: Target, key: str, workload: Workload | None) -> Amounts:
    """What one of them will add."""
    if workload and target.name in workload.departures:
        # The ID may have been requested again at another size; what is listed is the old one.
        size = workload.departures[target.name].size
    elif workload is None or workload.phase == "released":
        size = pool.default_size
    else:
        size = with_models(pool.size_of(workload), workload.hardware.models)
    counted, labels = target.report.not_ready[key], pool.policy.models
    return {r: max(0, has - counted.get(resource_of(r, labels) or r, 0)) for r, has in size.items()}
