"""Pending cleanup: fires every timer, and clears away what is no longer needed."""

import asyncio
import logging
from functools import partial
from typing import NoReturn

from billet_ledger import clock_fall, upkeep
from billet_ledger.database import Database
from billet_ledger.slices import load_due, load_expired
from billet_ledger.stay_repair import repair_stays
from billet_ledger.transaction import locked
from billet_runtime import outages
from billet_runtime.process import Process
from billet_runtime.rule_runner import cause_of
from billet_runtime.writer import Batch, Writer
from billet_scheduling.facts.forgetting import forget
from billet_scheduling.facts.timers import fire_timers
from billet_scheduling.model.fault import retry_at
from billet_scheduling.model.time import MINUTE, NEVER
from billet_scheduling.state.faults import note_fault
from billet_scheduling.state.pool import Pool

_TICK_S = 0.5
_TIMERS_AT_A_TIME = 500
_FORGET_EVERY_S = 2.0
_FORGOTTEN_AT_A_TIME = 500
_SWEEP_EVERY_S = 5.0
_PRUNE_EVERY_S = 10.0
_TOMBSTONES_KEPT_US = 10 * MINUTE
_FORGET_POOLS_EVERY_S = 60.0
_REMOVED_POOLS_KEPT_US = 7 * 24 * 60 * MINUTE
"""Far longer than any resend of a removal may take, and than any cache is kept."""
_REPAIR_STAYS_EVERY_S = 300.0
_CLOCK_TASK = "bring times back after the clock fell"

_log = logging.getLogger(__name__)


async def serve(process: Process) -> None:
    database = process.database
    prune = partial(upkeep.prune_tombstones, database, _TOMBSTONES_KEPT_US)
    bring_back = partial(_bring_idle_pools_back, database)
    forget_pools = partial(upkeep.forget_removed_pools, database, _REMOVED_POOLS_KEPT_US)
    prune_stays = partial(upkeep.prune_stays, database, process.settings.history_kept_us)
    async with Writer.running(process) as writer:
        ping = partial(_ping_due_pools, writer)
        writer.tasks.create_task(outages.every(_TICK_S, "wake placement", ping))
        writer.tasks.create_task(outages.every(_PRUNE_EVERY_S, "prune tombstones", prune))
        writer.tasks.create_task(outages.every(_PRUNE_EVERY_S, "prune history", prune_stays))
        writer.tasks.create_task(outages.every(_TICK_S, _CLOCK_TASK, bring_back))
        expire = partial(_forget_expired, writer)
        writer.tasks.create_task(outages.every(_FORGET_EVERY_S, "forget released IDs", expire))
        writer.tasks.create_task(outages.every(_FORGET_POOLS_EVERY_S, "forget pools", forget_pools))
        repair = partial(_repair_stays, database)
        writer.tasks.create_task(outages.every(_REPAIR_STAYS_EVERY_S, "repair history", repair))
        writer.tasks.create_task(_sweep(database, "reservations"))
        writer.tasks.create_task(_sweep(database, "watches"))
        await outages.every(_TICK_S, "fire timers", _Timers(writer).tick)


class _Timers:
    """Fires the timers of workloads, in a separate task for each pool."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._database = writer.process.database
        self._firing: set[str] = set()
        self._failures: dict[tuple[str, str], int] = {}
        """For each pool and workload whose timer is put off, how often it has failed."""

    async def tick(self) -> None:
        for pool in await upkeep.pools_with_due_timers(self._database):
            if pool not in self._firing:
                self._firing.add(pool)
                self._writer.tasks.create_task(self._fire_all(pool))

    async def _fire_all(self, name: str) -> None:
        try:
            while await self._fire_or_isolate(name, _TIMERS_AT_A_TIME) == _TIMERS_AT_A_TIME:
                pass
        except outages.OUTAGES as error:
            outages.log_throttled("fire timers", error)
        finally:
            self._firing.remove(name)

    async def _fire_or_isolate(self, name: str, limit: int) -> int:
        """Postpone the timer that makes a batch fail, so that the rest fire.

        If the failure is outside the rule, as with a damaged record, halving the batch finds it.
        """
        at_work: list[str] = []
        try:
            return await self._fire(name, limit, at_work)
        except outages.OUTAGES:
            raise
        except Exception as error:
            if at_work or limit == 1:
                key = at_work[0] if at_work else await upkeep.first_due_timer(self._database, name)
                self._writer.report_failure(name, "timer", cause_of(error), workload=key)
                await self._postpone(name, key or "", cause_of(error))
                return limit
        fired = await self._fire_or_isolate(name, limit // 2)
        return fired + await self._fire_or_isolate(name, limit - limit // 2)

    async def _postpone(self, name: str, key: str, cause: str) -> None:
        failures = self._failures.pop((name, key), 0) + 1
        async with self._writer.begin(Batch(name)) as write:
            pool = write.transaction.empty_slice()
            note_fault(pool, "timer", cause)
            until = retry_at(pool.now, failures)
            await upkeep.postpone_timer(write.transaction, key, until if until < NEVER else None)
            await write.commit(pool)
        if until < NEVER:
            self._failures[name, key] = failures

    async def _fire(self, name: str, limit: int, at_work: list[str]) -> int:
        async with self._writer.begin(Batch(name)) as write:
            large = self._writer.large_targets.of(write.transaction)
            pool, keys = await load_due(write.transaction, limit, large)
            await write.decide(lambda _: _fire_each(pool, keys, at_work))
            await write.commit(pool)
        for key in keys:
            self._failures.pop((name, key), None)
        return len(keys)


def _fire_each(pool: Pool, keys: list[str], at_work: list[str]) -> None:
    """`at_work` holds the key whose timer is firing."""
    for key in keys:
        at_work.append(key)
        fire_timers(pool, key)
        if key not in pool.changes.workloads:
            # Its row's `due_at` was postponed or wrong. Storing it again corrects that.
            pool.put_workload(key, pool.workloads[key])
        at_work.clear()


async def _forget_expired(writer: Writer) -> None:
    """Forget the released workloads whose retention is over. The pools take turns, a page each."""
    database, retention_us = writer.process.database, writer.process.settings.released_retention_us
    has_more = True
    while has_more:
        has_more = False
        for name in await upkeep.pools_with_expired_workloads(database, retention_us):
            try:
                has_more |= await _forget_page(writer, name, retention_us) == _FORGOTTEN_AT_A_TIME
            except outages.OUTAGES as error:
                outages.log_throttled("forget released IDs", error)
            except Exception:
                _log.exception("released IDs could not be forgotten", extra={"pool": name})


async def _forget_page(writer: Writer, name: str, retention_us: int) -> int:
    async with writer.begin(Batch(name)) as write:
        pool, keys = await load_expired(write.transaction, retention_us, _FORGOTTEN_AT_A_TIME)
        if needed := [key for key in keys if not forget(pool, key)]:
            await upkeep.keep_longer(write.transaction, needed)
        await write.commit(pool)
    return len(keys)


async def _ping_due_pools(writer: Writer) -> None:
    for pool in await upkeep.pools_due_a_round(writer.process.database):
        writer.ping(pool)


async def _bring_idle_pools_back(database: Database) -> None:
    """Taking a pool's lock mends it after the clock fell, but nobody else may have cause to."""
    for pool in await clock_fall.pools_written_in_the_future(database):
        try:
            async with locked(database, pool):
                pass
        except outages.OUTAGES as error:
            outages.log_throttled(_CLOCK_TASK, error)


async def _repair_stays(database: Database) -> None:
    for pool, count in (await repair_stays(database)).items():
        _log.warning("repaired the open stays of %d workloads", count, extra={"pool": pool})


async def _sweep(database: Database, table: upkeep.LinkTable) -> NoReturn:
    """Check a table for stray rows, a page at a time, over and over. Only a bug leaves any."""
    after = upkeep.FIRST_LINK
    while True:
        sweep_page = partial(upkeep.sweep, database, table, after)
        swept, after = await outages.retry_outages(f"sweep {table}", sweep_page)
        for pool, target, workload in swept:
            extra = {"pool": pool, "target": target, "workload": workload}
            _log.warning("swept a stray row out of %s", table, extra=extra)
        await asyncio.sleep(_SWEEP_EVERY_S)
