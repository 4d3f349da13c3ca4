"""Makes a restored database safe to start services on."""

from collections.abc import Iterable

from msgspec.structs import replace
from sqlalchemy import any_, func, select

from billet_ledger import sql
from billet_ledger.cache import revisions
from billet_ledger.database import Database, Outage
from billet_ledger.records import load_rows, read_head
from billet_ledger.tables import targets, watches, workloads
from billet_ledger.transaction import locked
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload


async def pause_all_pools(url: str, newer_pools: Iterable[str]) -> dict[str, bool]:
    """Pause every stored pool, and these too. Returns whether each was paused already."""
    async with Database(url, name="billet-recover") as database:
        names = sorted({*await revisions(database), *newer_pools})
        return {name: await _pause(database, name) for name in names}


async def awaits_reports(url: str) -> bool:
    """Whether a paused pool may have a target with no current report."""
    try:
        async with Database(url, name="billet-recover") as database:
            for name in await revisions(database):
                async with database.session() as session:
                    (await read_head(session, name)).apply_to(pool := Pool(name))
                    if pool.state.paused:
                        load_rows(pool, await sql.read(session, name, targets))
                if not all(target.current or target.removed for target in pool.targets.values()):
                    return True
    except Outage:
        return True
    return False


async def _pause(database: Database, name: str) -> bool:
    """Pause a pool, and make each target stale until it reports again.

    A report in the backup may look fresh, though it lacks all that was created since.
    """
    watched = select(watches.c.workload).where(watches.c.pool == name).scalar_subquery()
    is_watched = workloads.c.workload == any_(func.array(watched))
    async with locked(database, name) as transaction:
        session, pool = transaction.session, transaction.empty_slice()
        load_rows(pool, await sql.read(session, name, targets))
        load_rows(pool, await sql.read(session, name, workloads, is_watched))
        was_paused = pool.state.paused
        pool.put_state(replace(pool.state, paused=True))
        for target in list(pool.targets.values()):
            if target.current:
                pool.put_target(replace(target, current=False))
        for workload in list(pool.workloads.values()):
            # It may have come back to the target that it was leaving, and must be adopted there.
            store_workload(pool, replace(workload, departures={}))
        await transaction.commit(pool, [], next_round_at=pool.now)
    return was_paused
