"""Finds what has come due, and deletes what is no longer needed, a page at a time."""

from typing import Literal

from sqlalchemy import BigInteger, any_, func, literal, literal_column, select, tuple_

from billet_ledger import sql
from billet_ledger.database import NOW, Database, Session
from billet_ledger.records import decode
from billet_ledger.tables import (
    IS_STAMPED,
    leases,
    metadata,
    outbox,
    pools,
    stays,
    tombstones,
    workloads,
)
from billet_ledger.transaction import Transaction, locked
from billet_scheduling.model.holds import reserved_by

LinkTable = Literal["reservations", "watches"]
Link = tuple[str, str, str]
"""The key of a row in a link table: a pool, a target and a workload."""
FIRST_LINK: Link = ("", "", "")

_LINKS_AT_A_TIME = 500
_TOMBSTONES_AT_A_TIME = 5000
_STAYS_AT_A_TIME = 2000
# Postgres evaluates a subquery once, which lets it compare the time through an index.
_NOW = select(literal_column(NOW, BigInteger)).scalar_subquery()


async def pools_due_a_round(database: Database) -> list[str]:
    due = select(pools.c.pool).where(pools.c.next_round_at <= _NOW)
    return [row[0] for row in await sql.fetch(database, due)]


async def pools_with_due_timers(database: Database) -> list[str]:
    due = select(workloads.c.pool).distinct().where(workloads.c.due_at <= _NOW)
    return [row[0] for row in await sql.fetch(database, due)]


async def pools_with_expired_workloads(database: Database, retention_us: int) -> list[str]:
    oldest = select(func.min(workloads.c.kept_since)).where(workloads.c.pool == pools.c.pool)
    due = select(pools.c.pool).where(oldest.scalar_subquery() <= _NOW - retention_us)
    return [row[0] for row in await sql.fetch(database, due)]


async def keep_longer(transaction: Transaction, keys: list[str]) -> None:
    """Begin the retention of these released workloads again, until their records next change."""
    is_kept = (workloads.c.pool == transaction.pool) & workloads.c.workload.in_(keys)
    update = workloads.update().where(is_kept).values(kept_since=transaction.head.now)
    await sql.fetch(transaction.session, update)
    await _note_write(transaction)


async def first_due_timer(database: Database, pool: str) -> str | None:
    """The key of the workload whose timer ran out first."""
    due = select(workloads.c.workload).where(workloads.c.pool == pool, workloads.c.due_at <= _NOW)
    async with database.session() as session:
        rows = await sql.fetch(session, due.order_by(workloads.c.due_at).limit(1))
    return rows[0][0] if rows else None


async def postpone_timer(transaction: Transaction, key: str, until: int | None) -> None:
    """Put off a workload's timer, without reading it. Storing the workload again undoes this."""
    is_it = (workloads.c.pool == transaction.pool) & (workloads.c.workload == key)
    await sql.fetch(transaction.session, workloads.update().where(is_it).values(due_at=until))
    await _note_write(transaction)


async def _note_write(transaction: Transaction) -> None:
    """A time that is stored outside a commit must also be found, if the clock is set back."""
    written = pools.update().values(written_at=func.greatest(pools.c.written_at, _NOW))
    await sql.fetch(transaction.session, written.where(pools.c.pool == transaction.pool))


async def sweep(database: Database, table: LinkTable, after: Link) -> tuple[list[Link], Link]:
    """Delete the stray rows of one page: those that their workload's document does not have.

    Returns the deleted rows, and where the next page begins.
    """
    links, deleted = metadata.tables[table], []
    strays, next_page = await _strays(database, table, after)
    for pool in sorted({link[0] for link in strays}):
        async with locked(database, pool) as transaction:
            # Check again under the lock, because a writer may have changed them since.
            for link in (await _strays(transaction.session, table, after))[0]:
                if link[0] == pool:
                    is_link = tuple_(*links.primary_key) == link
                    await sql.fetch(transaction.session, links.delete().where(is_link))
                    deleted.append(link)
            await transaction.session.execute("COMMIT")
    return deleted, next_page


async def _strays(
    session: "Session | Database", table: LinkTable, after: Link
) -> tuple[list[Link], Link]:
    links = metadata.tables[table]
    is_linked = (workloads.c.pool == links.c.pool) & (workloads.c.workload == links.c.workload)
    page = select(*links.primary_key, select(workloads.c.document).where(is_linked).label(None))
    page = page.where(tuple_(*links.primary_key) > after).order_by(*links.primary_key)
    rows, strays = await sql.fetch(session, page.limit(_LINKS_AT_A_TIME)), []
    for pool, target, key, document in rows:
        workload = decode("workload", key, document) if document else None
        watched = workload.watched if workload else ()
        if target not in (reserved_by(workload) if table == "reservations" else watched):
            strays.append((pool, target, key))
    return strays, tuple(rows[-1][:3]) if len(rows) == _LINKS_AT_A_TIME else FIRST_LINK


async def prune_tombstones(database: Database, older_than_us: int) -> None:
    """Delete the old tombstones. A cache that has not seen them will load its pool again."""
    while await _prune_page(database, older_than_us) == _TOMBSTONES_AT_A_TIME:
        pass


async def _prune_page(database: Database, older_than_us: int) -> int:
    old = select(tombstones).where(tombstones.c.removed_at < _NOW - older_than_us)
    page = old.order_by(tombstones.c.removed_at).limit(_TOMBSTONES_AT_A_TIME).subquery()
    newest = select(page.c.pool, func.max(page.c.revision), func.count()).group_by(page.c.pool)
    found = await sql.fetch(database, newest)
    for pool, revision, _ in found:
        is_pruned = (tombstones.c.pool == pool) & (tombstones.c.revision <= revision)
        highest = func.greatest(pools.c.pruned_revision, literal(revision, BigInteger))
        mark = pools.update().where(pools.c.pool == pool).values(pruned_revision=highest)
        async with locked(database, pool) as transaction:
            session = transaction.session
            await sql.fetch(session, tombstones.delete().where(is_pruned, IS_STAMPED))
            await sql.fetch(session, mark)
            await session.execute("COMMIT")
    return sum(count for _, _, count in found)


async def prune_stays(database: Database, kept_us: int) -> None:
    """Delete the stays that ended longer ago than this. No rule reads them, so it takes no lock."""
    oldest = select(func.min(stays.c.ended_at)).where(stays.c.pool == pools.c.pool)
    due = select(pools.c.pool).where(oldest.scalar_subquery() < _NOW - kept_us)
    row = literal_column("ctid", BigInteger)
    for (pool,) in await sql.fetch(database, due):
        old = select(row).where(stays.c.pool == pool, stays.c.ended_at < _NOW - kept_us)
        page = old.select_from(stays).limit(_STAYS_AT_A_TIME).with_for_update(skip_locked=True)
        is_on_page = row == any_(func.array(page.correlate(None).scalar_subquery()))
        delete = stays.delete().where(is_on_page).returning(stays.c.stay)
        while len(await sql.fetch(database, delete)) == _STAYS_AT_A_TIME:
            pass


async def forget_removed_pools(database: Database, older_than_us: int) -> None:
    """Delete the last rows of the removed pools that have had no event for this long."""
    has_events = select(outbox.c.seq).where(outbox.c.pool == pools.c.pool).exists()
    # `seq` follows the clock, so a new pool of that name begins above it without being told.
    is_over = pools.c.removed & (pools.c.seq < _NOW - older_than_us) & ~has_events
    for (pool,) in await sql.fetch(database, select(pools.c.pool).where(is_over)):
        async with locked(database, pool) as transaction:
            session, row = transaction.session, pools.delete().where(pools.c.pool == pool, is_over)
            if await sql.fetch(session, row.returning(pools.c.pool)):
                await sql.fetch(session, leases.delete().where(leases.c.pool == pool))
            await session.execute("COMMIT")
