"""Connections to Postgres, and which of its errors count as an outage."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import asyncpg

from billet.errors import BilletError, Unavailable, quoted

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

Session: TypeAlias = "asyncpg.Connection[Any] | PoolConnectionProxy[Any]"

SCHEMA_VERSION = "0002"
FROZEN_AFTER_S = 6
"""A replica that is silent for this long loses its locks and leases."""
NOW = "(date_part('epoch', clock_timestamp()) * 1e6)::bigint"
"""SQL for Postgres's clock, in microseconds."""
NO_SYNC = "set_config('synchronous_commit', 'off', true) IS NOT NULL"
"""SQL that is always true, and turns off its transaction's fsync. For writes that may be lost."""

_CONNECT_TIMEOUT_S = 5
_STATEMENT_TIMEOUT_S = 30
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
# SQLSTATE classes that a retry cannot cure: cardinality, bad data, constraints and limits.
_PERMANENT_ERRORS = ("21", "22", "23", "54")
_FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)


class Outage(Unavailable):
    """The ledger cannot be used just now. The same work may succeed later."""


class Misconfigured(BilletError):
    """Postgres answers, or could, but an operator must change something first."""


class Database:
    """A bounded set of connections, opened as they are needed."""

    def __init__(self, url: str, *, name: str = "billet", connections: int = 6) -> None:
        self._url = url
        self._name = name
        self._pool = asyncpg.create_pool(
            min_size=0,
            max_size=connections,
            connect=lambda *_, **__: self.connect(),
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


async def _no_reset(_: object) -> None:
    """A returned connection holds nothing, so it needs no round trip to reset it."""


@contextlib.contextmanager
def as_outage() -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        code = getattr(error, "sqlstate", None) or ""
        if code.startswith(_PERMANENT_ERRORS) or isinstance(error, ValueError):
            raise
        raise Outage(f"Postgres: {str(error) or type(error).__name__}") from error


async def connect(
    url: str, name: str = "billet", *, statement_timeout_s: float | None = _STATEMENT_TIMEOUT_S
) -> "asyncpg.Connection[Any]":
    """One plain connection, whatever the schema. Raises `Outage` or `Misconfigured`.

    The URL is libpq's, with `sslmode`, `sslrootcert` and the rest. No error repeats it.
    """
    try:
        return await asyncpg.connect(
            url,
            timeout=_CONNECT_TIMEOUT_S,
            command_timeout=statement_timeout_s,
            max_cached_statement_lifetime=0,
            server_settings={"application_name": name},
        )
    except (
        asyncpg.InvalidAuthorizationSpecificationError,
        asyncpg.InvalidCatalogNameError,
        asyncpg.InsufficientPrivilegeError,
        asyncpg.UndefinedObjectError,
    ) as error:
        raise Misconfigured(f"Postgres refused: {error}; check BILLET_DATABASE_URL") from None
    except ssl.SSLCertVerificationError as error:
        raise Misconfigured(
            f"TLS with Postgres failed ({error.verify_message}); check the host and sslrootcert "
            "in BILLET_DATABASE_URL"
        ) from None
    except (ValueError, IndexError, OverflowError) as error:
        # asyncpg's messages may quote the password, so only those about TLS are passed on.
        is_about_tls = isinstance(error, asyncpg.ClientConfigurationError) and (
            "sslmode" in str(error) or "certificate" in str(error)
        )
        cause = str(error).splitlines()[0] if is_about_tls else "it is not a Postgres URL"
        raise Misconfigured(
            f"BILLET_DATABASE_URL cannot be used: {cause}; write it like "
            "postgresql://user:password@host:5432/billet, with special characters percent-encoded"
        ) from None
    except _FAILURES as error:
        raise Outage(
            f"cannot reach Postgres ({str(error) or 'no answer'}); check that it runs, and the "
            "host and any TLS files in BILLET_DATABASE_URL"
        ) from None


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
