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
    kept = np.delete(array, removed, -1)
    return np.ascontiguousarray(np.insert(kept, added, np.zeros((), array.dtype), -1))


class Columns:
    """The last axis of each array is the target's row, and the one before it is the resource."""

    def __init__(self) -> None:
        self.positions: dict[str, int] = {}
        """Where each resource is on its axis. A resource is added when it is first asked for."""
        self.available: Ints = np.zeros((len(Basis), 0, 0), np.int64)
        self.weight: Floats = np.zeros((len(Basis), 0, 0))
        """1 divided by the limit. It is 0 where the resource is unchecked or absent."""
        self.releasing: Ints = np.zeros((0, 0), np.int64)

    def add(self, resource: str) -> None:
        """Add a column of zeros. Views of the old arrays no longer follow changes."""
        self.positions[resource] = end = len(self.positions)
        self.available, self.weight, self.releasing = (
            np.insert(array, end, 0, -2) for array in self._arrays()
        )

    def change_rows(self, removed: list[int], added: list[int]) -> None:
        self.available, self.weight, self.releasing = (
            with_rows(array, removed, added) for array in self._arrays()
        )

    def write(self, row: int, resource: str, account: Account, releasing: Amounts) -> None:
        at = self.positions[resource]
        self.releasing[at, row] = clamp(releasing.get(resource, 0))
        is_checked, taken = resource not in account.unchecked, account.taken(resource)
        for basis, limits in enumerate(account.limits):
            limit = limits.get(resource, 0)
            self.available[basis, at, row] = clamp(limit - taken) if is_checked else UNCHECKED
            self.weight[basis, at, row] = 1 / limit if limit > 0 else 0

    def subtract(self, row: int, size: Amounts) -> bool:
        """Take a size off a row. False if a figure was clamped, so that the row needs `write`."""
        cells = self.available.data  # For single cells, this is three times as quick as NumPy.
        for resource, amount in size.items():
            if amount and (at := self.positions.get(resource)) is not None:
                least = amount - _MOST
                for cell in ((0, at, row), (1, at, row)):
                    if least < (has := cells[cell]) < _MOST:
                        cells[cell] = has - amount
                    elif has != UNCHECKED:
                        return False
        return True

    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return self.available, self.weight, self.releasing
