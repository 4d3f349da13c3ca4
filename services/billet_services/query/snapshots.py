"""Runs queries on this replica's copy of each pool, which is caught up when it is asked about."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from billet.errors import too_large
from billet_ledger.cache import PoolCaches
from billet_ledger.database import Database
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.messages.recall import NO_RECALL, Recall
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.current_waits import Waits
from billet_scheduling.views.dry_run import Checkpoint

Request = TypeVar("Request")
Result = TypeVar("Result")

_INDEX_KEPT_S = 600.0
"""An index gains a column for each resource that anyone asks about, so it is not kept for ever."""
_LARGE_POOL = 200
_DRY_RUNS_AT_ONCE = 2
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
            self._index = None
            self.pool.observe(None)


class Snapshots(PoolCaches[Snapshot]):
    def __init__(self, database: Database) -> None:
        super().__init__(database, Snapshot)
        self._dry_run_slots = asyncio.Semaphore(_DRY_RUNS_AT_ONCE)

    async def read(
        self, pool: str, reader: Callable[[Snapshot], Result], recall: Recall = NO_RECALL
    ) -> Result:
        """Run `reader` on the pool as of its latest commit: off the event loop, if it is large."""
        cache = self.cache_of(pool)
        try:
            async with cache.snapshot(recall) as snapshot:
                snapshot.drop_an_old_index()
                if len(snapshot.pool.targets) + len(snapshot.pool.workloads) <= _LARGE_POOL:
                    return reader(snapshot)
                return await _even_if_cancelled(asyncio.to_thread(reader, snapshot))
        finally:
            if not cache.revision:
                self.by_name.pop(pool, None)  # Anyone can name a pool that was never written.

    async def dry_run(
        self,
        pool: str,
        rule: Callable[[Pool, Request, Checkpoint], object],
        request: Request,
        recall: Recall = NO_RECALL,
    ) -> bytes:
        """Run a plan on a copy of its own, in a thread, so that no other query waits for it."""
        async with self._dry_run_slots:
            copy = await self.read(pool, lambda snapshot: snapshot.pool.copy(), recall)
            deadline, abandoned = time.monotonic() + _LONGEST_PLAN_S, threading.Event()

            def checkpoint() -> None:
                if abandoned.is_set() or time.monotonic() > deadline:
                    raise too_large(f"the plan takes over {_LONGEST_PLAN_S:g} s; plan less at once")

            def run_rule() -> bytes:
                try:
                    return msgspec.json.encode(rule(copy, request, checkpoint))
                finally:
                    copy.observe(None)  # Frees the copy now, and not at the next collection.

            try:
                return await asyncio.to_thread(run_rule)
            finally:
                abandoned.set()


async def _even_if_cancelled(in_thread: Awaitable[Result]) -> Result:
    """Wait for the thread to end. It cannot be cancelled, and the pool must not change under it."""
    reading = asyncio.ensure_future(in_thread)
    try:
        return await asyncio.shield(reading)
    except asyncio.CancelledError:
        with contextlib.suppress(Exception):
            await reading
        raise
