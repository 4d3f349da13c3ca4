"""Finding the waiting groups that newly freed room could help."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from operator import itemgetter

from billet_scheduling.index.changes import Rise
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.amounts import Amounts


class Thresholds:
    """The groups, sorted by how much they need of each resource."""

    def __init__(self) -> None:
        self._needs: dict[ShapeGroup, Amounts] = {}
        self._by_resource: dict[str, list[tuple[int, int, ShapeGroup]]] = {}

    def add(self, group: ShapeGroup) -> None:
        if group not in self._needs:
            self._needs[group] = group.needs
            for resource, amount in group.needs.items():
                insort(self._by_resource.setdefault(resource, []), (amount, group.number, group))

    def discard(self, group: ShapeGroup) -> None:
        for resource, amount in self._needs.pop(group, {}).items():
            needing = self._by_resource[resource]
            del needing[bisect_left(needing, (amount, group.number))]

    def crossed_by(self, rises: Iterable[Rise]) -> Iterator[ShapeGroup]:
        """The groups for which a target had too little of a resource, and now has enough."""
        # The rises of many targets overlap, so each goes on from where those before it ended.
        reached: dict[str, int] = {}
        for _, resource, before, after in sorted(rises, key=itemgetter(2)):
            needing = self._by_resource.get(resource, [])
            start = bisect_left(needing, (before + 1,), reached.get(resource, 0))
            reached[resource] = end = bisect_left(needing, (after + 1,), start)
            yield from map(itemgetter(2), needing[start:end])
