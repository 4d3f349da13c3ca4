"""Why workloads wait, with the figures of this moment.

A record's `wait` is stored only when its reason or causes change, so its figures get old.
"""

from collections.abc import Callable

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.workload import QUEUED, Wait, Workload
from billet_scheduling.select.claims import claim_of
from billet_scheduling.select.resizes import decide_resize
from billet_scheduling.select.trial import Trial
from billet_scheduling.select.try_claim import try_claim
from billet_scheduling.select.wait_reasons import why_waiting


def has_figures(workload: Workload) -> bool:
    """Whether its reason to wait has figures, which may be out of date."""
    wait = workload.wait if workload.phase == "waiting" else None
    return wait is not None and (bool(wait.detail) or wait.reason == WaitReason.QUOTA)


class Waits:
    """For one snapshot. An index is slow to build, so `index` is called only if needed."""

    def __init__(self, index: Callable[[], PoolIndex]) -> None:
        self._index = index
        self._found: dict[ShapeGroup, Wait | None] = {}

    def of(self, workload: Workload) -> Wait:
        """The reason and causes are always those of its latest event."""
        stored = workload.wait or QUEUED
        if not has_figures(workload):
            return stored
        index = self._index()
        group = index.waiting.group_of.get(workload.key)
        if group is None:
            return stored
        if group not in self._found:
            start, claim = Trial(index), claim_of(index, group)
            wait = None if try_claim(start, claim) else why_waiting(start, claim).wait
            self._found |= dict.fromkeys(index.waiting.with_its_gang(group), wait)
        fresh = self._found[group]
        return fresh if fresh and fresh.has_same_causes(stored) else stored

    def of_resize(self, workload: Workload) -> Wait:
        """The same for the resize that it has waiting."""
        stored = (workload.next_resize and workload.next_resize.wait) or QUEUED
        fresh = decide_resize(self._index(), workload) if stored.detail else stored
        return fresh if isinstance(fresh, Wait) and fresh.has_same_causes(stored) else stored
