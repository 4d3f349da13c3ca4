"""The free room of many cases at once, and the strategies' scores on it, for `side_by_side`."""

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Floats, Ints, Mask
from billet_scheduling.model.policy import Basis
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.failover.shape_table import ShapeTable
from billet_scheduling.select.ranking.balance import OPENING_CHARGE, totals_to_balance
from billet_scheduling.select.ranking.criterion import TINY


class RoomByCase:
    """What is available in each case, for one basis. The axes are resource, case and target."""

    def __init__(self, table: ShapeTable, rooms: list[Availability], basis: Basis) -> None:
        targets, resources, needs = rooms[0].targets, table.resources, table.needs
        columns = [targets.column(resource) for resource in resources]
        tables = {room: room.table(resources, basis).available for room in set(rooms)}
        self.basis = basis
        self.available: Ints = np.stack([tables[room] for room in rooms], 1)
        self._least = np.where(needs > 0, needs, -UNCHECKED).T[:, :, None]
        largest = targets.columns.largest[basis, columns][:, None]
        is_in_doubt = (self._least > largest.min(2, keepdims=True)).any()
        self._largest = largest if is_in_doubt else None
        """None if no shape is too large for any target, so that it need not be checked."""
        self._needs, self._is_needed = needs.astype(float), np.sign(needs).astype(float)
        self._weights: Floats = targets.columns.weight[basis, columns]
        self._is_checked = np.sign(self._weights)
        self._is_uniform = bool(self._is_needed.all() and self._is_checked.all() and resources)
        """Every shape needs every resource, and every target checks them."""
        self._spare = self.available * self._weights[:, None]
        totals = totals_to_balance(rooms[0], basis)
        self._scale = np.array([1 / totals[r] if r in totals else 0 for r in resources])

    def fitting(self, shapes: Ints, eligible: Mask) -> Mask:
        available = self.available[:, : len(shapes)]
        if self._largest is not None:
            available = np.minimum(available, self._largest)
        fitting: Mask = np.logical_and.reduce(available >= self._least.take(shapes, 1)) & eligible
        return fitting

    def loads(self, shapes: Ints) -> Floats:
        """As in `ranking.spread_and_pack`, less 1."""
        taken, spare = self._needs.take(shapes, 0).dot(self._weights), self._spare[:, : len(shapes)]
        if self._is_uniform:
            loads: Floats = (taken - np.add.reduce(spare)) * (1 / len(spare))
            return loads
        is_needed = self._is_needed.take(shapes, 0)
        checked = is_needed.dot(self._is_checked)
        taken -= np.einsum("cr,rct->ct", is_needed, spare)
        return np.asarray((checked + taken) / (checked + TINY) - 1)

    def imbalances(self, shapes: Ints, guests: Ints) -> Floats:
        """As in `ranking.balance`, for workloads that need no device."""
        available, sizes = self.available[:, : len(shapes)], self._needs[shapes] * self._scale
        is_checked = available < UNCHECKED
        free = available.clip(0) * is_checked * self._scale[:, None, None]
        lengths = np.sqrt((free * free).sum(0) * np.einsum("cr,rct->ct", sizes**2, is_checked))
        cosine = np.einsum("cr,rct->ct", sizes, free) / np.maximum(lengths, TINY)
        scores: Floats = np.where(guests, 1, 1 + OPENING_CHARGE) - cosine
        return scores

    def take(self, cases: Ints, rows: Ints, needs: Ints) -> None:
        had = self.available[:, cases, rows]
        self.available[:, cases, rows] = has = had - needs.T * (had < UNCHECKED)
        self._spare[:, cases, rows] = has * self._weights.take(rows, 1)
