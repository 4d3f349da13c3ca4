"""The pools that this replica keeps in memory. Each is caught up only when it is asked about."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import NoReturn, TypeVar

from billet_ledger.cache import PoolCache
from billet_ledger.database import Database
from billet_scheduling.placing.board import Board
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.waits import Waits

Result = TypeVar("Result")

_IDLE_S = 300.0
_BOARD_KEPT_S = 600.0
"""No round works off a board's list of chores here, so it is made anew now and then."""
_LARGE_POOL = 200


class Snapshot:
    """A pool that stands still, with a board that is built when an answer first needs it."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._board: Board | None = None
        self._built_at = 0.0

    def board(self) -> Board:
        if self._board is None:
            self._board, self._built_at = Board(self.pool), time.monotonic()
        self._board.sync()
        return self._board

    def waits(self) -> Waits:
        return Waits(self.board)

    def drop_an_old_board(self) -> None:
        if time.monotonic() > self._built_at + _BOARD_KEPT_S:
            self._board = self.pool.observer = None


class Copies:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._caches: dict[str, tuple[PoolCache[Snapshot], float]] = {}

    async def read(self, pool: str, reader: Callable[[Snapshot], Result]) -> Result:
        """Run `reader` on the pool as of its latest commit: off the event loop, if it is large."""
        cache, _ = self._caches.get(pool) or (PoolCache(self._database, pool, Snapshot), 0)
        self._caches[pool] = cache, time.monotonic()
        try:
            async with cache.snapshot() as snapshot:
                snapshot.drop_an_old_board()
                if len(snapshot.pool.targets) + len(snapshot.pool.workloads) <= _LARGE_POOL:
                    return reader(snapshot)
                return await _to_its_end(asyncio.create_task(asyncio.to_thread(reader, snapshot)))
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


async def _to_its_end(reading: asyncio.Task[Result]) -> Result:
    """A thread cannot be cancelled, and the copy must not change under it."""
    try:
        return await asyncio.shield(reading)
    except asyncio.CancelledError:
        with contextlib.suppress(Exception):
            await reading
        raise
