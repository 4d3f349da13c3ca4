"""A clock for one database, which stands still until it is moved.

Billet judges every report and timer by Postgres's `clock_timestamp()`. A function of that name,
earlier on the search path, lets a dump be read at the moment of its making, on any date.
"""

from datetime import datetime

SCHEMA = "test_clock"


class DatabaseClock:
    def __init__(self, connection):
        self._connection = connection

    async def install(self, moment: datetime):
        """It applies to the connections that are opened afterwards."""
        database = await self._connection.fetchval("SELECT current_database()")
        await self._connection.execute(f"""
            CREATE SCHEMA {SCHEMA};
            CREATE TABLE {SCHEMA}.clock AS SELECT timestamptz '{moment.isoformat()}' AS now;
            CREATE FUNCTION {SCHEMA}.clock_timestamp() RETURNS timestamptz
                LANGUAGE sql AS 'SELECT now FROM {SCHEMA}.clock';
            ALTER DATABASE {database} SET search_path = public, {SCHEMA}, pg_catalog""")

    async def advance(self, seconds: float) -> datetime:
        """Move it forward, and return the new time."""
        statement = f"UPDATE {SCHEMA}.clock SET now = now + $1 * interval '1 s' RETURNING now"
        return await self._connection.fetchval(statement, seconds)
