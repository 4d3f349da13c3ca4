"""Runs queries on this replica's copy of each pool, which is caught up when it is asked about."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec

from billet.errors import Rejected, too_large
from billet_ledger.cache import PoolCache, PoolCaches
from billet_ledger.database import Database, Session
from billet_runtime.rule_threads import RuleThreads, TooSlow
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.messages.recall import NO_RECALL, Recall
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.current_waits import Waits

Request = TypeVar("Request")
Result = TypeVar("Result")

_INDEX_KEPT_S = 600.0
"""An index gains a column for each resource that anyone asks about, so it is not kept for ever."""
_BLOCKING_S = 0.005
_DRY_RUNS_PER_POOL = 2
_LONGEST_READ_S = 60.0
_LONGEST_PLAN_S = 300.0


class Snapshot:
    """A pool as of one commit, with an index that is built when an answer first needs it."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._index: PoolIndex | None = None
        self._built_at = 0.0

    def index(self) -> PoolIndex:
        if self._index is None or self._index.is_outdated:
            self._index, self._built_at = PoolIndex(self.pool), time.monotonic()
        self._index.refresh()
        return self._index

    def waits(self) -> Waits:
        return Waits(self.index)

    def drop_an_old_index(self) -> None:
        if time.monotonic() > self._built_at + _INDEX_KEPT_S:
            self.drop_index()

    def drop_index(self) -> None:
        self._index = None
        self.pool.observe(None)


class Snapshots(PoolCaches[Snapshot]):
    """Each pool's queries wait only for each other. They run in threads, which share the time."""

    def __init__(self, database: Database) -> None:
        super().__init__(database, Snapshot)
        self._threads = RuleThreads()
        self._dry_run_slots = WeakValueDictionary[str, asyncio.Semaphore]()
        self._estimating = WeakValueDictionary[str, asyncio.Lock]()
        self._searching = WeakValueDictionary[str, asyncio.Lock]()
        self._summing = WeakValueDictionary[str, asyncio.Lock]()
        self._search_slots = asyncio.Semaphore(database.connections // 2)
        self._sum_slots = asyncio.Semaphore(max(1, database.connections // 2 - 1))
        self._loading: dict[str, asyncio.Task[None]] = {}

    @contextlib.asynccontextmanager
    async def searching(self, pool: str) -> AsyncIterator[Session]:
        """A connection for a search of all of a pool's rows, which may take seconds.

        A pool runs one search at a time, and half of the connections are left for other queries.
        """
        pool_lock = self._searching.setdefault(pool, asyncio.Lock())
        async with pool_lock, self._search_slots, self.database.session() as session:
            yield session

    @contextlib.asynccontextmanager
    async def summing(self, pool: str) -> AsyncIterator[Session]:
        """As `searching`, for stays. Sums may take minutes, so they leave one slot for searches."""
        pool_lock = self._summing.setdefault(pool, asyncio.Lock())
        async with (
            pool_lock,
            self._sum_slots,
            self._search_slots,
            self.database.session() as session,
        ):
            yield session

    async def read(
        self, pool: str, reader: Callable[[Snapshot], Result], recall: Recall = NO_RECALL
    ) -> Result:
        """Run `reader` on the pool as of its latest commit."""
        cache = self.cache_of(pool)
        try:
            if not cache.is_loaded:
                await self._load(cache)
            async with cache.snapshot(recall) as snapshot:
                snapshot.drop_an_old_index()
                try:
                    return await self._in_thread(partial(reader, snapshot), _LONGEST_READ_S)
                except Rejected:
                    raise
                except BaseException:
                    snapshot.drop_index()  # The reader may have been stopped while updating it.
                    raise
        except TooSlow as error:
            raise too_large(f"the query {error}; ask for less at once") from None
        finally:
            if not cache.revision and pool not in self._loading:
                self.by_name.pop(pool, None)  # Anyone can name a pool that was never written.

    async def dry_run(
        self,
        pool: str,
        rule: Callable[[Pool, Request], object],
        request: Request,
        recall: Recall = NO_RECALL,
    ) -> bytes:
        """Run a plan on a copy of its own, so that no other query waits for it."""
        slots = self._dry_run_slots.setdefault(pool, asyncio.Semaphore(_DRY_RUNS_PER_POOL))
        async with slots:
            copy = await self.read(pool, lambda snapshot: snapshot.pool.copy(), recall)

            def run_rule() -> bytes:
                try:
                    return msgspec.json.encode(rule(copy, request))
                finally:
                    copy.observe(None)  # Frees the copy now, and not at the next collection.

            try:
                return await self._in_thread(run_rule, _LONGEST_PLAN_S)
            except TooSlow as error:
                raise too_large(f"the plan {error}; plan less at once") from None

    async def estimate(self, pool: str, work: Callable[[], Result]) -> Result:
        """Run work that needs no snapshot. Each pool runs one at a time, beside its queries."""
        async with self._estimating.setdefault(pool, asyncio.Lock()):
            return await self._in_thread(work, _LONGEST_READ_S)

    async def _load(self, cache: PoolCache[Snapshot]) -> None:
        """The load goes on if the asker leaves, or a pool that loads slowly would never load."""

        async def load() -> None:
            try:
                # Each asker meets the same error itself, and reports it.
                with contextlib.suppress(Exception):
                    async with cache.reserved():
                        pass
            finally:
                del self._loading[cache.name]

        if cache.name not in self._loading:
            self._loading[cache.name] = asyncio.create_task(load())
        await asyncio.shield(self._loading[cache.name])

    async def _in_thread(self, work: Callable[[], Result], limit_s: float) -> Result:
        return await self._threads.run(work, limit_s=limit_s, blocking_s=_BLOCKING_S)
