"""The one place that wires up a service: settings, Postgres, NATS, health, telemetry, signals."""

import asyncio
import contextlib
import gc
import logging
import signal
import sys
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any

import uvloop

from billet._transport import jetstream
from billet._transport.nats_client import RawConnection
from billet._transport.retry import retry
from billet.connection import Connection, connect
from billet_ledger.database import Database, Outage
from billet_runtime import health, outages
from billet_runtime.bus import streams
from billet_runtime.settings import Settings
from billet_runtime.telemetry import logs, metrics, otlp

GC_THRESHOLDS = (5_000, 10, 100)
"""A pool's records hold no cycles, but by default a burst makes the collector rescan them.

With a far higher first threshold, a quiet service would pile up garbage for many minutes.
"""

_CHECK_EVERY_S = 2.0
_CLOSE_TIMEOUT_S = 1.0

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Process:
    """What a service has to work with. Both servers have answered, and the schema is known."""

    service: str
    settings: Settings
    database: Database
    bus: Connection


Serve = Callable[[Process], Coroutine[Any, Any, object]]
"""A service's work. It runs until it is cancelled."""


def run(service: str, serve: Serve) -> None:
    """Run a service until SIGINT or SIGTERM. It waits for servers that are not up yet.

    Raises `BilletError` at the start for a setting, a password or a schema that cannot be used.
    """
    logs.set_up(service)
    settings = Settings.from_environment()
    with otlp.set_up(service):
        gc.freeze()
        gc.set_threshold(*GC_THRESHOLDS)
        # A slow rule has a thread of its own. The event loop must not wait long for its turn.
        sys.setswitchinterval(0.001)
        uvloop.run(_run_until_signal(service, settings, serve))


async def _run_until_signal(service: str, settings: Settings, serve: Serve) -> None:
    started: list[Process] = []
    stopping = asyncio.Event()

    async def is_ready() -> bool:
        if not started or not started[0].bus.is_connected:
            return False
        return bool(await started[0].database.fetch("SELECT true"))

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(work(service, settings, serve, on_start=started.append))]
        if settings.health_address:
            tasks.append(group.create_task(health.serve(settings.health_address, ready=is_ready)))
        await stopping.wait()
        await cancel_until_ended(tasks)
    _log.info("stopped")


async def cancel_until_ended(tasks: list[asyncio.Task[Any]], timeout_s: float = 2.0) -> None:
    """Cancel these tasks, and then all tasks until they end: nats-py can swallow a cancel."""
    for task in tasks:
        task.cancel()
    while (await asyncio.wait(tasks, timeout=timeout_s))[1]:
        for task in asyncio.all_tasks():
            if task is not asyncio.current_task():
                task.cancel()


async def work(
    service: str, settings: Settings, serve: Serve, *, on_start: Callable[[Process], object]
) -> None:
    """Connect to both servers, and serve until cancelled."""
    name = f"billet-{service}"
    database = Database(settings.database_url, name=name, connections=settings.database_connections)
    async with database:
        ping = partial(database.fetch, "SELECT true")
        await retry(ping, Outage, lambda f: outages.log_throttled("start", f.error), pause_s=0.5)
        bus = await connect(name=name, wait_for_server=True)
        RawConnection.of(bus)
        try:
            process = Process(service, settings, database, bus)
            check = partial(_check, process)
            await outages.retry_outages("check the streams", check)
            async with asyncio.TaskGroup() as group:
                group.create_task(_serve_and_log(serve, process))
                on_start(process)
                await outages.every(_CHECK_EVERY_S, "check the streams", check)
        finally:
            with contextlib.suppress(*outages.OUTAGES):
                async with asyncio.timeout(_CLOSE_TIMEOUT_S):
                    await bus.close()


async def _serve_and_log(serve: Serve, process: Process) -> None:
    _log.info("started")
    try:
        await serve(process)
    except Exception:
        _log.exception("the service met a fault of its own, and ends")
        raise


async def _check(process: Process) -> None:
    """Recreate any stream that NATS has lost, as happens when its data is wiped."""
    names = (await jetstream.call(process.bus, "STREAM.NAMES"))["streams"] or ()
    for stream in streams.SUBJECTS.keys() - names:
        if await streams.ensure(process.bus, stream, process.settings.streams, update=False):
            _log.warning("stream %s was missing, and has been made again", stream)
    metrics.record_gauge("heartbeat.time", (("service", process.service),), time.time())
