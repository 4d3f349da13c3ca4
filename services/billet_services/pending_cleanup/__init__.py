"""Pending cleanup: fires every timer, and clears away what is no longer needed."""

import logging
from functools import partial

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
        for period_s, task, step in (
            (_TICK_S, "wake placement", partial(_ping_due_pools, writer)),
            (_SWEEP_EVERY_S, "sweep reservations", _Sweep(database, "reservations").step),
            (_SWEEP_EVERY_S, "sweep watches", _Sweep(database, "watches").step),
            (_PRUNE_EVERY_S, "prune tombstones", prune),
        ):
            writer.tasks.create_task(outages.every(period_s, task, step))
        await outages.every(_TICK_S, "fire timers", Timers(writer).tick)


async def _ping_due_pools(writer: Writer) -> None:
    for pool in await upkeep.pools_due_a_round(writer.process.database):
        writer.ping(pool)


class _Sweep:
    """Goes round a table for ever, a page at a time. The rules leave it nothing to find."""

    def __init__(self, database: Database, table: upkeep.Links) -> None:
        self._database = database
        self._table = table
        self._after = upkeep.FIRST_LINK

    async def step(self) -> None:
        swept, self._after = await upkeep.sweep(self._database, self._table, self._after)
        for pool, target, workload in swept:
            extra = {"pool": pool, "target": target, "workload": workload}
            _log.warning("swept a stray row out of %s", self._table, extra=extra)
