"""Fires the timers of workloads, in a separate task for each pool."""

import logging

from billet_ledger import upkeep
from billet_ledger.slices import load_due
from billet_runtime import outages
from billet_runtime.writer import Batch, Writer
from billet_scheduling.facts.timers import fire_timers
from billet_scheduling.model.time import MINUTE

_AT_A_TIME = 500
_POSTPONE_US = MINUTE

_log = logging.getLogger(__name__)


class Timers:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._database = writer.process.database
        self._firing: set[str] = set()

    async def tick(self) -> None:
        for pool in await upkeep.pools_with_due_timers(self._database):
            if pool not in self._firing:
                self._firing.add(pool)
                self._writer.tasks.create_task(self._fire_all(pool))

    async def _fire_all(self, name: str) -> None:
        try:
            while await self._fire_or_isolate(name, _AT_A_TIME) == _AT_A_TIME:
                pass
        except outages.OUTAGES as error:
            outages.log_throttled("fire timers", error)
        finally:
            self._firing.remove(name)

    async def _fire_or_isolate(self, name: str, limit: int) -> int:
        """Halve a failing batch until one timer is left, and postpone it so that the rest fire."""
        try:
            return await self._fire(name, limit)
        except outages.OUTAGES:
            raise
        except Exception:
            if limit == 1:
                _log.exception("a timer failed, and is put off", extra={"pool": name})
                await upkeep.postpone_first_timer(self._database, name, _POSTPONE_US)
                return 1
        fired = await self._fire_or_isolate(name, limit // 2)
        return fired + await self._fire_or_isolate(name, limit - limit // 2)

    async def _fire(self, name: str, limit: int) -> int:
        async with self._writer.begin(Batch(name)) as write:
            pool, keys = await load_due(write.transaction, limit)
            for key in keys:
                fire_timers(pool, key)
                if key not in pool.changes.workloads:
                    # Its row's `due_at` was postponed or wrong. Storing it again corrects that.
                    pool.put_workload(key, pool.workloads[key])
            await write.commit(pool)
        return len(keys)
