"""Pending cleanup: fires every timer, and clears away what is no longer needed."""

import asyncio
import logging
from functools import partial
from typing import NoReturn

from billet_ledger import upkeep
from billet_ledger.database import Database
from billet_runtime import outages
from billet_runtime.process import Process
from billet_runtime.writer import Writer
from billet_scheduling.model.time import MINUTE
from billet_services.pending_cleanup.timers import Timers

_TICK_S = 0.5
_SWEEP_EVERY_S = 5.0
_PRUNE_EVERY_S = 10.0
_TOMBSTONES_KEPT_US = 10 * MINUTE

_log = logging.getLogger(__name__)


async def serve(process: Process) -> None:
    database = process.database
    prune = partial(upkeep.prune_tombstones, database, _TOMBSTONES_KEPT_US)
    async with Writer.running(process) as writer:
        ping = partial(_ping_due_pools, writer)
        writer.tasks.create_task(outages.every(_TICK_S, "wake placement", ping))
        writer.tasks.create_task(outages.every(_PRUNE_EVERY_S, "prune tombstones", prune))
        writer.tasks.create_task(_sweep(database, "reservations"))
        writer.tasks.create_task(_sweep(database, "watches"))
        await outages.every(_TICK_S, "fire timers", Timers(writer).tick)


async def _ping_due_pools(writer: Writer) -> None:
    for pool in await upkeep.pools_due_a_round(writer.process.database):
        writer.ping(pool)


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
