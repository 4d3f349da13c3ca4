"""Runs SQLAlchemy Core statements on asyncpg sessions, within their own transactions."""

from typing import Any

from sqlalchemy import ClauseElement, ColumnElement, Table, select
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg

from billet_ledger.database import Database, Session
from billet_ledger.records import Row

_DIALECT = PGDialect_asyncpg()  # type: ignore[no-untyped-call]


async def fetch(session: "Session | Database", statement: ClauseElement) -> list[Any]:
    sql: Any = statement.compile(dialect=_DIALECT, compile_kwargs={"render_postcompile": True})
    return await session.fetch(sql.string, *map(sql.params.get, sql.positiontup))


async def read(session: Session, pool: str, table: Table, *where: ColumnElement[bool]) -> list[Row]:
    """A pool's rows in a table of records, or only those that meet the conditions."""
    _, name = table.primary_key
    statement = select(name, table.c.document).where(table.c.pool == pool, *where)
    return [(name.name, key, document) for key, document in await fetch(session, statement)]
