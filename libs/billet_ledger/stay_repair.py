"""Brings the open stays back into line with the workloads that have a place.

A replica from before history writes no stays, and one that it left open would count in `usage` for
ever. The migration disconnects such replicas, but cannot find them behind every connection pooler.
"""

from typing import Any

import msgspec
from sqlalchemy import Select, case, func, select

from billet_ledger import sql
from billet_ledger.database import Database
from billet_ledger.records import load_rows
from billet_ledger.storing import Statement, store_stays
from billet_ledger.tables import pools, stays, workloads
from billet_ledger.transaction import Transaction, locked
from billet_scheduling.model.stay import Cause, Ending
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import PRESENT
from billet_scheduling.state.stays import StayChanges, unrecorded_stay

_AT_A_TIME = 500
_IS_PRESENT = workloads.c.phase.in_(sorted(PRESENT))
_ENDING = msgspec.json.encode(Ending(cause=Cause.UNRECORDED)).decode()
_others = stays.alias("others")


async def repair_stays(database: Database) -> dict[str, int]:
    """Returns, for each pool that needed it, how many workloads' stays were repaired."""
    repaired = {}
    for (pool,) in await sql.fetch(database, select(pools.c.pool)):
        found = await sql.fetch(database, _wrongly_open(pool))
        found += await sql.fetch(database, _lacking(pool))
        keys = sorted({row["workload"] for row in found})
        for start in range(0, len(keys), _AT_A_TIME):
            async with locked(database, pool) as transaction:
                await _repair(transaction, keys[start : start + _AT_A_TIME])
            repaired[pool] = len(keys)
    return repaired


def _wrongly_open(pool: str) -> Select[Any]:
    """The open stays that are over, each with the time when the next one began, if one has."""
    is_own = (workloads.c.pool == pool) & (workloads.c.workload == stays.c.workload)
    target = select(workloads.c.target).where(is_own, _IS_PRESENT).scalar_subquery()
    is_later = (_others.c.workload == stays.c.workload) & (_others.c.stay > stays.c.stay)
    later = select(_others.c.began_at).where(_others.c.pool == pool, is_later)
    next_began_at = later.order_by(_others.c.stay).limit(1).scalar_subquery()
    return select(stays.c.workload, stays.c.stay, next_began_at).where(
        stays.c.pool == pool,
        stays.c.ended_at == NEVER,
        stays.c.target.is_distinct_from(target) | next_began_at.is_not(None),
    )


def _lacking(pool: str) -> Select[Any]:
    """The workloads that have a place and no open stay there, each with when its last one ended."""
    own = select(stays).where(stays.c.pool == pool, stays.c.workload == workloads.c.workload)
    last = own.order_by(stays.c.stay.desc()).limit(1)
    open_on = last.with_only_columns(case((stays.c.ended_by.is_(None), stays.c.target)))
    ended_at = last.with_only_columns(stays.c.ended_at).scalar_subquery()
    return select(workloads.c.workload, ended_at).where(
        workloads.c.pool == pool,
        _IS_PRESENT,
        workloads.c.target.is_distinct_from(open_on.scalar_subquery()),
    )


async def _repair(transaction: Transaction, keys: list[str]) -> None:
    """It looks again, under the lock. A record's `since` is the best that is known of the time."""
    session, pool = transaction.session, transaction.empty_slice()
    is_chosen = workloads.c.workload.in_(keys)
    load_rows(pool, await sql.read(session, pool.name, workloads, is_chosen))

    wrongly_open = _wrongly_open(pool.name).where(stays.c.workload.in_(keys))
    for key, number, next_began_at in await sql.fetch(session, wrongly_open):
        record = pool.workloads.get(key)
        left_at = next_began_at or (record and max(record.since, record.gone_at)) or pool.now
        is_it = (stays.c.pool == pool.name) & (stays.c.workload == key) & (stays.c.stay == number)
        ended_at = func.greatest(stays.c.began_at, left_at)
        end = stays.update().values(ended_at=ended_at, ended_by=Cause.UNRECORDED, ending=_ENDING)
        await sql.fetch(session, end.where(is_it))

    lacking = await sql.fetch(session, _lacking(pool.name).where(is_chosen))
    begun = [unrecorded_stay(pool.workloads[key], not_before=at or 0) for key, at in lacking]
    statement = Statement(pool, transaction.revision, (), transaction.head.next_round_at)
    store_stays(statement, StayChanges(begun=begun))
    await statement.run(session)
    await session.execute("COMMIT")
