"""What every target has available, as arrays with one column of figures for each resource."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis
from billet_scheduling.state.capacity import Account

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

UNCHECKED = 2**61
"""What a target has available of a resource that it does not check: more than anyone can need."""
_MOST = UNCHECKED - 1


def clamp(amount: int) -> int:
    """Exact sums have no limit, so they are cut off before they can overflow an array."""
    return max(-_MOST, min(amount, _MOST))


def with_rows(array: NDArray[Any], removed: list[int], added: list[int]) -> NDArray[Any]:
    """A copy without the removed rows, and then with a zero inserted before each added position."""
    return np.insert(np.delete(array, removed, -1), added, np.zeros((), array.dtype), -1)


_Figures = tuple[int, ...]


def _figures(resource: str, account: Account, releasing: Amounts) -> _Figures:
    """Available, largest and the limit, each today and at the ceiling; then what is releasing."""
    coming = clamp(releasing[resource]) if resource in releasing else 0
    if resource in account.unchecked:
        return UNCHECKED, UNCHECKED, UNCHECKED, UNCHECKED, 0, 0, coming
    taken = account.taken(resource)
    today, grown = account.limits[0].get(resource, 0), account.limits[1].get(resource, 0)
    real_today = min(today, account.largest[0].get(resource, today))
    real_grown = min(grown, account.largest[1].get(resource, grown))
    figures = (today - taken, grown - taken, real_today, real_grown, today, grown, coming)
    is_in_range = today - taken > -_MOST and grown < _MOST
    return figures if is_in_range else tuple(map(clamp, figures))


class Columns:
    """The last axis of each array is the target's row, and the one before it is the resource."""

    def __init__(self) -> None:
        self.positions: dict[str, int] = {}
        """Where each resource is on its axis. A resource is added when it is first asked for."""
        shape = (len(Basis), 0, 0)
        available, largest = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        self._set(available, np.zeros(shape), np.zeros(shape[1:], np.int64), largest)

    def add(self, resource: str) -> None:
        """Add a column of zeros. Views of the old arrays no longer follow changes."""
        self.positions[resource] = end = len(self.positions)
        self._set(*(np.insert(array, end, 0, -2) for array in self._arrays))

    def change_rows(self, removed: list[int], added: list[int]) -> None:
        self._set(*(with_rows(array, removed, added) for array in self._arrays))

    def write_row(self, row: int, account: Account, releasing: Amounts) -> None:
        cells = [_figures(resource, account, releasing) for resource in self.positions]
        self._write(np.s_[:, row], cells)

    def write_column(self, resource: str, rows: list[tuple[Account, Amounts]]) -> None:
        cells = [_figures(resource, account, releasing) for account, releasing in rows]
        self._write(np.s_[self.positions[resource], :], cells)

    def _write(self, where: tuple[int | slice, int | slice], cells: list[_Figures]) -> None:
        if cells:
            figures = np.array(cells, np.int64).T
            limits, both = figures[4:6], (slice(None), *where)
            self.available[both], self.largest[both] = figures[0:2], figures[2:4]
            self.weight[both] = (limits > 0) / np.maximum(limits, 1)
            self.releasing[where] = figures[6]

    def subtract(self, row: int, size: Amounts) -> bool:
        """Take a size off a row. False if a figure was clamped, so that it needs `write_row`."""
        cells, (_, resources, rows) = self._cells, self.available.shape
        for resource, amount in size.items():
            if amount and (at := self.positions.get(resource)) is not None:
                least = amount - _MOST
                for cell in (at * rows + row, (resources + at) * rows + row):  # Each basis.
                    if least < (has := cells[cell]) < _MOST:
                        cells[cell] = has - amount
                    elif has != UNCHECKED:
                        return False
        return True

    def _set(self, *arrays: NDArray[Any]) -> None:
        self._arrays = [np.ascontiguousarray(array) for array in arrays]
        self.available: Ints = self._arrays[0]
        self.weight: Floats = self._arrays[1]
        """1 divided by the limit. It is 0 where the resource is unchecked or absent."""
        self.releasing: Ints = self._arrays[2]
        self.largest: Ints = self._arrays[3]
        """The most that one workload could get if the target were empty."""
        self._cells = self.available.reshape(-1).data  # For one cell, this is quicker than NumPy.
