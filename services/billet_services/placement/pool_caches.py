"""The pools that this replica keeps in memory."""

import contextlib
import logging
import time
from collections.abc import Callable

from billet_ledger.cache import PoolCache, revisions
from billet_ledger.database import Database, Outage
from billet_scheduling.agenda import Agenda

CATCH_UP_EVERY_S = 2.0
_KEPT_FOR_S = 30 * 60.0
"""Far longer than a lease, so that a large pool with few requests is not loaded for each."""

_log = logging.getLogger(__name__)


class PoolCaches:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._caches: dict[str, PoolCache[Agenda]] = {}
        self._used_at: dict[str, float] = {}

    def cache_of(self, name: str) -> PoolCache[Agenda]:
        self._used_at[name] = time.monotonic()
        if name not in self._caches:
            self._caches[name] = PoolCache(self._database, name, Agenda)
        return self._caches[name]

    async def catch_up(self, is_mine: Callable[[str], bool]) -> None:
        """Drop the pools that are idle or owned elsewhere, and read what was written to the rest.

        So the first request after many reports does not have to read them all.
        """
        if not self._caches:
            return
        latest = await revisions(self._database)
        for name, cache in list(self._caches.items()):
            if time.monotonic() > self._used_at[name] + _KEPT_FOR_S or not is_mine(name):
                del self._caches[name], self._used_at[name]
                await cache.clear()
            elif cache.is_loaded and cache.revision < latest.get(name, 0):
                await self._refresh(cache)

    async def _refresh(self, cache: PoolCache[Agenda]) -> None:
        # The pool's next round meets the same trouble, and deals with it.
        try:
            with contextlib.suppress(Outage):
                async with cache.snapshot():
                    pass
        except Exception:
            _log.exception("a pool could not be caught up", extra={"pool": cache.name})
