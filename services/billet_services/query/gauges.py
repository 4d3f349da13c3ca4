"""The gauges of the fleet, and of how far the other services are behind."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import asyncpg

from billet._transport import jetstream
from billet_ledger import outbox
from billet_ledger.cache import revisions
from billet_ledger.database import as_outage
from billet_runtime import outages
from billet_runtime.bus.streams import WORK_QUEUES, oldest_age_s
from billet_runtime.process import Process
from billet_runtime.telemetry import metrics, otlp
from billet_scheduling.model.time import SECOND
from billet_services.query.gauge_readings import Reading, Series, read
from billet_services.query.snapshots import Snapshot, Snapshots

_LONGEST_PERIOD_S = 15.0
_REPEAT_S = 120.0
"""An unchanged value is sent again this often, since Prometheus drops it after five minutes."""
_REST_PER_WORK = 30
"""However large a pool is, reading it takes about a thirtieth of the time at most."""
# Pools and replicas lock single numbers, so a pair cannot collide with them. The timeout ends the
# session of a holder that has frozen.
_TAKE_LOCK = """
SELECT pg_try_advisory_lock(7, 1), set_config('idle_session_timeout', '120s', false)
"""

_log = logging.getLogger(__name__)


async def export(process: Process, snapshots: Snapshots) -> None:
    """Keep the gauges current, until cancelled. With metrics off, it returns at once."""
    if otlp.meter is None:
        return
    period_s = min(otlp.export_interval_s(), _LONGEST_PERIOD_S)
    fleet = _Fleet(snapshots)
    try:
        # These are separate tasks, so that an outage of one server does not stop both.
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat(period_s, partial(_measure_streams, process)))
            tasks.create_task(_repeat(period_s, fleet.measure))
    finally:
        fleet.release_lock()


async def _repeat(period_s: float, measure: Callable[[], Awaitable[None]]) -> None:
    while True:
        await _logging_errors(measure)
        await asyncio.sleep(period_s)


async def _logging_errors(measure: Callable[[], Awaitable[None]]) -> None:
    """A gauge that fails must not stop the queries or the other gauges."""
    try:
        await measure()
    except outages.OUTAGES as outage:
        outages.log_throttled("measure the gauges", outage)
    except Exception:
        _log.exception("a gauge could not be measured")


async def _measure_streams(process: Process) -> None:
    for stream in WORK_QUEUES:
        state = (await jetstream.call(process.bus, f"STREAM.INFO.{stream}"))["state"]
        metrics.record_gauge("consumer.backlog", (("stream", stream),), state["messages"])
        metrics.record_gauge("consumer.lag", (("stream", stream),), oldest_age_s(state))


class _Fleet:
    """Measured by the one replica that holds a lock in Postgres, so nothing is counted twice."""

    def __init__(self, snapshots: Snapshots) -> None:
        self._database = snapshots.database
        self._snapshots = snapshots
        self._lock_session: asyncpg.Connection[Any] | None = None
        self._pools: dict[str, _PoolGauges] = {}

    async def measure(self) -> None:
        if not await self._holds_lock():
            return
        ages_us = await outbox.ages_us(self._database)
        metrics.record_gauge("outbox.age", (), max(ages_us.values(), default=0) / SECOND)
        latest = await revisions(self._database)
        for name in self._pools.keys() - latest.keys():
            self._pools.pop(name).end()
        for name, revision in latest.items():
            if name not in self._pools:
                self._pools[name] = _PoolGauges(self._snapshots, name)
            await _logging_errors(partial(self._pools[name].measure, revision))

    def release_lock(self) -> None:
        if self._lock_session:
            self._lock_session.terminate()
        self._lock_session = None
        self._pools.clear()

    async def _holds_lock(self) -> bool:
        try:
            with as_outage():
                self._lock_session = self._lock_session or await self._database.connect()
                return bool(await self._lock_session.fetchval(_TAKE_LOCK))
        except outages.OUTAGES:
            self.release_lock()
            raise


class _PoolGauges:
    """An idle pool keeps only its last reading, and costs a comparison a period."""

    def __init__(self, snapshots: Snapshots, name: str) -> None:
        self._snapshots = snapshots
        self._reading = Reading(name)
        self._revision = 0
        self._sent: dict[Series, float] = {}
        self._read_at = self._rest_until = self._repeat_at = 0.0

    async def measure(self, revision: int) -> None:
        now = time.monotonic()
        is_outdated = revision != self._revision or now > self._read_at + self._reading.good_for_s
        if is_due := is_outdated and now >= self._rest_until:
            await self._snapshots.read(self._reading.pool, self._read)
            self._revision = revision
        if is_due or self._reading.waits_s or now >= self._repeat_at:
            self._send()

    def end(self) -> None:
        """End every series, because the pool was removed."""
        self._reading = Reading(self._reading.pool)
        self._send()

    def _read(self, snapshot: Snapshot) -> None:
        self._read_at = time.monotonic()
        self._reading = read(snapshot)
        took_s = time.monotonic() - self._read_at
        self._rest_until = self._read_at + min(took_s * _REST_PER_WORK, _REPEAT_S)

    def _send(self) -> None:
        now = time.monotonic()
        values = self._reading.after(now - self._read_at)
        if sends_all := now >= self._repeat_at:
            self._repeat_at = now + _REPEAT_S
        # Nothing tells Prometheus that a pushed series has ended, so it ends with a 0.
        for series in self._sent.keys() - values.keys():
            metrics.record_gauge(*series, 0)
        for series, value in values.items():
            if sends_all or value != self._sent.get(series):
                metrics.record_gauge(*series, value)
        self._sent = values
