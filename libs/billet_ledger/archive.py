"""Searches a pool's archived workloads, which no cache holds."""

from collections.abc import AsyncIterator

from msgspec import Struct

from billet_ledger.database import Session, storable
from billet_ledger.records import decode
from billet_scheduling.model.workload import Workload

_ROWS_AT_A_TIME = 500

# Postgres's JSON operators refuse a whole document if any text in it has a NUL.
_QUEUE = r"replace(document::text, '\u0000', '\u0001')::json -> 'request' ->> 'queue'"
_MATCHING = f"""
FROM workloads WHERE pool = $1 AND archived AND strpos(workload, $2) > 0
    AND ($3::text[] IS NULL OR workload IN (SELECT unnest($3)))
    AND ($4::text[] IS NULL OR coalesce({_QUEUE}, 'default') = ANY ($4))
    AND workload NOT IN (SELECT unnest($5::text[]))"""
_COUNT = f"SELECT count(*) {_MATCHING}"
_PAGE = f"""
(SELECT workload, document {_MATCHING} ORDER BY workload)
UNION ALL (SELECT key COLLATE "C", NULL FROM unnest($5) AS key ORDER BY 1)
ORDER BY 1 OFFSET $6 LIMIT $7"""


class Search(Struct, frozen=True, kw_only=True):
    pool: str
    part: str
    """A part of the key."""
    keys: list[str] | None
    queues: list[str] | None
    in_memory: list[str]
    """The keys that the caller has found elsewhere. They take their places in a page."""

    async def count(self, session: Session) -> int:
        """How many archived workloads match."""
        count: int = await session.fetchval(_COUNT, *self._arguments)
        return count

    async def page(
        self, session: Session, offset: int, limit: int
    ) -> AsyncIterator[tuple[str, Workload | None]]:
        """Each key in order, and its workload unless it is `in_memory`. It needs a transaction."""
        rows = session.cursor(_PAGE, *self._arguments, offset, limit, prefetch=_ROWS_AT_A_TIME)
        async for key, document in rows:
            yield key, document and decode("workload", key, document)

    @property
    def _arguments(self) -> tuple[object, ...]:
        keys, queues = (names and storable(names) for names in (self.keys, self.queues))
        return self.pool, self.part, keys, queues, self.in_memory
