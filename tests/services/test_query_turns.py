"""Query shares its time between pools, and stops work that nobody waits for."""

import asyncio
import json
import time

import pytest

import billet as billet_package
from billet import subjects
from billet_ledger.archive import Search
from billet_ledger.cache import PoolCache
from billet_services.query import answers
from billet_services.query.snapshots import Snapshots
from tests.support.ledger import a_target, put
from tests.support.waiting import eventually


@pytest.fixture
async def running(billet, monkeypatch):
    """The plans of the pool `heavy` never end. This list has one entry for each that runs."""
    real, running = answers.plan, []

    def plan(pool, request):
        running.append(pool.name)
        try:
            while pool.name == "heavy":
                time.sleep(0.01)
            return real(pool, request)
        finally:
            running.remove(pool.name)

    monkeypatch.setattr(answers, "plan", plan)
    await billet.start(["query"])
    async with billet_package.connect(billet.nats_url) as client:
        await client.summary()
    return running


async def test_one_pools_plans_hold_up_no_other_and_stop_when_their_askers_leave(billet, running):
    async with (
        billet_package.connect(billet.nats_url, pool="heavy") as heavy,
        billet_package.connect(billet.nats_url, pool="small") as small,
    ):
        askers = [asyncio.create_task(heavy.plan([])) for _ in range(5)]
        await eventually(lambda: running == ["heavy"] * 2)
        assert (await small.plan([])).workloads == []
        assert (await heavy.summary()).pool == "heavy"
        for asker in askers:
            asker.cancel()
        await eventually(lambda: not running)


async def test_an_asker_that_still_waits_is_pinged_and_gets_its_answer(billet, monkeypatch):
    monkeypatch.setattr("billet._transport.query_parts._PING_EVERY_S", 0.01)
    pings, real = [], answers.plan

    async def note(message):
        pings.extend(name for name in message.headers or () if name == "Billet-Ping")

    def plan(pool, request):
        while len(pings) < 2:
            time.sleep(0.01)
        return real(pool, request)

    monkeypatch.setattr(answers, "plan", plan)
    await billet.bus.subscribe("_INBOX.>", cb=note)
    await billet.start(["query"])
    async with billet_package.connect(billet.nats_url) as client:
        assert (await client.plan([])).workloads == []


@pytest.mark.parametrize(("seconds", "error"), [("0.2", "too_large"), ("soon", "invalid")])
async def test_a_query_ends_at_the_timeout_that_its_asker_states(billet, running, seconds, error):
    subject, headers = subjects.query("heavy", "plan"), {"Billet-Timeout": seconds}
    reply = await billet.bus.request(subject, b'{"messages": []}', 30, headers=headers)
    assert json.loads(reply.data)["error"] == error
    await eventually(lambda: not running)


async def test_one_pools_searches_of_released_workloads_hold_up_no_other(billet, monkeypatch):
    real, searching, may_end = Search.count, [], asyncio.Event()

    async def count(search, session):
        searching.append(search.pool)
        if search.pool == "heavy":
            await may_end.wait()
        return await real(search, session)

    monkeypatch.setattr(Search, "count", count)
    await billet.start(["query"])
    async with (
        billet_package.connect(billet.nats_url, pool="heavy") as heavy,
        billet_package.connect(billet.nats_url, pool="small") as small,
    ):
        askers = asyncio.gather(*(heavy.find(phases=["released"]) for _ in range(10)))
        await eventually(lambda: searching)
        assert (await small.find(phases=["released"])).total == 0
        assert searching == ["heavy", "small"]
        may_end.set()
        await askers


async def test_a_pool_goes_on_loading_when_its_first_asker_leaves(billet, monkeypatch):
    await put(billet.database, a_target())
    real, began, may_end = PoolCache._apply, asyncio.Event(), asyncio.Event()

    async def apply(*arguments):
        began.set()
        await may_end.wait()
        await real(*arguments)

    monkeypatch.setattr(PoolCache, "_apply", apply)
    snapshots = Snapshots(billet.database)
    asker = asyncio.create_task(snapshots.read("p", lambda at: at))
    await began.wait()
    asker.cancel()
    await asyncio.wait([asker])
    may_end.set()
    await eventually(lambda: snapshots.cache_of("p").is_loaded)
