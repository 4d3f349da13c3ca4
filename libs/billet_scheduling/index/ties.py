"""Which queues use the name of each group, bundle and gang."""

from collections import Counter
from collections.abc import Iterable

from billet_scheduling.model.workload import Request, Workload

Tie = tuple[str, str]
"""The field of a request that ties it to other workloads, and the name in it."""


def ties_of(request: Request) -> list[Tie]:
    asked, gang = request.constraints, request.gang
    named = (
        ("group", asked.group),
        ("bundle", asked.bundle),
        ("gang", gang.name if gang else None),
    )
    return [(field, name) for field, name in named if name is not None]


class TieIndex:
    def __init__(self, workloads: Iterable[Workload]) -> None:
        self.queues: dict[Tie, Counter[str]] = {}
        """How many unreleased workloads of each queue have it."""
        for workload in workloads:
            self.workload_changed(None, workload)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        before, after = _live_request(old), _live_request(new)
        if before is after:
            return
        if before:
            self._count(before, -1)
        if after:
            self._count(after, 1)

    def _count(self, request: Request, sign: int) -> None:
        for tie in ties_of(request):
            counts = self.queues.setdefault(tie, Counter())
            counts[request.queue] += sign
            if not counts[request.queue]:
                del counts[request.queue]
            if not counts:
                del self.queues[tie]


def _live_request(workload: Workload | None) -> Request | None:
    return workload.request if workload and workload.phase != "released" else None
