"""The pool transaction: take the pool's lock, load, let a rule decide, store, commit."""

import contextlib
import hashlib
from collections.abc import AsyncIterator, Sequence

import asyncpg
from msgspec import Struct

from billet_ledger.clock_fall import bring_pool_back, has_fallen
from billet_ledger.database import FROZEN_AFTER_S, Database, Outage, Session
from billet_ledger.errors import as_outage
from billet_ledger.outbox import OutboxEvent
from billet_ledger.records import Head, read_head
from billet_ledger.storing import Statement, store_records
from billet_scheduling.messages.recall import NO_RECALL, Recall
from billet_scheduling.state.pool import Pool

# Postgres times out a session that is idle in its transaction, but not one whose client froze
# halfway through sending a statement or reading a result. A state that changed in the future did
# so before the clock was set back, and may be of any age.
_END_FROZEN_HOLDER = """
SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND granted AND objsubid = 1
    AND (classid::bigint << 32 | objid::bigint) = $1
    AND datname = current_database() AND usename = current_user
    AND application_name LIKE 'billet%' AND wait_event_type = 'Client'
    AND state_change NOT BETWEEN pg_catalog.clock_timestamp() - $2 * interval '1 s'
        AND pg_catalog.clock_timestamp()
"""
_REWRITE_LEASE = "UPDATE leases SET epoch = epoch WHERE pool = $1 AND stream = $2"


class Lease(Struct, frozen=True):
    """The right to apply one pool's messages of one stream."""

    pool: str
    stream: str
    epoch: int


class LeaseLost(Exception):
    """Another replica has taken over. Nothing was written."""


class Position(Struct, frozen=True, gc=False):
    """Where a message stands in its stream."""

    sequence: int
    time_ns: int


class Transaction:
    """Holds a pool's lock. It is rolled back unless it is committed."""

    def __init__(self, session: Session, pool: str, head: Head, lease: Lease | None) -> None:
        self.session = session
        self.pool = pool
        self.head = head
        self.revision = head.revision
        self._lease = lease

    def has_applied(self, position: Position) -> bool:
        """Whether the cursor is past this message. The times tell a remade stream from the old."""
        sequence, time_ns = self.head.cursor_sequence or 0, self.head.cursor_time_ns or 0
        return position.sequence <= sequence and position.time_ns <= time_ns

    async def wait_for_standby(self) -> None:
        """End the transaction, and return once a synchronous standby has all that it has read."""
        assert self._lease
        if self.session.is_in_transaction():
            await self.session.execute("ROLLBACK")
        # Only a commit that wrote something waits.
        await self.session.execute(_REWRITE_LEASE, self.pool, self._lease.stream)

    async def keep_alive(self) -> None:
        """Show Postgres that this writer is not frozen. Raises `Outage`."""
        with as_outage():
            await self.session.execute("SELECT")

    def empty_slice(self) -> Pool:
        """The pool with its own state loaded, and no other record."""
        pool = Pool(self.pool)
        self.head.apply_to(pool)
        return pool

    async def commit(
        self,
        pool: Pool,
        events: Sequence[OutboxEvent],
        *,
        next_round_at: int | None,
        cursor: Position | None = None,
    ) -> None:
        """Store the pool's changes and events in one statement, and commit."""
        has_changes = bool(events) or pool.changes.has_records
        revision = self.head.revision + has_changes
        if has_changes or cursor or next_round_at != self.head.next_round_at:
            statement = Statement(pool, revision, events, next_round_at)
            store_records(statement, pool)
            if cursor and self._lease:
                statement.move_cursor(self._lease.stream, cursor.sequence, cursor.time_ns)
            await statement.run(self.session)
        await self.session.execute("COMMIT")
        self.revision = revision


@contextlib.asynccontextmanager
async def locked(
    database: Database, pool: str, lease: Lease | None = None, recall: Recall = NO_RECALL
) -> AsyncIterator[Transaction]:
    """Begin a transaction with the pool's lock. Raises `Outage`, or `LeaseLost`."""
    async with database.session() as session:
        while await _begin_with_lock(session, lock_key(pool)):
            head = await read_head(session, pool, lease.stream if lease else None, recall)
            if has_fallen(head):
                await bring_pool_back(session, pool, head)
                continue
            if lease and head.epoch != lease.epoch:
                raise LeaseLost
            yield Transaction(session, pool, head, lease)
            if session.is_in_transaction():
                await session.execute("ROLLBACK")
            return
    # The connection is given back between tries, because other pools need it.
    raise Outage(f"another transaction holds the lock of pool {pool}")


async def _begin_with_lock(session: Session, key: int) -> bool:
    try:
        # The lock has its own statement, so that the next sees what the last holder wrote.
        await session.execute(f"BEGIN; SELECT pg_advisory_xact_lock({key})")
    except asyncpg.LockNotAvailableError:
        await session.execute("ROLLBACK")
        await session.execute(_END_FROZEN_HOLDER, key, FROZEN_AFTER_S)
        return False
    return True


def lock_key(pool: str) -> int:
    """The pool's advisory lock. Pools take the positive keys, and replicas the negative ones."""
    return int.from_bytes(hashlib.blake2b(pool.encode(), digest_size=8).digest()) >> 1
