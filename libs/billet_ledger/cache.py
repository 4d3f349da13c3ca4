"""A whole pool in memory, caught up by reading only the rows past the last revision that it saw.

Archived workloads are left out. Those that a use of the cache asks for come with the pool's head,
and are dropped again afterwards.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Generic, TypeVar

from billet_ledger.database import Database, Outage, Session
from billet_ledger.records import Head, Row, decode, load_rows, read_head
from billet_ledger.transaction import Transaction
from billet_scheduling.messages.recall import NO_RECALL, Recall
from billet_scheduling.state.pool import Pool

View = TypeVar("View")

_ROWS_AT_A_TIME = 500
_MOST_CHANGES = 50_000
"""If a cache is behind by this many rows more than it holds, it is cheaper to load it again."""
_SINCE = "WHERE pool = $1 AND revision > $2 AND revision > 0"
_REVISIONS = "SELECT pool, revision FROM pools WHERE NOT removed ORDER BY pool"
_OTHER_RECORDS = " UNION ALL ".join(
    f"(SELECT '{kind}', {kind}, document FROM {kind}s {_SINCE} ORDER BY revision)"
    for kind in ("queue", "target", "gang")
)
_EVERYTHING = f"""
{_OTHER_RECORDS} UNION ALL
(SELECT 'workload', workload, document FROM workloads {_SINCE} AND NOT archived ORDER BY revision)
"""
# Tombstones come first, so that a record which was removed and then made again ends up present.
# To a cache, a workload that has been archived is removed too.
_CHANGES = f"""
(SELECT kind, name, NULL::json FROM tombstones {_SINCE} ORDER BY revision)
UNION ALL {_OTHER_RECORDS} UNION ALL
(SELECT 'workload', workload, CASE WHEN NOT archived THEN document END
    FROM workloads {_SINCE} ORDER BY revision)
LIMIT $3
"""


async def revisions(database: Database) -> dict[str, int]:
    """Every pool that was written and is not removed, in name order, with its revision."""
    return dict(await database.fetch(_REVISIONS))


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
    async def snapshot(self, recall: Recall = NO_RECALL) -> AsyncIterator[View]:
        """The pool as of its latest commit, with `now` from Postgres's clock. Raises `Outage`.

        It takes no lock in Postgres. Other users of this cache wait until the block ends, so the
        pool does not change meanwhile. To change it, work on a `Pool.copy()`.
        """
        async with self._in_use:
            head = await self._refresh(recall)
            assert self._loaded
            pool, view = self._loaded
            with _recalled(pool, head):
                yield view

    @contextlib.asynccontextmanager
    async def reserved(self) -> AsyncIterator[None]:
        """Hold the cache for a transaction. If empty, it is loaded now, before the pool's lock."""
        async with self._in_use:
            if not self._loaded:
                await self._refresh(NO_RECALL)
            yield

    @contextlib.asynccontextmanager
    async def changing(self, transaction: Transaction) -> AsyncIterator[View]:
        """Catch a reserved cache up under the lock, for a block that changes it and commits."""
        head = transaction.head
        rows = await self._changes(transaction.session, head)
        if not self._loaded or rows is None:
            self._drop()
            raise Outage(f"pool {self.name} must be loaded again")
        pool, view = self._loaded
        try:
            await self._apply(pool, head, rows)
            with _recalled(pool, head):
                yield view
        except BaseException:
            self._drop()  # It may hold changes that were not committed.
            raise
        self.revision = transaction.revision

    async def _refresh(self, recall: Recall) -> Head:
        head, rows = await self._read(recall)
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
        return head

    async def _read(self, recall: Recall) -> tuple[Head, list[Row]]:
        async with self._database.session() as session:
            if self._loaded:
                head = await read_head(session, self.name, recall=recall)
                if self._can_catch_up(head) and head.revision == self.revision:
                    return head, []
            await session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            head = await read_head(session, self.name, recall=recall)
            if (rows := await self._changes(session, head)) is None:
                self._drop()
                rows = await session.fetch(_EVERYTHING, self.name, 0)
            await session.execute("COMMIT")
            return head, rows

    def _can_catch_up(self, head: Head) -> bool:
        """Whether reading the rows past its own revision would bring the cache up to this head."""
        is_same_history = head.incarnation == self._incarnation
        if self._loaded and head.now < self._loaded[0].now:
            return False  # The clock fell, and an index only follows one that goes forward.
        return is_same_history and head.pruned_revision <= self.revision <= head.revision

    async def _changes(self, session: Session, head: Head) -> list[Row] | None:
        """The rows that bring the cache up to this head, or None if it must be loaded again."""
        if not self._loaded or not self._can_catch_up(head):
            return None
        if head.revision == self.revision:
            return []
        pool = self._loaded[0]
        too_many = _MOST_CHANGES + len(pool.targets) + len(pool.workloads)
        rows: list[Row] = await session.fetch(_CHANGES, self.name, self.revision, too_many)
        return rows if len(rows) < too_many else None

    async def _apply(self, pool: Pool, head: Head, rows: list[Row]) -> None:
        head.apply_to(pool, self.revision)
        rows.reverse()  # Taken from the end, so that each document is freed once it is read.
        while rows:
            load_rows(pool, (rows.pop() for _ in range(min(len(rows), _ROWS_AT_A_TIME))))
            if rows:
                await asyncio.sleep(0)
        pool.archived = head.archived_workloads
        self.revision, self._incarnation = head.revision, head.incarnation

    def _drop(self) -> None:
        if self._loaded:
            self._loaded[0].observe(None)  # Breaks the cycle, so that both are freed at once.
        self._loaded, self.revision = None, 0

    async def clear(self) -> None:
        """Free the memory. The next use loads the pool again."""
        async with self._in_use:
            self._drop()


@contextlib.contextmanager
def _recalled(pool: Pool, head: Head) -> Iterator[None]:
    """The pool has the head's archived workloads during the block, and no archived one after it."""
    documents = dict(head.recalled)
    try:
        for key, document in documents.items():
            pool.recall(decode("workload", key, document))
        yield
    finally:
        pool.drop_archived([*documents, *pool.changes.workloads])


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
