"""Making a restored database safe to start services on."""

from collections.abc import Iterable

from msgspec.structs import replace

from billet_ledger.cache import revisions
from billet_ledger.database import Database, Outage
from billet_ledger.records import load_rows, read_head
from billet_ledger.transaction import locked
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload
from billet_services.doctor.reservations import TARGETS

_RECORDS = f"""
{TARGETS}
UNION ALL
SELECT 'workload', workload, document FROM workloads
WHERE pool = $1 AND workload = ANY (ARRAY(SELECT workload FROM watches WHERE pool = $1))
"""


async def hold_all_still(url: str, newer_pools: Iterable[str]) -> dict[str, bool]:
    """Hold every stored pool still, and these too. Says of each whether it was paused before."""
    async with Database(url, name="billet-recover") as database:
        names = sorted({*await revisions(database), *newer_pools})
        return {name: await _hold_still(database, name) for name in names}


async def awaits_reports(url: str) -> bool:
    """Whether a paused pool may have a target with no current report."""
    try:
        async with Database(url, name="billet-recover") as database:
            for name in await revisions(database):
                async with database.session() as session:
                    (await read_head(session, name)).bring(pool := Pool(name))
                    if pool.state.paused:
                        load_rows(pool, map(tuple, await session.fetch(TARGETS, name)))
                if not all(target.current or target.removed for target in pool.targets.values()):
                    return True
    except Outage:
        return True
    return False


async def _hold_still(database: Database, name: str) -> bool:
    """Pause a pool, and make each target stale until it reports again.

    A report in the backup may look fresh, though it lacks all that was created since.
    """
    async with locked(database, name) as transaction:
        pool = transaction.empty_slice()
        load_rows(pool, map(tuple, await transaction.session.fetch(_RECORDS, name)))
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
