"""For how long a workload is safe from evictions and moves."""

from billet_scheduling.model.workload import Workload
from billet_scheduling.state.pool import Pool


def safe_until(pool: Pool, workload: Workload) -> int:
    """Until when it may not be evicted, because of `min_runtime` or because it refused to stop."""
    assert workload.placement
    return max(workload.placement.at + pool.policy.min_runtime_us, workload.spared_until)
