"""Query shares its time between pools, and stops work that nobody waits for."""

import asyncio
import json
import time

import pytest

import billet as billet_package
from billet import subjects
from billet_services.query import answers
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
