"""The waiting groups that lack room, and those of them that newly freed room may help."""

import numpy as np

from billet_scheduling.index.changes import Rise
from billet_scheduling.index.columns import Ints
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.select import estimates
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.thresholds import Thresholds

_SHORT_LINE = 16
"""Up to this many woken groups are each tried, so that each is told if its causes have changed."""


class FreedRoom:
    """One freed slot can wake thousands of groups, and the first of them takes it.

    A group that fitted nowhere can fit only where room has been freed since. So the rest are
    checked together against those few targets, and go back to sleep without being tried.
    """

    def __init__(self, index: PoolIndex) -> None:
        self.woken: set[ShapeGroup] = set()
        self._room = Availability(index)
        self._thresholds = Thresholds()
        self._targets: set[str] = set()
        """Where room has been freed since `woken` was last empty."""
        self._table: _Table | None = None

    def watch(self, group: ShapeGroup) -> None:
        self._thresholds.add(group)

    def forget(self, group: ShapeGroup) -> None:
        self._thresholds.discard(group)
        self.woken.discard(group)

    def wake_for(self, rises: list[Rise]) -> None:
        if not self.woken:
            self._targets.clear()
        self._targets.update(rise[0] for rise in rises)
        self.woken.update(self._thresholds.crossed_by(rises))
        self._table = None

    def may_help(self, group: ShapeGroup) -> bool:
        """Whether a woken group is worth a try."""
        if self._table is None and len(self.woken) <= _SHORT_LINE:
            return True
        return estimates.could_fit_any(self._room, group.needs, self._current_table().rows)

    def take_unhelped(self, first: ShapeGroup) -> set[ShapeGroup]:
        """Put this group back to sleep, and all others that fit no freed room. Returns them."""
        unhelped = self.woken.intersection([first, *self._current_table().take_unfit(self._room)])
        self.woken -= unhelped
        return unhelped

    def _current_table(self) -> "_Table":
        targets = self._room.targets
        if self._table is None or self._table.epoch != targets.epoch:
            rows = np.flatnonzero(targets.named(self._targets))
            self._table = _Table(list(self.woken), rows, targets.epoch)
        return self._table


class _Table:
    """The woken groups' needs as arrays, and the rows of the targets where room was freed."""

    def __init__(self, groups: list[ShapeGroup], rows: Ints, epoch: int) -> None:
        self.rows, self.epoch = rows, epoch
        self._groups, self._left = groups, np.arange(len(groups))
        self._needs = estimates.as_arrays([group.needs for group in groups])

    def take_unfit(self, room: Availability) -> list[ShapeGroup]:
        needs = {resource: amounts[self._left] for resource, amounts in self._needs.items()}
        could_fit = estimates.each_could_fit_any(room, needs, len(self._left), self.rows)
        unfit, self._left = self._left[~could_fit], self._left[could_fit]
        return [self._groups[at] for at in unfit.tolist()]
