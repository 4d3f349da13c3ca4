"""Forgetting a released workload, once it has been kept for long enough."""

from billet_scheduling.facts.adoption_and_drift import adopt_if_listed
from billet_scheduling.state.pool import Pool


def forget(pool: Pool, key: str) -> bool:
    """Remove a released workload, unless an old report lists it. Returns whether it did.

    Without the record, a new request of that ID would be adopted from such a report, although the
    workload may be long gone, and nothing would create it.
    """
    gone_at = pool.workloads[key].gone_at
    for target in map(pool.targets.__getitem__, pool.listed_on.get(key, ())):
        if not pool.is_fresh(target) or (target.observed_at or 0) <= gone_at:
            return False
    pool.put_workload(key, None)
    if key in pool.listed_on:
        adopt_if_listed(pool, key)
        pool.wake_placement_if_waiting()
    return True
