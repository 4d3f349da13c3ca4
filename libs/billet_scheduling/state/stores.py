"""Shared resources, here called stores. Each is counted once for the pool.

A target that reports a store does not check it, and any other has none of it. So a target's own
figures only tell whether it reaches the store, which is all that a move asks. Whether the store has
room is asked of the pool, as a quota is.
"""

from collections.abc import Iterable

from msgspec import Struct

from billet_scheduling.model.amounts import Amounts, total_of
from billet_scheduling.model.policy import HUNDRED_PERCENT
from billet_scheduling.model.sizes import new_in_stores
from billet_scheduling.model.target import Store, Target
from billet_scheduling.state.pool import Pool


class StoreAccount(Struct, frozen=True):
    figures: Store
    """Those that were observed last."""
    limit: int | None
    """None if its overcommit is 0."""
    starting: int
    targets: int

    @property
    def reported(self) -> int:
        return max(self.figures.requested, self.figures.usage)


def store_accounts(
    pool: Pool, reaching: Iterable[tuple[Target, Amounts]]
) -> dict[str, StoreAccount]:
    """Give each target that reports a store, with what its not-ready workloads will add."""
    seen: dict[str, list[tuple[Store, int]]] = {}
    for target, starting in reaching:
        for name, store in target.report.shared.items():
            seen.setdefault(name, []).append((store, starting.get(name, 0)))
    accounts = {}
    for name, reports in sorted(seen.items()):
        latest = max((store for store, _ in reports), key=_latest_then_fullest)
        share = pool.policy.overcommit.get(name, HUNDRED_PERCENT)
        limit = latest.capacity * share // HUNDRED_PERCENT if share else None
        accounts[name] = StoreAccount(latest, limit, sum(more for _, more in reports), len(reports))
    return accounts


def reserved_in_stores(pool: Pool) -> Amounts:
    """It has every resource, so look up only the shared ones."""
    return total_of(map(new_in_stores, pool.workloads.values()))


def _latest_then_fullest(store: Store) -> tuple[int, ...]:
    return store.observed_at, max(store.requested, store.usage), -store.capacity, store.usage
