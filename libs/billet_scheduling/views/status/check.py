"""What a check for trouble is, and what it looks at."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from billet import queries
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.workload import Workload
from billet_scheduling.state.pool import Pool


class Survey:
    """What several checks look at. An index is slow to build, so it is got only if needed."""

    def __init__(self, pool: Pool, index: Callable[[], PoolIndex]) -> None:
        self.pool = pool
        self.index = index
        self.targets = list(filter(None, map(pool.live_target, sorted(pool.targets))))
        self.waiting = self.workloads(lambda workload: workload.phase == "waiting")

    def workloads(self, wanted: Callable[[Workload], object]) -> list[Workload]:
        """Those whose latest event is the oldest come first."""
        found = filter(wanted, self.pool.workloads.values())
        return sorted(found, key=lambda workload: (workload.changed_at, workload.key))


@dataclass(frozen=True, kw_only=True)
class Check:
    """Finds one kind of `queries.Concern`, and has its words."""

    code: str
    kind: str | Callable[[Pool], str]
    find: Callable[[Survey], Iterable[queries.Affected]]
    one: str
    """The message, if it finds one."""
    many: str = ""
    """The words that follow the count, if it finds more."""
    advice: str
    """`{billet}` stands for the command, with the option that names this pool."""
