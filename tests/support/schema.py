"""A database's columns, constraints and indexes, as lines to compare."""

from billet_ledger import tables
from billet_migrations.upgrade import engine_for
from tests.support.servers import create_database, psql

_CATALOG = """
WITH own AS (
    SELECT oid, relname, relpersistence FROM pg_class
    WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND relname <> 'billet_schema')
SELECT concat_ws(' ', relname, relpersistence, attname, format_type(atttypid, atttypmod),
        attcollation, attnotnull, pg_get_expr(adbin, adrelid), col_description(own.oid, attnum))
    FROM own JOIN pg_attribute ON attrelid = own.oid AND attnum > 0
    LEFT JOIN pg_attrdef ON adrelid = own.oid AND adnum = attnum
UNION SELECT concat_ws(' ', relname, conname, pg_get_constraintdef(c.oid))
    FROM own JOIN pg_constraint c ON conrelid = own.oid
UNION SELECT pg_get_indexdef(indexrelid) FROM own JOIN pg_index ON indrelid = own.oid
ORDER BY 1
"""


def schema_of(postgres, url):
    return psql(postgres, _CATALOG, url).splitlines()


async def declared_schema(postgres):
    """The schema of a database that is made straight from `billet_ledger.tables`."""
    url = create_database(postgres)
    async with engine_for(url).begin() as connection:
        await connection.run_sync(tables.metadata.create_all)
    return schema_of(postgres, url)
