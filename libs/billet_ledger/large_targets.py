"""Keeps the targets whose reports list many workloads, so that each is read once per report.

A provisioning message or a timer needs its workload's target. Reading all of a large cluster's
lists each time would make its cost grow with the cluster.
"""

from collections import OrderedDict
from typing import NamedTuple

from billet_ledger.records import decode
from billet_ledger.transaction import Transaction
from billet_scheduling.model.target import Target
from billet_scheduling.state.pool import Pool

_LARGE_BYTES = 8 * 1024
_KEPT_BYTES = 8 * 1024 * 1024


class _Kept(NamedTuple):
    revision: int
    target: Target
    document_bytes: int


class LargeTargets:
    """Those of one pool. Only a slice that changes no target may be loaded through this."""

    def __init__(self) -> None:
        self._kept: dict[str, _Kept] = {}

    @property
    def document_bytes(self) -> int:
        return sum(kept.document_bytes for kept in self._kept.values())

    @property
    def stamps(self) -> list[str]:
        """For the query, which leaves out the document of a target that still has its stamp."""
        return [f"{name} {kept.revision}" for name, kept in self._kept.items()]

    def load(self, pool: Pool, name: str, document: str | None, revision: int) -> None:
        if document is not None and len(document) < _LARGE_BYTES:
            self._kept.pop(name, None)
            pool.load_target(decode("target", name, document))
            return
        if document is not None:
            self._kept[name] = _Kept(revision, decode("target", name, document), len(document))
        pool.load_large_target(self._kept[name].target)


class LargeTargetCache:
    """Those of the pools that were used last."""

    def __init__(self) -> None:
        self._pools = OrderedDict[tuple[str, str], LargeTargets]()

    def of(self, transaction: Transaction) -> LargeTargets:
        key = transaction.pool, transaction.head.incarnation
        wanted, room = self._pools.pop(key, None) or LargeTargets(), _KEPT_BYTES
        for other, targets in reversed(list(self._pools.items())):
            room -= (used := targets.document_bytes)
            if not used or room < 0:
                del self._pools[other]
        self._pools[key] = wanted
        return wanted
