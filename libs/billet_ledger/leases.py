"""Which replicas are alive, and which of them applies each pool's messages."""

import secrets
from typing import Any

import asyncpg

from billet_ledger.database import FROZEN_AFTER_S, NOW, Database, as_outage
from billet_ledger.transaction import Lease, Position, locked

_LIFE_US = FROZEN_AFTER_S * 1_000_000
# A replica holds an advisory lock on its own number while its connection lives. So a dead one
# is removed at the next heartbeat of any other, and only a frozen one has to time out. A row that
# expires later than a new one would was written before the clock fell, and proves nothing.
_HEARTBEAT = f"""
WITH beat AS (
    INSERT INTO replicas VALUES ($1, $2, {NOW} + {_LIFE_US})
    ON CONFLICT (replica) DO UPDATE SET expires_at = excluded.expires_at
    RETURNING replica),
gone AS (
    DELETE FROM replicas WHERE replica = ANY (ARRAY(
        SELECT replica FROM replicas
        WHERE stream = $2 AND CASE WHEN replica = (SELECT replica FROM beat) THEN false
            ELSE expires_at - {NOW} NOT BETWEEN 0 AND {_LIFE_US}
                OR pg_try_advisory_xact_lock(replica) END
        FOR UPDATE SKIP LOCKED))
    RETURNING replica)
SELECT replica FROM replicas WHERE stream = $2 AND replica NOT IN (SELECT replica FROM gone)
"""
# The epoch follows the clock, as `seq` does, so that a restore cannot lower it.
_TAKE = f"""
INSERT INTO leases AS old (pool, stream, replica, epoch) VALUES ($1, $2, $3, {NOW})
ON CONFLICT (pool, stream) DO UPDATE
SET replica = $3, epoch = greatest(old.epoch + 1, excluded.epoch)
WHERE old.replica = $3 OR NOT EXISTS (SELECT FROM replicas WHERE replica = old.replica)
RETURNING epoch
"""
_GIVE_UP = "UPDATE leases SET replica = NULL WHERE pool = $1 AND stream = $2 AND replica = $3"
_OF_LEASE = "WHERE pool = $1 AND stream = $2 AND epoch = $3"
_CURSOR = f"SELECT cursor_sequence, cursor_time_ns FROM leases {_OF_LEASE}"
_FORGET_CURSOR = f"UPDATE leases SET cursor_sequence = 0, cursor_time_ns = 0 {_OF_LEASE}"


class Replica:
    """One process among those that read a stream. Its leases last while it sends heartbeats."""

    def __init__(self, database: Database, stream: str) -> None:
        self.number = -1 - secrets.randbits(62)
        self._database = database
        self._stream = stream
        self._connection: asyncpg.Connection[Any] | None = None

    async def heartbeat(self) -> set[int]:
        """Renew this replica's row, and return the live replicas. Raises `Outage`."""
        try:
            with as_outage():
                if not self._connection:
                    self._connection = await self._database.connect()
                    await self._connection.execute("SELECT pg_try_advisory_lock($1)", self.number)
                rows = await self._connection.fetch(
                    _HEARTBEAT, self.number, self._stream, timeout=FROZEN_AFTER_S
                )
        except BaseException:
            self.disconnect()
            raise
        return {self.number, *(row[0] for row in rows)}

    def disconnect(self) -> None:
        """Close its connection, so that other replicas can take its leases at once."""
        if self._connection:
            self._connection.terminate()
        self._connection = None

    async def take(self, pool: str) -> Lease | None:
        """The pool's lease at a new epoch, unless another live replica has it."""
        # Under the pool's lock, so that no transaction of the old epoch is still under way.
        async with locked(self._database, pool) as transaction:
            epoch = await transaction.session.fetchval(_TAKE, pool, self._stream, self.number)
            await transaction.session.execute("COMMIT")
        return None if epoch is None else Lease(pool, self._stream, epoch)

    async def give_up(self, pool: str) -> None:
        await self._database.fetch(_GIVE_UP, pool, self._stream, self.number)


async def cursor_of(database: Database, lease: Lease) -> Position | None:
    """The last message that was applied, unless the lease is lost."""
    rows = await database.fetch(_CURSOR, lease.pool, lease.stream, lease.epoch)
    return Position(*rows[0]) if rows else None


async def forget_cursor(database: Database, lease: Lease) -> None:
    await database.fetch(_FORGET_CURSOR, lease.pool, lease.stream, lease.epoch)
