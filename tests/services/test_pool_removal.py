import pytest

from billet_ledger import removal, tables, upkeep
from billet_ledger.cache import PoolCache, revisions
from billet_ledger.database import Outage
from billet_runtime.telemetry import metrics
from billet_services.query import gauges
from billet_services.query.snapshots import Snapshots
from tests.support.ledger import (
    CONFIG,
    PROVISIONING,
    REPORT,
    WORKLOAD,
    a_report,
    a_request,
    answer_to,
    ask,
    load,
    of_type,
)
from tests.support.waiting import eventually

REMOVAL, FORCED = {"type": "pool.removed"}, {"type": "pool.removed", "force": True}


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(removal, "_WORKLOADS_AT_A_TIME", 2)
    monkeypatch.setattr(removal, "_ROWS_AT_A_TIME", 3)


async def a_busy_pool(billet):
    """It has a row in every table: `w0` to `w2` are placed, `w3` waits, and `w4` is released."""
    pool = await billet.new_pool()
    await ask(pool, CONFIG, {"type": "queue.configured", "name": "default"})
    await ask(pool, REPORT, a_report(cpu=4, ready=["stranger"]))
    await ask(pool, WORKLOAD, a_request("w4"))
    await ask(pool, WORKLOAD, {"type": "workload.deleted", "workload": "w4"})
    for n in range(3):
        await ask(pool, WORKLOAD, a_request(f"w{n}") | {"gang": {"name": "g", "size": 3}})
    await ask(pool, WORKLOAD, a_request("w3", cpu=99))
    return pool


async def tables_with(billet, pool):
    names = [name for name, table in tables.metadata.tables.items() if "pool" in table.c]
    found = "SELECT FROM {} WHERE pool = $1"
    return {name for name in names if await billet.database.fetch(found.format(name), pool.name)}


async def test_a_removal_releases_each_workload_and_deletes_only_that_pools_rows(billet):
    await billet.start()
    pool, neighbour = await a_busy_pool(billet), await a_busy_pool(billet)
    await eventually(billet.is_drained)
    before = await tables_with(billet, neighbour)
    refusal = await ask(pool, CONFIG, REMOVAL)
    assert refusal["reason"] == "in_use" and "'w0' and 2 more" in refusal["message"]

    answer = await ask(pool, CONFIG, FORCED)
    assert (answer["type"], answer["seq"]) == ("config.applied", max(pool.events))
    reasons = [(event["workload"], event["reason"]) for event in of_type(pool, "workload.released")]
    assert reasons == [("w4", "deleted")] + [(f"w{n}", "pool_removed") for n in range(4)]
    late = await ask(
        pool, PROVISIONING, {"type": "workload.stopped", "workload": "w0", "attempt": 1}
    )
    assert late["reason"] == "unknown_workload"

    await eventually(billet.is_drained)
    assert list(await revisions(billet.database)) == [neighbour.name]
    assert await tables_with(billet, pool) == {"pools", "leases"}
    await upkeep.forget_removed_pools(billet.database, older_than_us=60_000_000)
    assert await tables_with(billet, pool) == {"pools", "leases"}
    await upkeep.forget_removed_pools(billet.database, older_than_us=0)
    assert await tables_with(billet, pool) == set()
    assert await tables_with(billet, neighbour) == before
    assert (await ask(pool, WORKLOAD, a_request("w0")))["seq"] > late["seq"]


async def test_messages_around_a_removal_keep_their_order_and_a_resend_removes_nothing(billet):
    pool = await billet.new_pool()
    await pool.send(WORKLOAD, a_request("old"))
    await pool.send(CONFIG, REMOVAL, ref="once")
    await pool.send(WORKLOAD, a_request("new"))
    await pool.send(CONFIG, REMOVAL, ref="once")
    last = await pool.send(WORKLOAD, a_request("last"))
    await billet.start()
    await answer_to(pool, last)

    assert [event["ref"] for event in of_type(pool, "config.applied")] == ["once", "once"]
    stored = await load(billet.database, pool.name)
    assert (set(stored.workloads), stored.state.paused) == ({"new", "last"}, False)
    assert list(await revisions(billet.database)) == [pool.name]


async def test_a_cache_of_the_old_pool_shows_nothing_of_it_in_the_new_one(billet):
    await billet.start()
    pool = await a_busy_pool(billet)
    cache = PoolCache(billet.database, pool.name, lambda loaded: loaded)
    async with cache.snapshot() as old:
        assert old.queues and old.archived == 1
    await ask(pool, CONFIG, FORCED)
    await ask(pool, REPORT, a_report(cpu=4))
    assert (await ask(pool, WORKLOAD, a_request("w4", cpu=4)))["type"] == "workload.placed"
    async with cache.snapshot() as new:
        assert (set(new.workloads), new.queues, new.archived) == ({"w4"}, {}, 0)


async def test_the_gauges_of_a_removed_pool_fall_to_zero_and_end(billet, monkeypatch):
    async def measured():
        sent = {}
        monkeypatch.setattr(metrics, "record_gauge", lambda *one: sent.update({one[:2]: one[2]}))
        await fleet.measure()
        return {series: value for series, value in sent.items() if ("pool", pool.name) in series[1]}

    await billet.start()
    pool, fleet = await a_busy_pool(billet), gauges._Fleet(Snapshots(billet.database))
    try:
        before = await measured()
        await ask(pool, CONFIG, FORCED)
        assert any(before.values())
        assert await measured() == dict.fromkeys(before, 0)
        assert await measured() == {}
    finally:
        fleet.release_lock()


async def test_a_removal_that_is_cut_off_goes_on_and_tells_each_workload_once(billet, monkeypatch):
    def failing_every_third_time(step):
        calls = []

        async def unreliable(*arguments):
            calls.append(result := await step(*arguments))
            if len(calls) % 3 == 0:
                raise Outage("the connection is lost")
            return result

        return unreliable

    for name in ("load_unreleased", "delete_page"):
        monkeypatch.setattr(removal, name, failing_every_third_time(getattr(removal, name)))
    await billet.start()
    pool = await a_busy_pool(billet)
    assert (await ask(pool, CONFIG, FORCED))["type"] == "config.applied"
    await eventually(billet.is_drained)
    assert len(of_type(pool, "workload.released")) == 5
    assert await tables_with(billet, pool) == {"pools", "leases"}
