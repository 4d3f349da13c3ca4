"""The pools that this replica keeps in memory. Each is caught up only when it is asked about."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import NoReturn, TypeVar

from billet_ledger.cache import PoolCache
from billet_ledger.database import Database
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.waits import Waits

Result = TypeVar("Result")

_IDLE_S = 300.0
_INDEX_KEPT_S = 600.0
"""An index gains a column for each resource that anyone asks about, so it is not kept for ever."""
_LARGE_POOL = 200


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
            self._index = self.pool.observer = None


class PoolCaches:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._caches: dict[str, tuple[PoolCache[Snapshot], float]] = {}

    async def read(self, pool: str, reader: Callable[[Snapshot], Result]) -> Result:
        """Run `reader` on the pool as of its latest commit: off the event loop, if it is large."""
        cache, _ = self._caches.get(pool) or (PoolCache(self._database, pool, Snapshot), 0)
        self._caches[pool] = cache, time.monotonic()
        try:
            async with cache.snapshot() as snapshot:
                snapshot.drop_an_old_index()
                if len(snapshot.pool.targets) + len(snapshot.pool.workloads) <= _LARGE_POOL:
                    return reader(snapshot)
                return await _even_if_cancelled(
                    asyncio.create_task(asyncio.to_thread(reader, snapshot))
                )
        finally:
            if not cache.revision:
                self._caches.pop(pool, None)  # Anyone can name a pool that was never written.

    async def drop_idle_ones(self) -> NoReturn:
        while True:
            await asyncio.sleep(_IDLE_S / 5)
            oldest = time.monotonic() - _IDLE_S
            for name in [name for name, (_, used_at) in self._caches.items() if used_at < oldest]:
                if idle := self._caches.pop(name, None):
                    await idle[0].clear()


async def _even_if_cancelled(reading: asyncio.Task[Result]) -> Result:
    """Wait for the thread to end. It cannot be cancelled, and the pool must not change under it."""
    try:
        return await asyncio.shield(reading)
    except asyncio.CancelledError:
        with contextlib.suppress(Exception):
            await reading
        raise
