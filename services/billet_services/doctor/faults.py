"""The check of whether a rule has failed in a pool, and of what was set aside for it."""

from collections.abc import Iterator

from billet.errors import quoted
from billet_scheduling.model.fault import HOW_TO_RETRY
from billet_scheduling.model.time import MINUTE
from billet_scheduling.state.pool import Pool
from billet_services.doctor.findings import Finding, failed, warning
from billet_services.formatting import first_few

_RECENT_US = 24 * 60 * MINUTE
_REPORT_IT = "report it, with the service's log"


def judge_faults(pool: Pool) -> Iterator[Finding]:
    for task, fault in sorted(pool.state.faults.items()):
        found = f"in pool {pool.name}, {fault.summary}"
        workloads = pool.workloads.values()
        ids = sorted(quoted(w.id) for w in workloads if w.fault and w.fault.task == task)
        if fault.until > pool.now:
            fix = f"{_REPORT_IT}; to try it now, {HOW_TO_RETRY}"
            yield failed("rules", f"{found}, and is set aside", fix)
        elif ids:
            fix = f"{_REPORT_IT}; to try one now, request it again"
            yield failed("rules", f"{found}, so it leaves out {first_few(ids)}", fix)
        elif fault.at > pool.now - _RECENT_US:
            minutes = max(0, pool.now - fault.at) // MINUTE
            yield warning("rules", f"{found}, {minutes} min ago", _REPORT_IT)
