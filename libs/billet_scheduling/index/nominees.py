"""The nominated workloads, by target and by size."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import TypeVar

from msgspec import Struct

from billet_scheduling.model.amounts import Amounts, add_to, needs_of, total_of
from billet_scheduling.model.holds import holds
from billet_scheduling.model.workload import Workload

_Key = TypeVar("_Key")


class _Sums(Struct):
    """For the nominees on one target: their orders, and what those from each one on hold."""

    orders: list[int]
    held_from: list[Amounts]
    valid_from: int = 0
    """The highest order among the nominees that have come or gone since."""


class NomineeIndex:
    def __init__(self) -> None:
        self.keys: set[str] = set()
        self.starving: set[str] = set()
        self.held_for_starving: dict[str, Amounts] = {}
        """What those hold on each of their targets."""
        self.by_needs: dict[tuple[tuple[str, int], ...], dict[str, Workload]] = {}
        self._on_target: dict[str, dict[str, Workload]] = {}
        self._sums: dict[str, _Sums] = {}

    def held_after(self, target: str, order: int) -> Amounts:
        """What the later nominees hold on a target. It is quick if asked in rising order."""
        sums = self._sums.get(target)
        if sums is None or order < sums.valid_from:
            nominees = sorted(self._on_target[target].values(), key=order_of)
            held_from: list[Amounts] = [{}]
            for nominee in reversed(nominees):
                held_from.append(total_of((held_from[-1], holds(nominee).occupied)))
            sums = self._sums[target] = _Sums(list(map(order_of, nominees)), held_from[::-1])
        return sums.held_from[bisect_right(sums.orders, order)]

    def after(self, target: str, order: int) -> Iterator[str]:
        """The keys of the later nominees on a target."""
        yield from (key for key, one in self._on_target[target].items() if order_of(one) > order)

    def count(self, workload: Workload, sign: int) -> None:
        assert workload.target and workload.nomination
        key, target, note = workload.key, workload.target, set.add if sign > 0 else set.discard
        note(self.keys, key)
        if workload.nomination.starving:
            note(self.starving, key)
            add_to(self.held_for_starving.setdefault(target, {}), holds(workload).occupied, sign)
            if not self.held_for_starving[target]:
                del self.held_for_starving[target]
        _count_in(self._on_target, target, workload, sign)
        _count_in(self.by_needs, tuple(needs_of(workload.size).items()), workload, sign)
        if target not in self._on_target:
            self._sums.pop(target, None)
        elif sums := self._sums.get(target):
            sums.valid_from = max(sums.valid_from, order_of(workload))


def order_of(nominee: Workload) -> int:
    assert nominee.nomination
    return nominee.nomination.order


def _count_in(
    index: dict[_Key, dict[str, Workload]], under: _Key, workload: Workload, sign: int
) -> None:
    if sign > 0:
        index.setdefault(under, {})[workload.key] = workload
    elif index[under].pop(workload.key) and not index[under]:
        del index[under]
