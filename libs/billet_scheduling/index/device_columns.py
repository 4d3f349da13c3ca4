"""What every target's devices have free, as arrays. The last axis of each is the target's row."""

from copy import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

from billet_scheduling.index.columns import UNCHECKED, Ints, with_rows
from billet_scheduling.parts import devices
from billet_scheduling.parts.parts import Parts


class DeviceColumns:
    def __init__(self) -> None:
        self.most: dict[str, Ints] = {}
        """By resource, the most that one workload could get. `UNCHECKED` means no devices."""
        self.free: dict[str, NDArray[np.int16]] = {}
        """By resource, what is free on each device."""
        self._rows = 0

    def copy(self) -> Self:
        new = copy(self)
        new.most = {resource: array.copy() for resource, array in self.most.items()}
        new.free = {resource: array.copy() for resource, array in self.free.items()}
        return new

    def change_rows(self, removed: list[int], added: list[int]) -> None:
        self._rows += len(added) - len(removed)
        self.most = {r: with_rows(array, removed, added) for r, array in self.most.items()}
        self.free = {r: with_rows(array, removed, added) for r, array in self.free.items()}

    def widen_for(self, parts: Parts) -> bool:
        """Make room for a target's devices. True if that replaced an array."""
        short = {r: len(free) - len(self.free.get(r, ())) for r, free in parts.devices.items()}
        for resource, more in short.items():
            if more > 0:
                self.most.setdefault(resource, np.full(self._rows, UNCHECKED))
                old = self.free.get(resource, np.zeros((0, self._rows), np.int16))
                self.free[resource] = np.pad(old, ((0, more), (0, 0)))
        return max(short.values(), default=0) > 0

    def write_row(self, row: int, parts: Parts) -> None:
        for resource, array in self.free.items():
            free = parts.devices.get(resource)
            shares = [max(left, 0) for left in free.values()] if free else []
            array[:, row] = shares + [0] * (len(array) - len(shares))
            self.most[resource][row] = devices.most_for_one(free) if free else UNCHECKED
