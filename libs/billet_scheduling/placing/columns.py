"""Each target's availability as integer arrays, with a column for each resource asked for."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis
from billet_scheduling.state.capacity import Account

UNCHECKED = 2**61
"""More than any workload can need. Exact sums are clamped below it, so arrays never overflow."""
_MOST = UNCHECKED - 1


def clamp(amount: int) -> int:
    return max(-_MOST, min(amount, _MOST))


def relaid(array: NDArray[Any], gone: list[int], gaps: list[int], axis: int = 0) -> NDArray[Any]:
    """An array without the rows that are gone, and then with an empty row at each gap."""
    return np.insert(np.delete(array, gone, axis), gaps, np.zeros((), array.dtype), axis)


class Column(Struct):
    """One resource. `available` and `weight` have a line for each `Basis`."""

    available: NDArray[np.int64]
    weight: NDArray[np.float64]
    """1 / limit; 0 where the resource is unchecked or absent."""
    coming: NDArray[np.int64]


class Columns:
    """Indexed by basis, row and resource, so that a few whole rows are one quick gather."""

    def __init__(self) -> None:
        self.places: dict[str, int] = {}
        shape = (len(Basis), 0, 0)
        self._take(np.zeros(shape, np.int64), np.zeros(shape), np.zeros(shape[1:], np.int64))

    def add(self, resource: str) -> None:
        """Add an empty column. Views of the others must be taken anew."""
        self.places[resource] = len(self.places)
        arrays = (self.available, self.weight, self.coming)
        self._take(*(relaid(array, [], [array.shape[-1]], -1) for array in arrays))

    def lay_out(self, gone: list[int], gaps: list[int]) -> None:
        self._take(*(relaid(a, gone, gaps, -2) for a in (self.available, self.weight, self.coming)))

    def write(self, row: int, resource: str, account: Account, coming: int) -> None:
        place = self.places[resource]
        self.coming[row, place] = clamp(coming)
        is_checked, taken = resource not in account.unchecked, account.taken(resource)
        for basis, limits in enumerate(account.limits):
            limit = limits.get(resource, 0)
            self.available[basis, row, place] = clamp(limit - taken) if is_checked else UNCHECKED
            self.weight[basis, row, place] = 1 / limit if limit > 0 else 0

    def subtract(self, row: int, size: Amounts) -> bool:
        """Take a size off a row. False if clamping got in the way, so that it must be written."""
        cells = self._cells
        for resource, amount in size.items():
            if amount and (place := self.places.get(resource)) is not None:
                for cell in ((0, row, place), (1, row, place)):
                    if amount - _MOST < (has := cells[cell]) < _MOST:
                        cells[cell] = has - amount
                    elif has != UNCHECKED:
                        return False
        return True

    def _take(self, available: NDArray[Any], weight: NDArray[Any], coming: NDArray[Any]) -> None:
        self.available: NDArray[np.int64] = np.ascontiguousarray(available)
        self.weight: NDArray[np.float64] = np.ascontiguousarray(weight)
        self.coming: NDArray[np.int64] = coming
        self._cells = self.available.data  # Three times as quick as NumPy for one cell.
        self.by_resource = {
            resource: Column(self.available[..., at], self.weight[..., at], coming[:, at])
            for resource, at in self.places.items()
        }
