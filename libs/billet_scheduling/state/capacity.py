"""The arithmetic of one target's capacity. It is exact; everything else builds on it.

limit     = capacity x overcommit / 100 - headroom
available = limit - reported - starting - reserved
"""

from msgspec import Struct

from billet_scheduling.model.amounts import Amounts, add_to, total_of
from billet_scheduling.model.policy import HUNDRED_PERCENT, Basis
from billet_scheduling.model.target import Target
from billet_scheduling.state.pool import Pool


class Account(Struct, frozen=True):
    """Where a target's capacity goes."""

    limits: tuple[Amounts, Amounts]
    """By `Basis`, without the unchecked resources."""
    unchecked: frozenset[str]
    reported: Amounts
    """The larger of requested and usage."""
    starting: Amounts
    """What not-ready workloads will add to that."""
    reserved: Amounts
    """The pool's own running sum, so that a new reservation needs no new account."""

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


def account_of(pool: Pool, target: Target) -> Account:
    config, report = target.config, target.report
    overcommit = pool.policy.overcommit | config.overcommit
    unchecked = frozenset(resource for resource, share in overcommit.items() if not share)
    ceiling = _larger(report.capacity, report.ceiling | config.ceiling)

    def limits(capacity: Amounts) -> Amounts:
        return {
            r: capacity.get(r, 0) * overcommit.get(r, HUNDRED_PERCENT) // HUNDRED_PERCENT
            - config.headroom.get(r, 0)
            for r in (*capacity, *config.headroom)
            if r not in unchecked
        }

    return Account(
        limits=(limits(report.capacity), limits(ceiling)),
        unchecked=unchecked,
        reported=_larger(report.requested, report.usage),
        starting=_starting(pool, target),
        reserved=pool.reserved[target.name],
    )


def _larger(first: Amounts, second: Amounts) -> Amounts:
    return first | {r: amount for r, amount in second.items() if amount > first.get(r, 0)}


def _starting(pool: Pool, target: Target) -> Amounts:
    total: Amounts = {}
    for key, counted in target.report.not_ready.items():
        size = _size_of_listing(pool, key, target.name)
        add_to(total, {r: max(0, amount - counted.get(r, 0)) for r, amount in size.items()})
    return total


def _size_of_listing(pool: Pool, key: str, target: str) -> Amounts:
    workload = pool.workloads.get(key)
    if workload and target in workload.departures:
        # The ID may have been requested again at another size; what is listed is the old one.
        return workload.departures[target].size
    if workload is None or workload.phase == "released":
        return pool.default_size
    return pool.size_of(workload)


def learned_sizes(pool: Pool) -> Amounts:
    """The fleet's average per ready workload. With no report to go by, the last value stands."""
    reports = [
        target.report
        for target in pool.targets.values()
        if pool.is_fresh(target) and len(target.report.ready) > len(target.report.not_ready)
    ]
    learn = pool.policy.learn
    if not reports:
        return {r: amount for r, amount in pool.state.learned.items() if r in learn}
    ready = sum(len(report.ready) for report in reports)
    totals = _larger(total_of(r.requested for r in reports), total_of(r.usage for r in reports))
    return {resource: -(-totals.get(resource, 0) // ready) for resource in learn}
