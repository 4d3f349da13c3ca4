"""The workloads that need cover, by target, and what the failover test keeps between decisions."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from billet_scheduling.model.workload import Workload


def needs_cover(workload: Workload) -> bool:
    return workload.is_staying and not workload.request.preemptible


class CoverIndex:
    def __init__(self) -> None:
        self.on_target: defaultdict[str, dict[str, Workload]] = defaultdict(dict)
        """By `home`, and then by key."""
        self.changed: set[str] = set()
        """The targets whose workloads have changed, until the test takes that in."""
        self.answers: dict[Hashable, Any] = {}
        """What has been worked out for the pool as it is. Any change empties it."""
        self.prepared: Any = None
        """The test's own arrays."""
        self.steps = 0.0
        """The work that the test has done, until an action charges it to its budget."""

    def count(self, workload: Workload, sign: int) -> None:
        self.answers.clear()
        if needs_cover(workload) and (home := workload.home):
            self.changed.add(home)
            if sign > 0:
                self.on_target[home][workload.key] = workload
            else:
                del self.on_target[home][workload.key]

    def take_steps(self) -> float:
        steps, self.steps = self.steps, 0.0
        return steps
