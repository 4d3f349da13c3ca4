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

    def write(self, resource: str, row: int, account: Account, releasing: Amounts) -> None:
        """Write one target's figures for one resource."""
        cell = self.positions[resource] * self._rows + row
        self._releasing[cell] = clamp(releasing[resource]) if resource in releasing else 0
        taken, is_checked = account.taken(resource), resource not in account.unchecked
        for limits, real in zip(account.limits, account.largest, strict=True):
            limit = limits.get(resource, 0)
            available, largest = limit - taken, min(limit, real.get(resource, limit))
            if not is_checked:
                available, largest, limit = UNCHECKED, UNCHECKED, 0
            elif available < -_MOST or limit > _MOST:
                available, largest, limit = clamp(available), clamp(largest), clamp(limit)
            self._available[cell], self._largest[cell] = available, largest
            self._weight[cell] = 1 / limit if limit > 0 else 0.0
            cell += self._cells_per_basis

    def available_on(self, row: int) -> list[int]:
        """What one target has of each resource today, and then of each at its ceiling."""
        figures: list[int] = self._available[row :: self._rows].tolist()
        return figures

    def subtract(self, row: int, size: Amounts) -> bool:
        """Take a size off a row. False if a figure was clamped, so that it needs `write`."""
        cells = self._available
        for resource, amount in size.items():
            if amount and (at := self.positions.get(resource)) is not None:
                least, today = amount - _MOST, at * self._rows + row
                for cell in (today, today + self._cells_per_basis):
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
        self._rows, self._cells_per_basis = self.releasing.shape[1], self.releasing.size
        # For a single cell, a flat memoryview is far quicker than NumPy.
        flat: list[Any] = [array.reshape(-1).data for array in self._arrays]
        self._available, self._weight, self._releasing, self._largest = flat
