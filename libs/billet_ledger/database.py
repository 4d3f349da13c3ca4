"""A service's connections to Postgres, and the schema that they expect."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import asyncpg

from billet.errors import quoted
from billet_ledger.connecting import connect as connect
from billet_ledger.errors import Misconfigured as Misconfigured
from billet_ledger.errors import Outage as Outage
from billet_ledger.errors import as_outage as as_outage

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

Session: TypeAlias = "asyncpg.Connection[Any] | PoolConnectionProxy[Any]"

SCHEMA_VERSION = "0007"
FROZEN_AFTER_S = 6
"""A replica that is silent for this long loses its locks and leases."""
NOW = "(date_part('epoch', clock_timestamp()) * 1e6)::bigint"
"""SQL for Postgres's clock, in microseconds."""
NO_SYNC = "set_config('synchronous_commit', 'off', true) IS NOT NULL"
"""SQL that is always true, and turns off its transaction's fsync. For writes that may be lost."""

_SESSION = f"""
SET default_transaction_isolation = 'read committed';
SET idle_in_transaction_session_timeout = '{FROZEN_AFTER_S}s';
SET lock_timeout = '1s';
-- Each statement is written for one index. Plan it once, and use that index even in a small table.
SET plan_cache_mode = force_generic_plan;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET enable_sort = off;
SET jit = off;
"""


class Database:
    """A bounded set of connections, opened as they are needed."""

    def __init__(self, url: str, *, name: str = "billet", connections: int = 6) -> None:
        self.connections = connections
        self._url = url
        self._name = name
        self._has_connected = False
        self._pool = asyncpg.create_pool(
            min_size=0,
            max_size=connections,
            connect=lambda *_, **__: self._connect_for_session(),
            reset=_no_reset,
        )

    async def __aenter__(self) -> Self:
        await self._pool
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.terminate()

    @contextlib.asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        """Borrow a connection. Raises `Outage` for any failure that is not the caller's own."""
        with as_outage():
            async with self._pool.acquire() as session:
                try:
                    yield session
                except BaseException:
                    # A rollback would wait on a server that may never answer.
                    with contextlib.suppress(asyncpg.InterfaceError):
                        session.terminate()
                    raise

    async def fetch(self, statement: str, *arguments: object) -> list[Any]:
        """The rows of one statement, run in a transaction of its own."""
        async with self.session() as session:
            return await session.fetch(statement, *arguments)

    async def connect(self) -> "asyncpg.Connection[Any]":
        """Open a connection of the caller's own. Raises `Outage` or `Misconfigured`."""
        connection = await connect(self._url, self._name)
        try:
            with as_outage():
                await connection.execute(_SESSION)
                check_schema(await schema_version(connection))
        except BaseException:
            connection.terminate()
            raise
        return connection

    async def _connect_for_session(self) -> "asyncpg.Connection[Any]":
        """A refusal that begins later, as after a newer Billet's migration, is an outage."""
        try:
            connection = await self.connect()
        except Misconfigured as error:
            if self._has_connected:
                raise Outage(str(error)) from None
            raise
        self._has_connected = True
        return connection


def storable(names: Iterable[str]) -> list[str]:
    """Those worth looking up. No stored name has a NUL, and Postgres refuses text with one."""
    return [name for name in names if "\0" not in name]


async def _no_reset(_: object) -> None:
    """A returned connection holds nothing, so it needs no round trip to reset it."""


async def schema_version(session: Session) -> str | None:
    """The latest migration that was applied to the database, if any."""
    if await session.fetchval("SELECT to_regclass('billet_schema') IS NULL"):
        return None
    version: str | None = await session.fetchval("SELECT version_num FROM billet_schema")
    return version


def check_schema(version: str | None) -> None:
    """Raise `Misconfigured` unless this is the schema that this code was written for."""
    if version == SCHEMA_VERSION:
        return
    if version is None:
        raise Misconfigured("the database has no Billet schema; run `billet migrate`")
    is_older = version.isdecimal() and version < SCHEMA_VERSION
    fix = "run `billet migrate`" if is_older else "run the newer Billet that migrated it"
    raise Misconfigured(
        f"the database has schema {quoted(version)}, and this Billet knows only "
        f"{SCHEMA_VERSION!r}; {fix}"
    )
