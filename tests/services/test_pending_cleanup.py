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
    assert "a timer failed" in caplog.text


async def test_a_workload_released_long_ago_is_forgotten(billet):
    released = a_workload(phase="released", release_reason="deleted", since=1)
    await put(billet.database, released)
    await billet.start(["pending_cleanup"])
    await eventually(lambda: rows(billet.database, "SELECT name FROM tombstones"))
    assert await rows(billet.database, "SELECT workload FROM workloads") == []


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
