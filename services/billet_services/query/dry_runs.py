"""Plans run on a copy of their own, in threads, so that no other query waits for one."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec

from billet.errors import too_large
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.dry_run import Checkpoint
from billet_services.query.pool_caches import PoolCaches

Request = TypeVar("Request")

_AT_ONCE = 2
_LONGEST_S = 300.0


class DryRuns:
    def __init__(self, caches: PoolCaches) -> None:
        self._caches = caches
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def run(
        self, pool: str, rule: Callable[[Pool, Request, Checkpoint], object], request: Request
    ) -> bytes:
        async with self._slots:
            copy = await self._caches.read(pool, lambda snapshot: snapshot.pool.copy())
            deadline, abandoned = time.monotonic() + _LONGEST_S, threading.Event()

            def checkpoint() -> None:
                if abandoned.is_set() or time.monotonic() > deadline:
                    raise too_large(f"the plan takes over {_LONGEST_S:g} s; plan less at once")

            def run_rule() -> bytes:
                try:
                    return msgspec.json.encode(rule(copy, request, checkpoint))
                finally:
                    copy.observer = None  # Frees the copy now, and not at the next collection.

            try:
                return await asyncio.to_thread(run_rule)
            finally:
                abandoned.set()
