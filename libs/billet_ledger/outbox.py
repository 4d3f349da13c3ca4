"""Events that are committed, and not yet known to be in JetStream.

Whoever has the claim on a pool's oldest row publishes that pool's events. The writer of a row has
the first claim. Claims expire, so that any replica can publish what a dead or frozen one left.
"""

from billet_ledger.database import NO_SYNC, NOW, Database

OutboxEvent = tuple[int, str, str | None, bytes]
"""An event's `seq`, type, `traceparent` and body."""

CLAIM_US = 3_000_000
_PAGE = 1000

_OLDEST = "SELECT seq FROM outbox WHERE pool = $1 AND seq BETWEEN $2 AND $3 ORDER BY seq LIMIT 1"
_DELETE = f"DELETE FROM outbox WHERE pool = $1 AND seq BETWEEN $2 AND $3 AND (SELECT {NO_SYNC})"
# A claim commits synchronously, so that a standby has the events before anyone hears of them.
# Postgres shows a commit that its standby lacks if a restart or a timeout ended the wait.
_CLAIM = f"""
WITH claim AS (
    UPDATE outbox SET claimed_at = {NOW}
    WHERE pool = $1 AND seq = (SELECT seq FROM outbox WHERE pool = $1 ORDER BY seq LIMIT 1)
        AND abs({NOW} - claimed_at) > $2
    RETURNING seq)
SELECT seq, type, traceparent, body FROM outbox
WHERE pool = $1 AND seq >= (SELECT seq FROM claim) ORDER BY seq LIMIT {_PAGE}
"""
# One step through the index for each pool, however many rows an outage has left.
_AGES = f"""
WITH RECURSIVE oldest AS (
    (SELECT pool, written_at FROM outbox ORDER BY pool, seq LIMIT 1)
    UNION ALL
    SELECT next.* FROM oldest, LATERAL (
        SELECT pool, written_at FROM outbox WHERE pool > oldest.pool ORDER BY pool, seq LIMIT 1
    ) AS next)
SELECT pool, abs({NOW} - written_at) FROM oldest
"""


async def oldest_between(database: Database, pool: str, first: int, last: int) -> int | None:
    """The lowest `seq` in this range that has not been relayed."""
    rows = await database.fetch(_OLDEST, pool, first, last)
    return rows[0][0] if rows else None


async def delete(database: Database, pool: str, first: int, last: int) -> None:
    """Delete what JetStream has acknowledged. If a crash undoes this, it is only sent again."""
    await database.fetch(_DELETE, pool, first, last)


async def claim_abandoned(database: Database, pool: str) -> list[OutboxEvent]:
    """A page of the pool's oldest events, if nobody else has a claim on them."""
    return [tuple(row) for row in await database.fetch(_CLAIM, pool, CLAIM_US)]


async def ages_us(database: Database) -> dict[str, int]:
    """For each pool with events in the outbox, how long the oldest has been there."""
    return dict(await database.fetch(_AGES))
