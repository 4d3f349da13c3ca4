"""The nominated workloads, by target and by size."""

from typing import TypeVar

from billet_scheduling.model.amounts import needs_of
from billet_scheduling.model.workload import Workload

_Key = TypeVar("_Key")


class NomineeIndex:
    def __init__(self) -> None:
        self.keys: set[str] = set()
        self.starving: set[str] = set()
        self.on_target: dict[str, set[str]] = {}
        self.by_needs: dict[tuple[tuple[str, int], ...], set[str]] = {}

    def count(self, workload: Workload, sign: int) -> None:
        assert workload.target and workload.nomination
        key, note = workload.key, set.add if sign > 0 else set.discard
        note(self.keys, key)
        if workload.nomination.starving:
            note(self.starving, key)
        _count_in(self.on_target, workload.target, key, sign)
        _count_in(self.by_needs, tuple(needs_of(workload.size).items()), key, sign)


def _count_in(index: dict[_Key, set[str]], under: _Key, key: str, sign: int) -> None:
    keys = index.setdefault(under, set())
    (keys.add if sign > 0 else keys.discard)(key)
    if not keys:
        del index[under]
