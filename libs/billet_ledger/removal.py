"""Reads and deletes the rows of a pool that is being removed, a page at a time.

The pool's own row and its leases stay, marked as removed. They carry its `seq`, revision and
cursors over to a new pool of that name. `upkeep.forget_removed_pools` deletes them in the end.
"""

from billet_ledger.records import decode, load_rows
from billet_ledger.transaction import Transaction
from billet_scheduling.model.workload import HOLDING, Workload
from billet_scheduling.state.pool import Pool

_WORKLOADS_AT_A_TIME = 500
_ROWS_AT_A_TIME = 2000

_HOLDERS = """
SELECT total, key, (SELECT document FROM workloads WHERE pool = $1 AND workload = key)
FROM (SELECT count(*) AS total, min(workload) AS key
    FROM workloads WHERE pool = $1 AND phase = ANY ($2::text[])) AS holders
"""
_UNRELEASED = """
SELECT 'workload', workload, document FROM workloads
WHERE pool = $1 AND workload > $2 AND phase <> 'released' ORDER BY workload LIMIT $3
"""
# Each table of records is emptied before the look-up tables that point to it. So a writer that gets
# the lock between two pages can still find every record that is left.
_TABLES = "workloads reservations watches gangs queues targets listings tombstones stays"
_DELETE_PAGE = [
    f"""
    WITH deleted AS (
        DELETE FROM {table} WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM {table} WHERE pool = $1 LIMIT $2))
        RETURNING {"archived" if table == "workloads" else "false AS archived"})
    SELECT count(*), count(*) FILTER (WHERE archived) FROM deleted"""
    for table in _TABLES.split()
]
# The rows leave no tombstones, so every cache must load the pool again.
_NOTE_PAGE = """
UPDATE pools SET revision = revision + 1, pruned_revision = revision + 1,
    archived_workloads = archived_workloads - $2
WHERE pool = $1
"""


async def holders(transaction: Transaction) -> tuple[int, Workload | None]:
    """How many workloads hold a target, and the one of them with the lowest key."""
    [(total, key, document)] = await transaction.session.fetch(_HOLDERS, transaction.pool, HOLDING)
    return total, document and decode("workload", key, document)


async def load_unreleased(transaction: Transaction, after: str) -> Pool:
    """A slice with the next page of the workloads that are not released, in the order of keys."""
    pool = transaction.empty_slice()
    rows = await transaction.session.fetch(_UNRELEASED, pool.name, after, _WORKLOADS_AT_A_TIME)
    load_rows(pool, rows)
    return pool


async def delete_page(transaction: Transaction) -> bool:
    """Delete some of the pool's rows. Returns whether any may be left. The caller commits."""
    session, room, archived = transaction.session, _ROWS_AT_A_TIME, 0
    for statement in _DELETE_PAGE:
        [(deleted, of_them_archived)] = await session.fetch(statement, transaction.pool, room)
        room, archived = room - deleted, archived + of_them_archived
    await session.execute(_NOTE_PAGE, transaction.pool, archived)
    return not room
