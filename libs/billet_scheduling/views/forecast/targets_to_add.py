"""How many more targets a pool needs, for one resource and for all of them."""

import math
from bisect import bisect_left
from collections import Counter

from billet import queries
from billet_scheduling.views.forecast.fleet import Fleet

_ROUNDING = 1e-9


def targets_to_add(
    needed: float, ceiling: float, size: float, domains: dict[str, float], *, has_domain_each: bool
) -> int:
    """The fewest targets of this size that leave room for `needed` after the loss of any domain.

    `domains` has the ceiling of each, and is empty if no loss has to be survived. The new targets
    are shared out over the domains in the best way.
    """
    largest = max(domains.values(), default=0)
    if needed <= ceiling - largest:
        return 0
    if not domains or has_domain_each:
        reserve = max(largest, size) if domains else 0
        return math.ceil((needed + reserve - ceiling) / size - _ROUNDING)
    ceilings = list(domains.values())
    if len(ceilings) == 1:
        ceilings.append(0)  # One domain can never cover its own loss, so there must be a second.

    def is_enough(count: int) -> bool:
        # A loss is survived if the domain is no larger than what the pool has to spare. That says
        # how many of the new targets each domain may get.
        spare = ceiling + count * size - needed
        may_get = [math.floor((spare - has) / size + _ROUNDING) for has in ceilings]
        return min(may_get) >= 0 and sum(may_get) >= count

    surely_enough = 2 * math.ceil((needed + largest) / size) + 2 * len(ceilings)
    return bisect_left(range(surely_enough), True, key=is_enough)


def targets_for_all(fleet: Fleet, resources: list[queries.ResourceForecast]) -> int | None:
    """A target brings some of every resource, but only one model of each."""
    counts = {one.resource: one.first_limit.targets_to_add for one in resources}
    for_models = Counter[str]()
    for model, resource in fleet.models.items():
        for_models[resource] += counts[model] or 0
    known = [count for count in counts.values() if count is not None]
    return max(*known, *for_models.values(), 0) if known else None
