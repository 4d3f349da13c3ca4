"""What each target's not-ready workloads will add to its report."""

from billet_scheduling.model.amounts import Amounts, add_to
from billet_scheduling.model.target import Target
from billet_scheduling.state import capacity
from billet_scheduling.state.pool import Pool, WorkloadChange


class StartingRoom:
    """It is summed once for each report, and then follows each change to a workload."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._sums: dict[str, Amounts] = {}

    def on(self, target: Target) -> Amounts:
        if not target.report.not_ready:
            return {}
        if target.name not in self._sums:
            self._sums[target.name] = capacity.starting_on(self._pool, target)
        return dict(self._sums[target.name])

    def report_changed(self, name: str) -> None:
        self._sums.pop(name, None)

    def default_size_changed(self) -> None:
        self._sums.clear()

    def workload_changed(self, change: WorkloadChange) -> list[str]:
        """Returns the targets that list it as not ready."""
        pool, key = self._pool, change.key
        names = [n for n in pool.listed_on[key] if key in pool.targets[n].report.not_ready]
        for name in names:
            if (total := self._sums.get(name)) is not None:
                add_to(total, capacity.yet_to_take(pool, pool.targets[name], key, change.old), -1)
                add_to(total, capacity.yet_to_take(pool, pool.targets[name], key, change.new))
        return names
