"""Recording that a rule failed, and forgetting it again."""

from msgspec.structs import replace

from billet_scheduling.model.fault import Fault, retry_at
from billet_scheduling.model.time import MINUTE
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload

_IN_A_ROW_US = 10 * MINUTE


def note_fault(pool: Pool, task: str, cause: str, *, tolerated: int | None = None) -> Fault:
    """Record a failure. The task is set aside once it has failed more than `tolerated` times."""
    old, now = pool.state.faults.get(task), pool.now
    count = old.count + 1 if old and now < max(old.at, old.until) + _IN_A_ROW_US else 1
    until = 0 if tolerated is None or count <= tolerated else retry_at(now, count - tolerated)
    fault = Fault(task=task, cause=cause, at=now, count=count, until=until)
    pool.put_state(replace(pool.state, faults=pool.state.faults | {task: fault}))
    return fault


def is_set_aside(faults: dict[str, Fault], task: str, now: int) -> bool:
    return task in faults and faults[task].until > now


def note_success(pool: Pool, task: str) -> None:
    if is_set_aside(faults := pool.state.faults, task, pool.now):
        fault = replace(faults[task], until=0)
        pool.put_state(replace(pool.state, faults=faults | {task: fault}))


def forget_faults(pool: Pool) -> None:
    """Have everything that was set aside tried again."""
    if pool.state.faults:
        pool.put_state(replace(pool.state, faults={}))
        for workload in [workload for workload in pool.workloads.values() if workload.failures]:
            store_workload(pool, replace(workload, fault=None, failures=0))
