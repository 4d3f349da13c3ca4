"""Postgres's clock jumps while the services run."""

from datetime import datetime, timedelta
from functools import partial

import pytest
from msgspec.structs import replace

from billet import subjects
from billet._transport import jetstream
from billet_ledger import clock_fall, upkeep
from billet_ledger.cache import PoolCache
from billet_ledger.leases import Replica, cursor_of
from billet_ledger.transaction import LeaseLost, Position, lock_key, locked
from billet_runtime.ordered import cursors
from billet_scheduling.facts.timers import due_at
from billet_scheduling.model.time import MINUTE, SECOND, to_microseconds
from billet_scheduling.state.faults import note_fault
from billet_services.query.snapshots import Snapshot
from tests.support.faketime import HOUR_S, YEAR_S, PostgresWithClock
from tests.support.ledger import (
    CONFIG,
    REPORT,
    WORKLOAD,
    a_report,
    a_request,
    a_target,
    a_workload,
    ask,
    emptied_database,
    load,
    of_type,
    put,
    rows,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("clock jumps")

_LATER = "SELECT FROM workloads WHERE greatest(kept_since, (document->>'gone_at')::bigint) > $1"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    postgres = PostgresWithClock(tmp_path_factory.mktemp("postgres"))
    try:
        postgres.start()
        yield postgres
    finally:
        postgres.close()


@pytest.fixture
def database_url(server):
    server.set_clock(0)
    return emptied_database(server)


async def is_in(pool, workload, phase):
    return await pool.until(lambda: pool.states[workload]["phase"] == phase, 45)


@pytest.mark.parametrize("jump_s", [30, YEAR_S])
async def test_two_replicas_carry_on_through_a_jump_forward_and_back(billet, server, jump_s):
    def report(**fields):
        return ask(pool, REPORT, a_report(cpu=2, observed_at=server.timestamp(), **fields))

    await billet.start(replicas=2)
    pool = await billet.new_pool()
    await ask(pool, CONFIG, {"type": "pool.configured", "provision_timeout": "20s"})
    await report()
    await ask(pool, WORKLOAD, a_request("early"))

    server.set_clock(jump_s)
    assert await pool.until(lambda: of_type(pool, "workload.overdue"), 45)
    # The overdue workload keeps its room.
    assert (await report())["available"] == {"cpu": "1"}
    assert (await ask(pool, WORKLOAD, a_request("late")))["phase"] == "placed"
    assert (await ask(pool, WORKLOAD, a_request("third")))["phase"] == "waiting"

    server.set_clock(0)
    await ask(pool, WORKLOAD, {"type": "workload.deleted", "workload": "early"})
    assert await pool.until(lambda: pool.states["third"]["reason"] == "capacity_unknown", 45)
    assert (await report())["type"] == "capacity.updated"
    assert await is_in(pool, "third", "placed")

    await ask(pool, CONFIG, {"type": "pool.configured", "provision_timeout": "1s"})
    assert await pool.until(lambda: pool.states["late"]["type"] == "workload.overdue", 45)
    assert list(pool.events) == sorted(pool.events)
    await eventually(billet.is_drained)


async def test_a_pool_that_nobody_writes_to_is_brought_back_too(billet, server, monkeypatch):
    monkeypatch.setattr(clock_fall, "_ROWS_AT_A_TIME", 2)
    database, ahead_us = billet.database, YEAR_S * SECOND
    server.set_clock(YEAR_S)
    placed = [a_workload(f"w{number}", on="t1") for number in range(5)]
    await put(database, a_target(), *(replace(w, since=w.since + ahead_us) for w in placed))
    await put(database, remove=["w0"])

    server.set_clock(0)
    await billet.start(["pending_cleanup"])
    await eventually(lambda: database.fetch("SELECT FROM pools WHERE next_round_at > 0"))
    pool = await load(database)
    assert await rows(database, "SELECT count(*) FROM tombstones") == [(0,)]
    assert len(await rows(database, "SELECT workload FROM reservations")) == 4
    for (due,) in await rows(database, "SELECT due_at FROM workloads"):
        assert pool.now < due <= pool.now + pool.policy.provision_timeout_us
    assert await clock_fall.pools_written_in_the_future(database) == []


async def test_a_timer_that_was_put_off_is_not_put_off_for_a_year(billet, server):
    database = billet.database
    await put(database, a_target(), workload := a_workload(on="t1"))
    server.set_clock(YEAR_S)
    async with locked(database, "p") as transaction:
        await upkeep.postpone_timer(transaction, workload.key, transaction.head.now + MINUTE)
        await transaction.session.execute("COMMIT")
    server.set_clock(0)
    async with locked(database, "p") as transaction:
        due = due_at(workload, transaction.empty_slice().policy)
    assert await rows(database, "SELECT due_at FROM workloads") == [(due,)]


async def test_a_failure_is_brought_back_in_a_pool_that_has_no_other_record(billet, server):
    server.set_clock(YEAR_S)
    async with locked(billet.database, "p") as transaction:
        note_fault(pool := transaction.empty_slice(), "drain", "raised KeyError", tolerated=0)
        await transaction.commit(pool, [], next_round_at=None, cursor=None)
    server.set_clock(0)
    async with locked(billet.database, "p") as transaction:
        pool = transaction.empty_slice()
    assert pool.now < pool.state.faults["drain"].until <= pool.now + MINUTE


async def test_released_workloads_are_brought_back_though_no_cache_holds_them(billet, server):
    database = billet.database
    await put(database, a_target())
    now = (await load(database)).now
    later = now + YEAR_S * SECOND
    released = partial(a_workload, phase="released", since=now, gone_at=now, changed_at=now)
    await put(database, released("kept-longer"))
    server.set_clock(YEAR_S)
    async with locked(database, "p") as transaction:
        await upkeep.keep_longer(transaction, ["kept-longer"])
        await transaction.session.execute("COMMIT")
    server.set_clock(0)
    async with locked(database, "p") as transaction:
        assert not await database.fetch(_LATER, transaction.head.now)

    server.set_clock(YEAR_S)
    deleted_again = released("deleted-again", gone_at=later, changed_at=later)
    await put(database, deleted_again, replace(deleted_again, key="late", since=later))
    server.set_clock(0)
    async with locked(database, "p") as transaction:
        assert not await database.fetch(_LATER, transaction.head.now)
    assert await rows(database, "SELECT archived_workloads FROM pools") == [(3,)]


async def test_an_index_that_saw_a_wrong_time_is_right_again_without_a_write(billet, server):
    async def is_open():
        async with cache.snapshot() as snapshot:
            return snapshot.index().targets.open.all()

    await put(billet.database, a_target())
    cache = PoolCache(billet.database, "p", Snapshot)
    for ahead_s, is_fresh in ((0, True), (HOUR_S, False), (0, True), (-HOUR_S, False)):
        server.set_clock(ahead_s)
        assert await is_open() == is_fresh


@pytest.mark.parametrize("jump_s", [HOUR_S, -HOUR_S])
async def test_a_frozen_replica_loses_its_lease_whichever_way_the_clock_jumps(
    billet, server, jump_s
):
    frozen, other = Replica(billet.database, "S"), Replica(billet.database, "S")
    try:
        await frozen.heartbeat()
        await other.heartbeat()
        old = await frozen.take("p")
        assert await other.take("p") is None

        server.set_clock(jump_s)
        assert await other.heartbeat() == {other.number}
        assert (await other.take("p")).epoch > old.epoch
        with pytest.raises(LeaseLost):
            async with locked(billet.database, "p", old):
                pass
        assert await frozen.heartbeat() == {frozen.number, other.number}
    finally:
        frozen.disconnect()
        other.disconnect()


async def test_a_writer_that_froze_before_the_clock_fell_loses_the_lock(billet, server):
    pool = await billet.new_pool()
    frozen = await billet.database.connect()
    # Postgres's own timeout must not be what ends it.
    await frozen.execute("SET idle_in_transaction_session_timeout = 0")
    await frozen.execute(f"BEGIN; SELECT pg_advisory_xact_lock({lock_key(pool.name)})")
    server.set_clock(-HOUR_S)
    await billet.start(["placement"])
    await ask(pool, WORKLOAD, a_request("w"))
    await eventually(frozen.is_closed)


async def test_a_cursor_from_the_future_is_kept_while_its_message_may_come_again(billet):
    stream, pool = subjects.INTENTS_STREAM, await billet.new_pool()
    await pool.send(WORKLOAD, a_request("w"))
    found = await jetstream.call(billet.bus, f"STREAM.MSG.GET.{stream}", {"seq": 1})
    stored_at = datetime.fromisoformat(found["message"]["time"])
    cursor = Position(1, to_microseconds(stored_at) * 1000)
    lease = await Replica(billet.database, stream).take(pool.name)
    async with locked(billet.database, pool.name, lease) as transaction:
        await transaction.commit(transaction.empty_slice(), [], next_round_at=None, cursor=cursor)

    nats_time = stored_at - timedelta(hours=1)
    await cursors.forget_if_obsolete(billet.database, billet.bus, lease, nats_time)
    assert await cursor_of(billet.database, lease) == cursor
