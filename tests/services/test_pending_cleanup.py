import time

from billet_runtime.writer import Writer
from billet_services import pending_cleanup
from tests.support.ledger import (
    REPORT,
    WORKLOAD,
    a_report,
    a_request,
    a_target,
    a_workload,
    ask,
    of_type,
    put,
    rows,
)
from tests.support.waiting import eventually


async def test_more_timers_than_one_transaction_takes_all_fire_once(billet):
    pool = await billet.new_pool()
    overdue = [a_workload(f"w{n}", on="t1", since=1) for n in range(700)]
    await put(billet.database, a_target(), *overdue, name=pool.name)
    await billet.start(["pending_cleanup"], replicas=2)
    assert await pool.until(lambda: len(pool.states) == 700, 45)
    assert len(of_type(pool, "workload.overdue")) == 700
    assert await rows(billet.database, "SELECT DISTINCT due_at FROM workloads") == [(None,)]


async def test_a_timer_that_fails_does_not_stop_the_others(billet, monkeypatch, caplog):
    fire_timers = pending_cleanup.fire_timers

    def choke(pool, key):
        if key == "w1":
            raise KeyError("a bug")
        fire_timers(pool, key)

    monkeypatch.setattr(pending_cleanup, "fire_timers", choke)
    pool = await billet.new_pool()
    overdue = [a_workload(f"w{n}", on="t1", since=n + 1) for n in range(4)]
    await put(billet.database, a_target(), *overdue, name=pool.name)
    await billet.start(["pending_cleanup"])
    assert await pool.until(lambda: list(pool.states) == ["w0", "w2", "w3"], 45)
    assert "a rule failed: timer raised KeyError" in caplog.text


async def test_a_workload_released_long_ago_is_forgotten(billet):
    released = a_workload(phase="released", release_reason="deleted", since=1)
    await put(billet.database, released)
    await billet.start(["pending_cleanup"])
    await eventually(lambda: rows(billet.database, "SELECT name FROM tombstones"))
    assert await rows(billet.database, "SELECT workload FROM workloads") == []


async def test_a_shorter_retention_applies_to_what_is_stored(inside, database_url, nats_url):
    billet = await inside.migrate(database_url, nats_url, BILLET_RELEASED_RETENTION="1h")

    def released(key, minutes_ago, **fields):
        at = time.time_ns() // 1000 - minutes_ago * 60 * 10**6
        return a_workload(key, phase="released", release_reason="deleted", since=at, **fields)

    # More than a page of each, so that those which must stay cannot hold up the rest.
    listed = [released(f"listed-{n}", 120, still_listed=True) for n in range(600)]
    stale = a_target(ready=[workload.key for workload in listed], observed_at=1)
    expired = [released(f"expired-{n}", 61) for n in range(600)]
    await put(billet.database, stale, *listed, *expired, released("recent", 50))
    await billet.start(["pending_cleanup"])

    async def has_only_the_recent_one_archived():
        return await rows(billet.database, "SELECT archived_workloads FROM pools") == [(1,)]

    await eventually(has_only_the_recent_one_archived)
    left = await rows(billet.database, "SELECT workload FROM workloads")
    assert {key for (key,) in left} == {"recent", *stale.report.ready}


async def test_placement_is_woken_even_if_a_ping_was_lost(billet, monkeypatch):
    ping = Writer.ping

    def lose_a_reports_ping(self, pool):
        if self.process.service == "pending_cleanup":
            ping(self, pool)

    monkeypatch.setattr(Writer, "ping", lose_a_reports_ping)
    await billet.start()
    pool = await billet.new_pool()
    await ask(pool, WORKLOAD, a_request("w"))
    await ask(pool, REPORT, a_report())
    assert await pool.until(lambda: pool.states["w"]["phase"] == "placed", 45)
