"""How much one target has available. The sums are exact, and everything else builds on them.

limit     = capacity x overcommit / 100 - headroom
available = limit - reported - starting - reserved
"""

from msgspec import Struct

from billet_scheduling.model.amounts import Amounts, larger, total_of
from billet_scheduling.model.policy import HUNDRED_PERCENT, Basis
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
    """The resources whose overcommit is 0."""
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
    overcommit = pool.policy.overcommit | config.overcommit
    unchecked = frozenset(resource for resource, share in overcommit.items() if not share)
    ceiling = larger(report.capacity, report.ceiling | config.ceiling)

    def limits(capacity: Amounts) -> Amounts:
        return {
            r: capacity.get(r, 0) * overcommit.get(r, HUNDRED_PERCENT) // HUNDRED_PERCENT
            - config.headroom.get(r, 0)
            for r in (*capacity, *config.headroom)
            if r not in unchecked
        }

    def largest(capacity: Amounts) -> Amounts:
        return {r: has for r, has in capacity.items() if overcommit.get(r, 0) > HUNDRED_PERCENT}

    return Account(
        limits=(limits(report.capacity), limits(ceiling)),
        largest=(largest(report.capacity), largest(ceiling)) if overcommit else ({}, {}),
        unchecked=unchecked,
        reported=larger(report.requested, report.usage),
        starting=starting_on(pool, target) if starting is None else starting,
        reserved=pool.reserved[target.name],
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
        size = pool.size_of(workload)
    counted = target.report.not_ready[key]
    return {r: max(0, amount - counted.get(r, 0)) for r, amount in size.items()}
