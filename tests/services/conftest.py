"""The writing services inside the test's own process, where they start at once."""

import asyncio
import contextlib
from importlib import import_module

import pytest

from billet.connection import connect
from billet_ledger import outbox, transaction
from billet_ledger.database import Database
from billet_migrations.upgrade import upgrade
from billet_runtime.bus import streams
from billet_runtime.ordered import pool_consumer
from billet_runtime.process import Process, work
from billet_runtime.settings import Settings
from billet_services import capacity_reporting
from tests.support.ledger import emptied_database
from tests.support.waiting import eventually
from tests.support.wire import new_pool

WRITERS = ("capacity_reporting", "placement", "placement_sync", "pending_cleanup")


class Inside:
    def __init__(self, stack, monkeypatch):
        self._stack = stack
        self._monkeypatch = monkeypatch
        self._tasks = []

    async def migrate(self, database_url, nats_url, **env):
        self.nats_url = nats_url
        env |= {"BILLET_DATABASE_URL": database_url, "BILLET_NATS_URL": nats_url}
        for name, value in env.items():
            self._monkeypatch.setenv(name, value)
        self.settings = Settings.from_environment()
        await upgrade(database_url)
        self.database = await self._stack.enter_async_context(Database(database_url))
        self.bus = await connect()
        self._stack.push_async_callback(self.bus.close)
        self._stack.push_async_callback(self.stop)
        for stream in streams.SUBJECTS:
            await streams.set_up(self.bus, stream, self.settings.streams)
        return self

    async def start(self, services=WRITERS, *, replicas=1) -> list[Process]:
        started = []
        for service in list(services) * replicas:
            serve = import_module(f"billet_services.{service}").serve
            life = work(service, self.settings, serve, on_start=started.append)
            self._tasks.append(asyncio.create_task(life))
        await eventually(lambda: len(started) == len(services) * replicas)
        return started

    async def stop(self):
        """Stop the services. One that has crashed fails the test."""
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        for task in tasks:
            with contextlib.suppress(asyncio.CancelledError):
                await task

    async def new_pool(self):
        return await self._stack.enter_async_context(new_pool(self.nats_url))

    async def is_drained(self):
        """Whether every message has been acknowledged, and every event relayed."""
        inputs = [name for name in streams.SUBJECTS if name != "BILLET_EVENTS"]
        backlogs = [await streams.backlog_subjects(self.bus, name) for name in inputs]
        return not any(backlogs) and not await self.database.fetch("SELECT FROM outbox LIMIT 1")


@pytest.fixture
def database_url(postgres):
    return emptied_database(postgres)


@pytest.fixture
async def inside(monkeypatch, start_nats):
    """Not yet migrated. It ends before the servers of `start_nats` do."""
    async with contextlib.AsyncExitStack() as stack:
        yield Inside(stack, monkeypatch)


@pytest.fixture
async def billet(database_url, nats_url, inside):
    """Migrated, with no service started."""
    return await inside.migrate(database_url, nats_url)


@pytest.fixture
def short_fuses(monkeypatch):
    """For a test that would otherwise spend seconds waiting for a service to lose patience."""
    monkeypatch.setattr(outbox, "CLAIM_US", 200_000)
    monkeypatch.setattr(pool_consumer, "_STUCK_AFTER_S", 0.5)
    monkeypatch.setattr(transaction, "FROZEN_AFTER_S", 1)
    monkeypatch.setattr(capacity_reporting, "FROZEN_AFTER_S", 3)
