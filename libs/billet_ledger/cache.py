"""A whole pool in memory, caught up by reading only the rows past the last revision that it saw."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from typing import Generic, TypeVar

from billet_ledger.database import Database, Outage, Session
from billet_ledger.records import Head, Row, load_rows, read_head
from billet_ledger.transaction import Transaction
from billet_scheduling.state.pool import Pool

View = TypeVar("View")

_ROWS_AT_A_TIME = 500
_SINCE = "WHERE pool = $1 AND revision > $2 AND revision > 0 ORDER BY revision"
# Tombstones come first, so that a record which was removed and then made again ends up present.
_CHANGES = " UNION ALL ".join(
    [f"(SELECT kind, name, NULL::json FROM tombstones {_SINCE})"]
    + [
        f"(SELECT '{kind}', {kind}, document FROM {kind}s {_SINCE})"
        for kind in ("queue", "target", "gang", "workload")
    ]
)


async def revisions(database: Database) -> dict[str, int]:
    """Every pool that was ever written, in name order, with its revision."""
    return dict(await database.fetch("SELECT pool, revision FROM pools ORDER BY pool"))


class PoolCache(Generic[View]):
    """One pool, seen through a view that `build` makes of it after each cold load.

        cache = PoolCache(database, "default", lambda pool: pool)
        async with cache.snapshot() as pool: ...

    The view may be the pool itself, or an index that observes it.
    """

    def __init__(self, database: Database, name: str, build: Callable[[Pool], View]) -> None:
        self.name = name
        self.revision = 0
        self.used_at = 0.0
        self._database = database
        self._build = build
        self._loaded: tuple[Pool, View] | None = None
        self._incarnation = ""
        self._in_use = asyncio.Lock()

    @property
    def is_loaded(self) -> bool:
        return self._loaded is not None

    @contextlib.asynccontextmanager
    async def snapshot(self) -> AsyncIterator[View]:
        """The pool as of its latest commit, with `now` from Postgres's clock. Raises `Outage`.

        It takes no lock in Postgres. Other users of this cache wait until the block ends, so the
        pool does not change meanwhile. To change it, work on a `Pool.copy()`.
        """
        async with self._in_use:
            yield await self._refresh()

    @contextlib.asynccontextmanager
    async def reserved(self) -> AsyncIterator[None]:
        """Hold the cache for a transaction. If empty, it is loaded now, before the pool's lock."""
        async with self._in_use:
            if not self._loaded:
                await self._refresh()
            yield

    @contextlib.asynccontextmanager
    async def changing(self, transaction: Transaction) -> AsyncIterator[View]:
        """Catch a reserved cache up under the lock, for a block that changes it and commits."""
        head = transaction.head
        if not self._loaded or not self._can_catch_up(head):
            self._drop()
            raise Outage(f"pool {self.name} must be loaded again")
        pool, view = self._loaded
        try:
            await self._apply(pool, head, await self._changes(transaction.session, head))
            yield view
        except BaseException:
            self._drop()  # It may hold changes that were not committed.
            raise
        self.revision = transaction.revision

    async def _refresh(self) -> View:
        head, rows = await self._read()
        try:
            if self._loaded:
                await self._apply(self._loaded[0], head, rows)
            else:
                pool, is_large = Pool(self.name), len(rows) > _ROWS_AT_A_TIME
                await self._apply(pool, head, rows)
                # In a thread, so that the process's other pools and its heartbeat carry on.
                view = await asyncio.to_thread(self._build, pool) if is_large else self._build(pool)
                self._loaded = pool, view
        except BaseException:
            self._drop()
            raise
        return self._loaded[1]

    async def _read(self) -> tuple[Head, list[Row]]:
        async with self._database.session() as session:
            if self._loaded:
                head = await read_head(session, self.name)
                if self._can_catch_up(head) and head.revision == self.revision:
                    return head, []
            await session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            head = await read_head(session, self.name)
            if not self._can_catch_up(head):
                self._drop()
            rows = await self._changes(session, head)
            await session.execute("COMMIT")
            return head, rows

    def _can_catch_up(self, head: Head) -> bool:
        """Whether reading the rows past its own revision would bring the cache up to this head."""
        is_same_history = head.incarnation == self._incarnation
        if self._loaded and head.now < self._loaded[0].now:
            return False  # The clock fell, and an index only follows one that goes forward.
        return is_same_history and head.pruned_revision <= self.revision <= head.revision

    async def _changes(self, session: Session, head: Head) -> list[Row]:
        if head.revision == self.revision:
            return []
        return await session.fetch(_CHANGES, self.name, self.revision)

    async def _apply(self, pool: Pool, head: Head, rows: list[Row]) -> None:
        head.apply_to(pool, self.revision)
        rows.reverse()  # Taken from the end, so that each document is freed once it is read.
        while rows:
            load_rows(pool, (rows.pop() for _ in range(min(len(rows), _ROWS_AT_A_TIME))))
            if rows:
                await asyncio.sleep(0)
        self.revision, self._incarnation = head.revision, head.incarnation

    def _drop(self) -> None:
        if self._loaded:
            self._loaded[0].observe(None)  # Breaks the cycle, so that both are freed at once.
        self._loaded, self.revision = None, 0

    async def clear(self) -> None:
        """Free the memory. The next use loads the pool again."""
        async with self._in_use:
            self._drop()


class PoolCaches(Generic[View]):
    """The pools that one replica keeps in memory."""

    def __init__(self, database: Database, build: Callable[[Pool], View]) -> None:
        self.database = database
        self.by_name: dict[str, PoolCache[View]] = {}
        self._build = build

    def cache_of(self, name: str) -> PoolCache[View]:
        if (cache := self.by_name.get(name)) is None:
            cache = self.by_name[name] = PoolCache(self.database, name, self._build)
        cache.used_at = time.monotonic()
        return cache

    async def prune(self, idle_s: float, is_mine: Callable[[str], bool] = lambda _: True) -> None:
        """Free the pools that have not been used for this long, or are now another replica's."""
        for name, cache in list(self.by_name.items()):
            if time.monotonic() > cache.used_at + idle_s or not is_mine(name):
                self.by_name.pop(name, None)
                await cache.clear()
