"""One target's nodes and its unbound pods, as they are or as a trial would leave them."""

from collections import Counter
from collections.abc import Iterable
from copy import copy
from typing import Self

import numpy as np
from msgspec.structs import replace

from billet_scheduling.model.amounts import Amounts, add_to
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.workload import Pods, PodSet
from billet_scheduling.parts import packing
from billet_scheduling.parts.footprint import Footprint
from billet_scheduling.parts.layout import Layout, extended, has_room, lay_out
from billet_scheduling.parts.node_table import NodeTable, Pod, Room

_MOST_SHAPES_LAID_AFRESH = 8
"""A fresh layout packs better, but takes longer with each shape. Past this, the last is kept."""
_CACHED_VERDICTS = 4096
_REMEMBERED_REFUSALS = 64


def by_shape(pods: Pods, times: int = 1) -> Counter[PodSet]:
    counts: Counter[PodSet] = Counter()
    for one in pods:
        counts[one if one.count == 1 else replace(one, count=1)] += one.count * times
    return counts


class Nodes:
    """A change gives a new `Nodes`, so each can cache its layouts and its verdicts."""

    def __init__(self, table: NodeTable, widest: Basis) -> None:
        self.table, self._widest = table, widest
        self._free = table.reported_free
        self._once_released: Room | None = None
        self.promised: Counter[PodSet] = Counter()
        self.nominated: Counter[PodSet] = Counter()
        self._asked: Amounts = {}
        """How many nodes of each group were asked for with those pods."""
        self._layouts: dict[Basis, Layout] = {}
        self._verdicts: dict[tuple[Pods, int, Basis], bool] = {}
        self._refused: tuple[tuple[Basis, Pod, int], ...] = ()
        """Counts of pods that found no room. Until room is freed, more or larger ones fail too."""

    def is_same_as(self, other: "Nodes") -> bool:
        return (
            (self.promised, self.nominated) == (other.promised, other.nominated)
            and self.table.resources == other.table.resources
            and np.array_equal(self.table.group_of, other.table.group_of)
            and np.array_equal(self._free, other._free)
            and np.array_equal(self._releasing(Basis.CURRENT), other._releasing(Basis.CURRENT))
        )

    def taking(self, footprints: Iterable[Footprint], times: int) -> Self:
        """With `times` of -1, they are given back."""
        new = self._copy()
        new.promised, new.nominated = self.promised.copy(), self.nominated.copy()
        on_nodes: dict[str, Amounts] = {}
        for footprint in footprints:
            for name, held in footprint.nodes.items():
                add_to(on_nodes.setdefault(name, {}), held)
            if footprint.scale_up and footprint.pods:
                add_to(asked := dict(new._asked), footprint.scale_up, times)
                new._asked = asked
            if footprint.pods:
                pods = new.nominated if footprint.is_nominee else new.promised
                pods.update(by_shape(footprint.pods, times))
        new._free = self.table.less(self._free, on_nodes, times) if on_nodes else self._free
        new.promised, new.nominated = +new.promised, +new.nominated
        new._refused = self._refused if times > 0 else ()
        if len(self.promised) > _MOST_SHAPES_LAID_AFRESH:
            carried = {basis: new._carried_over(self, basis) for basis in self._layouts}
            new._layouts = {basis: layout for basis, layout in carried.items() if layout}
        return new

    def expecting(self, once_released: "Nodes") -> Self:
        """A copy that knows which nodes are being freed, so that stuck pods can wait for those."""
        new = self._copy()
        new._once_released = once_released._free
        return new

    def emptied(self) -> Self:
        new = type(self)(self.table, self._widest)
        new._free = self.table.capacity
        return new

    def layout(self, basis: Basis) -> Layout:
        basis = basis if self.table.can_grow else Basis.CURRENT
        if basis not in self._layouts:
            free, releasing = self._usable(self._free, basis), self._releasing(basis)
            self._layouts[basis] = lay_out(
                self.table, free, self.promised, self.nominated, releasing
            )
        return self._layouts[basis]

    def has_room(self, pods: Pods, basis: Basis, times: int = 1) -> bool:
        key = pods, times, basis if self.table.can_grow else Basis.CURRENT
        if (verdict := self._verdicts.get(key)) is None:
            verdict = self._has_room_for(by_shape(pods, times), key[2])
            may_grow = basis < self._widest and self.table.can_grow
            if verdict and may_grow and self.layout(basis).stuck:
                # Those that wait for a scale-up must still have a place once it has come.
                verdict = self.has_room(pods, self._widest, times)
            if len(self._verdicts) == _CACHED_VERDICTS:
                self._verdicts.clear()
            self._verdicts[key] = verdict
        return verdict

    def copies(self, pods: Pods, basis: Basis, most: int) -> int:
        """How many workloads with these pods there is room for, up to `most`."""
        free, counts = self.layout(basis).free, by_shape(pods).items()
        each = (packing.copies(free, self.table.pod(s), n * most) // n for s, n in counts)
        # A binary search, which tries the upper bound first because that is usually the answer.
        low, high = 0, min(each)
        middle = high
        while low < high:
            low, high = (middle, high) if self.has_room(pods, basis, middle) else (low, middle - 1)
            middle = (low + high + 1) // 2
        return low

    def scale_up(self, pods: Pods) -> dict[str, int]:
        """How many more nodes each group must add, if these pods come too."""
        if self.layout(Basis.CEILING).has_gaps:
            self._layouts = {}
        table, before = self.table, self.layout(Basis.CEILING)
        after = extended(table, before, by_shape(pods)) or before
        # A fresh layout may use a node that nobody has asked for, which must then be asked for now.
        asked = [self._asked.get(group.name, 0) for group in table.groups]
        more = (table.added(after.left) - np.minimum(table.added(before.left), asked)).tolist()
        return {
            group.name: count for group, count in zip(table.groups, more, strict=True) if count > 0
        }

    def _has_room_for(self, counts: Counter[PodSet], basis: Basis) -> bool:
        if self.layout(basis).has_gaps:
            if has_room(self.table, self.layout(basis), counts):
                return True
            self._layouts = {}
        layout = self.layout(basis)
        if layout.stuck:  # What is kept for them shifts, so an old refusal says nothing.
            return has_room(self.table, layout, counts)
        sets = [(self.table.pod(shape), count) for shape, count in counts.items()]
        for refused_basis, refused, fewest in self._refused:
            are_harder = (n >= fewest and pod.is_as_hard_as(refused) for pod, n in sets)
            if refused_basis == basis and any(are_harder):
                return False
        if not (verdict := has_room(self.table, layout, counts)) and len(sets) == 1:
            self._refused = (*self._refused[-_REMEMBERED_REFUSALS:], (basis, *sets[0]))
        return verdict

    def _copy(self) -> Self:
        new = copy(self)
        new._layouts, new._verdicts = {}, {}
        return new

    def _usable(self, free: Room, basis: Basis) -> Room:
        count = len(self.table.names) if basis == Basis.CURRENT else None
        usable: Room = np.minimum(np.maximum(free[:, :count], 0), self.table.capacity[:, :count])
        return usable

    def _releasing(self, basis: Basis) -> Room:
        then = self._free if self._once_released is None else self._once_released
        return (self._usable(then, basis) - self._usable(self._free, basis)).clip(0)

    def _carried_over(self, old: "Nodes", basis: Basis) -> Layout | None:
        """The old layout, if it can be brought up to date without moving the pods in it."""
        layout = old._layouts[basis]
        gone, added = old.promised - self.promised, self.promised - old.promised
        has_other_room = self._free is not old._free
        if old.nominated != self.nominated or (layout.stuck and (gone or has_other_room)):
            return None
        if gone:
            layout = replace(layout, laid=layout.laid - gone, has_gaps=True)
        if has_other_room:
            free = self._usable(self._free, basis)
            left = layout.left + free - layout.free
            if left.min(initial=0) < 0:
                return None
            layout = replace(layout, free=free, left=left)
        return extended(self.table, layout, added) if added else layout
