"""Servers and replicas that die, freeze or lose their data."""

import asyncio
import shutil
import signal

import nats
import pytest

from billet._transport import jetstream
from billet.errors import Unavailable
from billet_ledger.transaction import Transaction, lock_key
from billet_runtime.bus import streams
from tests.support.ledger import (
    REPORT,
    WORKLOAD,
    a_report,
    a_request,
    answer_to,
    ask,
    of_type,
    put,
    rows,
)
from tests.support.servers import Postgres, free_port
from tests.support.waiting import eventually
from tests.support.wire import Pool, new_pool


@pytest.fixture
def own_postgres(tmp_path):
    server = Postgres(tmp_path)
    server.start()
    yield server
    server.close()


async def test_work_carries_on_after_postgres_is_killed(own_postgres, nats_url, inside):
    billet = await inside.migrate(own_postgres.url, nats_url)
    await billet.start()
    pool = await billet.new_pool()
    await ask(pool, REPORT, a_report(cpu=2))
    await ask(pool, WORKLOAD, a_request("before"))

    await asyncio.to_thread(own_postgres.kill)
    refs = [await pool.send(WORKLOAD, a_request(name)) for name in ("during", "too many")]
    refs.append(await pool.send(REPORT, a_report(cpu=2)))
    await asyncio.to_thread(own_postgres.start)
    kinds = [(await answer_to(pool, ref))["type"] for ref in refs]
    assert kinds == ["workload.placed", "workload.waiting", "capacity.updated"]


@pytest.mark.usefixtures("short_fuses")
async def test_a_commit_whose_outcome_was_lost_is_not_made_twice(billet, monkeypatch):
    commit = Transaction.commit

    async def commit_and_lose_the_reply(self, *arguments, **options):
        monkeypatch.setattr(Transaction, "commit", commit)
        await commit(self, *arguments, **options)
        raise ConnectionResetError

    await billet.start(["capacity_reporting", "placement"])
    pool = await billet.new_pool()
    await ask(pool, REPORT, a_report(cpu=1))
    monkeypatch.setattr(Transaction, "commit", commit_and_lose_the_reply)
    first = await pool.send(WORKLOAD, a_request("first"))
    assert (await ask(pool, WORKLOAD, a_request("second")))["type"] == "workload.waiting"
    assert pool.answers[first]["type"] == "workload.placed"
    assert len(pool.events) == 3


@pytest.mark.usefixtures("short_fuses")
async def test_what_a_dead_writer_left_is_relayed_before_anything_later(billet):
    pool = await billet.new_pool()
    left = [(n, "input.accepted", None, b'{"type":"left","seq":%d}' % n) for n in range(1, 1301)]
    await put(billet.database, events=left, name=pool.name)
    await billet.start(["capacity_reporting"])
    answer = await ask(pool, REPORT, a_report())
    assert list(pool.events) == [*range(1, 1301), answer["seq"]]
    await eventually(billet.is_drained)


@pytest.mark.usefixtures("short_fuses")
async def test_events_stay_in_the_outbox_while_their_stream_refuses_them(billet):
    async def limit_events_to(size):
        config = streams.configuration("BILLET_EVENTS", billet.settings.streams)
        await jetstream.call(
            billet.bus, "STREAM.UPDATE.BILLET_EVENTS", config | {"max_msg_size": size}
        )

    await billet.start(["placement"])
    pool = await billet.new_pool()
    await limit_events_to(10)
    ref = await pool.send(WORKLOAD, a_request("w"))
    await eventually(
        lambda: rows(billet.database, "SELECT FROM outbox WHERE claimed_at > written_at")
    )
    await limit_events_to(-1)
    await answer_to(pool, ref)


@pytest.mark.parametrize("clock_fell_s", [0, 3600])
async def test_streams_are_made_again_after_nats_is_wiped(
    database_url, start_nats, inside, clock_fell_s
):
    server = start_nats()
    billet = await inside.migrate(database_url, server.url)
    await billet.start()
    async with new_pool(server.url) as pool:
        await ask(pool, REPORT, a_report(cpu=4))
        for name in "abc":
            await ask(pool, WORKLOAD, a_request(name))

    server.kill()
    shutil.rmtree(server.store)
    ahead = "UPDATE leases SET cursor_time_ns = cursor_time_ns + $1"
    await billet.database.fetch(ahead, clock_fell_s * 10**9)
    await asyncio.to_thread(server.start)
    await eventually(lambda: without_outage(billet.is_drained))
    await eventually(lambda: jetstream.call_if_found(billet.bus, "STREAM.INFO.BILLET_EVENTS"))

    name = pool.name
    async with await nats.connect(server.url) as connection:
        pool = Pool(connection)
        pool.name = name
        await connection.subscribe(pool.subject("event.{pool}.>"), cb=pool.on_message)
        # The stream's sequence has started again, below the pool's cursor.
        assert (await ask(pool, WORKLOAD, a_request("d")))["type"] == "workload.placed"
        assert (await ask(pool, REPORT, a_report(cpu=4)))["available"] == {"cpu": "0"}


async def without_outage(call):
    try:
        return await call()
    except Unavailable:
        return None


@pytest.mark.usefixtures("short_fuses")
async def test_a_writer_that_froze_in_the_middle_of_a_statement_loses_the_lock(billet):
    await billet.start(["placement"])
    pool = await billet.new_pool()
    frozen = await billet.database.connect()
    await frozen.execute(f"BEGIN; SELECT pg_advisory_xact_lock({lock_key(pool.name)})")
    frozen._transport.pause_reading()
    reading = asyncio.create_task(frozen.fetch("SELECT repeat('x', 20000000)"))
    await ask(pool, WORKLOAD, a_request("w"))
    frozen.terminate()
    await asyncio.gather(reading, return_exceptions=True)


async def test_a_replica_takes_over_from_one_that_freezes_or_dies(billet, deployment):
    await billet.start(["capacity_reporting"])
    pool = await billet.new_pool()
    await ask(pool, REPORT, a_report(cpu=1000))
    [first] = await asyncio.to_thread(deployment.start_services, ["placement"])
    requests = [(WORKLOAD, a_request(f"w{n}")) for n in range(1800)]

    await pool.send_all(requests[:600])
    assert await pool.until(pool.decided, 45)
    first.send_signal(signal.SIGSTOP)
    await pool.send_all(requests[600:900])
    [second] = await asyncio.to_thread(deployment.start_services, ["placement"])
    assert await pool.until(lambda: pool.decided() == 900, 60)

    first.send_signal(signal.SIGCONT)
    await pool.send_all(requests[900:1500])
    second.kill()
    await pool.send_all(requests[1500:])
    assert await pool.until(lambda: pool.decided() == 1800, 60)
    placed = [event["workload"] for event in of_type(pool, "workload.placed")]
    assert placed == [f"w{n}" for n in range(1000)]
    assert len(pool.events) == 1801

    first.send_signal(signal.SIGTERM)
    assert await asyncio.to_thread(first.wait_ended, 30) == 0


async def test_a_cluster_that_loses_a_streams_leader_loses_no_message(
    database_url, start_nats, inside, tmp_path
):
    ports = {f"n{number}": free_port() for number in range(3)}
    routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports.values())
    servers = {}
    for name, port in ports.items():
        config = tmp_path / f"{name}.conf"
        cluster = f'name: c, listen: "127.0.0.1:{port}", routes: [{routes}]'
        config.write_text(f"server_name: {name}\ncluster {{ {cluster} }}")
        servers[name] = await asyncio.to_thread(start_nats, config)
    urls = ",".join(server.url for server in servers.values())
    billet = await inside.migrate(database_url, urls, BILLET_STREAM_REPLICAS="3")
    await billet.start(["capacity_reporting", "placement"], replicas=2)
    info = await jetstream.call(billet.bus, "STREAM.INFO.BILLET_INTENTS")
    leader = servers.pop(info["cluster"]["leader"])

    async with new_pool(next(iter(servers.values())).url) as pool:
        await ask(pool, REPORT, a_report(cpu=5000))
        await pool.send_all([(WORKLOAD, a_request(f"w{n}")) for n in range(2000)], window=2000)
        leader.kill()
        await eventually(lambda: without_outage(billet.is_drained), 90)
    arrivals = (
        "SELECT (document ->> 'arrival')::bigint, workload FROM workloads WHERE target = 't1'"
    )
    assert [row[1] for row in await rows(billet.database, arrivals)] == [
        f"w{n}" for n in range(2000)
    ]


async def test_reports_are_read_when_their_stream_counts_from_1_again(
    database_url, start_nats, inside
):
    """A full disk can leave it so, beside a consumer that remembers how far it had come."""
    server = start_nats()
    billet = await inside.migrate(database_url, server.url)
    await billet.start(["capacity_reporting"])
    async with new_pool(server.url) as pool:
        for _ in range(5):
            await ask(pool, REPORT, a_report())
        await eventually(billet.is_drained)

    await asyncio.to_thread(server.stop)
    [messages] = server.store.glob("jetstream/*/streams/BILLET_REPORTS/msgs")
    for file in messages.iterdir():
        file.unlink()
    await asyncio.to_thread(server.start)
    async with new_pool(server.url) as pool:
        ref = await pool.send(REPORT, a_report())
        assert (await answer_to(pool, ref, timeout_s=20))["type"] == "capacity.updated"
