"""When the workloads that have a known duration are expected to give their room back."""

from bisect import bisect_left, insort
from collections.abc import Iterator

from billet_scheduling.model.workload import Workload

End = tuple[int, str, str]
"""A time, the key of the workload, and its target."""


def end_of(holder: Workload) -> End | None:
    """One that is being evicted or moved has none, since its room is counted as releasing."""
    at = holder.leaves_at
    if at is None or holder.phase == "evicting" or holder.target is None:
        return None
    return at, holder.key, holder.target


class EndIndex:
    def __init__(self) -> None:
        self._in_order: list[End] = []

    def __bool__(self) -> bool:
        return bool(self._in_order)

    def between(self, after: int, before: int) -> Iterator[End]:
        """The earliest first."""
        ends = self._in_order
        first, last = bisect_left(ends, (after + 1,)), bisect_left(ends, (before,))
        return map(ends.__getitem__, range(first, last))

    def count(self, holder: Workload, sign: int) -> None:
        if (end := end_of(holder)) is None:
            return
        if sign > 0:
            insort(self._in_order, end)
        else:
            del self._in_order[bisect_left(self._in_order, end)]
