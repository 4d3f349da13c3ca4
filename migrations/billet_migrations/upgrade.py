"""Brings a database up to the schema that this Billet knows."""

from pathlib import Path

import asyncpg
from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, NullPool, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from billet_ledger import database
from billet_ledger.database import SCHEMA_VERSION, Misconfigured, check_schema, schema_version

_MIGRATION_LOCK = 0
_DISCONNECT_SERVICES = """
SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
WHERE datname = current_database() AND application_name LIKE 'billet-%'
"""


def engine_for(url: str) -> AsyncEngine:
    # asyncpg reads the URL, since SQLAlchemy refuses libpq's parameters, such as `sslmode`.
    return create_async_engine(
        "postgresql+asyncpg://",
        async_creator=lambda: database.connect(url, "billet migrate", statement_timeout_s=None),
        poolclass=NullPool,
    )


async def upgrade(url: str) -> str | None:
    """Apply the missing migrations, all or none, and return the version that was found.

    It is safe to run at any time, and from several processes at once.
    """
    try:
        with database.as_outage():
            async with engine_for(url).begin() as connection:
                await connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
                session = (await connection.get_raw_connection()).driver_connection
                assert session
                if (encoding := await session.fetchval("SHOW server_encoding")) != "UTF8":
                    raise Misconfigured(
                        f"the database's encoding is {encoding}; create one with ENCODING 'UTF8'"
                    )
                found = await schema_version(session)
                if found is None or (found.isdecimal() and found < SCHEMA_VERSION):
                    if found:
                        await _disconnect_services(session)
                    await connection.run_sync(_run_alembic)
                check_schema(await schema_version(session))
    except DBAPIError as error:
        cause = error.orig and (error.orig.__cause__ or error.orig)
        raise Misconfigured(
            f"the migration failed, and changed nothing: {cause}; Billet needs a database of its "
            "own, and a user who may create tables in it"
        ) from None
    return found


async def _disconnect_services(session: database.Session) -> None:
    """A service checks the schema only as it connects, and must not write by the old one's rules.

    The lock holds back that check until the migration has ended. The service then refuses the
    database, and waits to be replaced.
    """
    await session.execute("LOCK TABLE billet_schema")
    try:
        await session.execute(_DISCONNECT_SERVICES)
    except asyncpg.InsufficientPrivilegeError:
        raise Misconfigured(
            "older services use the database, and this user may not disconnect them; "
            "stop them first, or migrate as the user that they log in as"
        ) from None


def _run_alembic(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
