"""Each message is applied once and in order, and is answered, whatever else is going on."""

import asyncio
import logging

import msgspec
import nats.js.errors
import pytest

from billet._transport import jetstream
from billet._transport.nats_client import RawConnection
from billet_ledger.transaction import lock_key
from billet_runtime.bus import pull_consumer
from billet_runtime.ordered import pool_consumer
from billet_services import placement
from tests.support.ledger import (
    CONFIG,
    PROVISIONING,
    REPORT,
    WORKLOAD,
    a_report,
    a_request,
    answer_to,
    ask,
    of_type,
    rows,
)
from tests.support.waiting import eventually


async def consumers(billet):
    return (await jetstream.call(billet.bus, "CONSUMER.NAMES.BILLET_INTENTS"))["consumers"]


async def test_two_replicas_of_each_service_spend_a_burst_of_capacity_once(billet):
    await billet.start(replicas=2)
    pools = [await billet.new_pool() for _ in range(3)]

    async def burst(pool):
        async def provision_and_report():
            # Facts about the first placements race with the requests that are still coming.
            for _ in range(10):
                placed = [event["workload"] for event in of_type(pool, "workload.placed")]
                confirmations = [
                    {"type": "workload.provisioned", "workload": name, "target": "t1"}
                    for name in placed[-5:]
                ]
                await pool.send_all([(PROVISIONING, message) for message in confirmations])
                await ask(pool, REPORT, a_report(250, ready=placed, requested={"cpu": len(placed)}))

        await ask(pool, REPORT, a_report(250))
        requests = [(WORKLOAD, a_request(f"w{n}")) for n in range(600)]
        await asyncio.gather(pool.send_all(requests, window=20), provision_and_report())
        assert await pool.until(lambda: pool.decided() == 600, 60)

    await asyncio.gather(*map(burst, pools))
    await eventually(billet.is_drained)
    for pool in pools:
        placed = [event["workload"] for event in of_type(pool, "workload.placed")]
        assert placed == [f"w{n}" for n in range(250)]
        assert list(pool.events) == sorted(pool.events), "events came out of order"


@pytest.mark.usefixtures("short_fuses")
async def test_messages_whose_acknowledgements_were_lost_are_not_applied_again(billet, monkeypatch):
    def lose(bus, deliveries):
        monkeypatch.setattr(pool_consumer, "acknowledge", pull_consumer.acknowledge)

    monkeypatch.setattr(pool_consumer, "acknowledge", lose)
    pool = await billet.new_pool()
    deletion = {"type": "workload.deleted", "workload": "w"}
    await pool.send_all([(WORKLOAD, a_request("w")), (WORKLOAD, deletion)])
    await billet.start(["placement"])
    await eventually(billet.is_drained)
    await ask(pool, CONFIG, {"type": "pool.configured"})
    kinds = [event["type"] for event in pool.events.values()]
    assert kinds == ["workload.waiting", "workload.released", "config.applied"]


async def test_a_message_that_is_lost_on_its_way_is_not_overtaken(billet, monkeypatch):
    receive, lost = pull_consumer.PullConsumer._receive, []

    def lose_one(self, subject, reply, headers, data):
        if b'"w2"' in data and not lost:
            lost.append(data)
        else:
            receive(self, subject, reply, headers, data)

    monkeypatch.setattr(pull_consumer.PullConsumer, "_receive", lose_one)
    pool = await billet.new_pool()
    await pool.send_all([(WORKLOAD, a_request(f"w{n}")) for n in range(5)])
    await billet.start(["placement"])
    assert await pool.until(lambda: pool.decided() == 5, 45)
    assert lost and list(pool.states) == [f"w{n}" for n in range(5)]


async def test_a_consumer_that_is_deleted_is_replaced_under_a_new_name(billet):
    await billet.start(["placement"])
    pool = await billet.new_pool()
    await ask(pool, WORKLOAD, a_request("before"))
    [old] = await consumers(billet)
    await jetstream.call(billet.bus, f"CONSUMER.DELETE.BILLET_INTENTS.{old}")
    await ask(pool, WORKLOAD, a_request("after"))
    [new] = await consumers(billet)
    assert new > old


async def test_an_idle_pool_gives_up_its_consumer_and_lease_and_wakes_again(billet, monkeypatch):
    async def is_given_up():
        leases = await rows(billet.database, "SELECT replica FROM leases")
        return leases == [(None,)] and not await consumers(billet)

    monkeypatch.setattr(pool_consumer, "IDLE_AFTER_S", 0.3)
    await billet.start(["placement"])
    pool = await billet.new_pool()
    await ask(pool, WORKLOAD, a_request("w"))
    await eventually(is_given_up)
    await ask(pool, CONFIG, {"type": "pool.configured"})
    await eventually(is_given_up)

    await billet.start(["capacity_reporting"])
    await ask(pool, REPORT, a_report())
    assert await pool.until(lambda: pool.states["w"]["phase"] == "placed", 45)


async def test_pools_are_shared_with_a_replica_that_joins(billet):
    async def ask_all_and_count_owners():
        await asyncio.gather(*(ask(pool, WORKLOAD, a_request("w")) for pool in pools))
        return await rows(billet.database, "SELECT count(DISTINCT replica) FROM leases") == [(2,)]

    await billet.start(["placement"])
    pools = [await billet.new_pool() for _ in range(24)]
    assert not await ask_all_and_count_owners()
    await billet.start(["placement"])
    await eventually(ask_all_and_count_owners)


async def test_a_poison_message_is_rejected_and_its_batch_is_applied(billet, monkeypatch, caplog):
    run_round = placement.run_round

    def choke(agenda, messages, failures):
        run_round(agenda, messages, failures)
        if "poison" in agenda.pool.workloads:
            raise KeyError("a bug")

    monkeypatch.setattr(placement, "run_round", choke)
    pool = await billet.new_pool()
    names = ["a", "b", "c", "poison", "d", "e"]
    refs = [await pool.send(WORKLOAD, a_request(name)) for name in names]
    await billet.start(["placement"])
    answers = [await answer_to(pool, ref) for ref in refs]
    assert [event["workload"] for event in pool.events.values()] == names
    assert [event["type"] == "input.rejected" for event in answers] == [
        n == "poison" for n in names
    ]
    assert await rows(billet.database, "SELECT workload FROM workloads") == [(n,) for n in "abcde"]
    assert "a bug" in caplog.text
    await eventually(billet.is_drained)


async def test_a_message_on_any_wrong_subject_is_answered_and_cleared(billet):
    answers = {}

    async def note(message):
        event = msgspec.json.decode(message.data)
        answers[event["ref"]] = event["pool"], event["type"]

    cases = {
        b"intent.Capital.workload": "default",
        b"intent.*.workload": "default",
        b"intent.>": "default",
        b"intent.\xff\xfe.workload": "default",
        b"intent.p": "p",
        b"intent.p.nonsense": "p",
        b"intent.p.\xff\x0c\x00": "p",
        b"provisioning.Capital": "default",
        b"provisioning.p.more": "p",
        b"report.Capital.t1": "default",
        b"report.p": "p",
        b"report.p.\xff": "p",
    }
    await billet.bus.subscribe("billet.v1.event.>", cb=note)
    await billet.start()
    for number, subject in enumerate(cases):
        block = b"NATS/1.0 503\r\nStatus: 408\r\nbillet-ref: %d\r\n\r\n" % number
        sizes = len(block), len(block) + 2
        RawConnection.of(billet.bus).send(
            b"HPUB billet.v1.%b %d %d\r\n%b{}\r\n" % (subject, *sizes, block)
        )
    await eventually(lambda: len(answers) == len(cases))
    assert answers == {str(n): (pool, "input.rejected") for n, pool in enumerate(cases.values())}
    await eventually(billet.is_drained)


async def test_messages_past_the_size_limit_are_all_answered(billet):
    pool = await billet.new_pool()
    refs = [await pool.send(WORKLOAD, b" " * 1_000_000) for _ in range(12)]
    await billet.start(["placement"])
    assert {(await answer_to(pool, ref))["reason"] for ref in refs} == {"too_large"}
    assert len(pool.events) == 12


@pytest.mark.usefixtures("short_fuses")
async def test_a_flooded_pool_that_cannot_be_written_holds_up_no_other(billet):
    await billet.start()
    stuck, other = await billet.new_pool(), await billet.new_pool()
    holder = await billet.database.connect()
    await holder.execute("SET application_name = 'an operator'")
    await holder.execute("SELECT pg_advisory_lock($1)", lock_key(stuck.name))
    await stuck.send_all([(f"report.{{pool}}.t{n}", a_report()) for n in range(4500)])
    await stuck.send_all([(WORKLOAD, a_request(f"w{n}")) for n in range(1200)])

    await ask(other, REPORT, a_report())
    assert (await ask(other, WORKLOAD, a_request("w")))["type"] == "workload.placed"
    assert not stuck.events

    await holder.close()
    await eventually(billet.is_drained)
    assert await rows(billet.database, "SELECT count(*) FROM targets") == [(4501,)]


async def test_a_full_backlog_refuses_its_publisher_and_drops_nothing(
    database_url, nats_url, inside
):
    billet = await inside.migrate(database_url, nats_url, BILLET_STREAM_BACKLOG="3")
    full, other = await billet.new_pool(), await billet.new_pool()
    refs = [await full.send(WORKLOAD, a_request(f"w{n}")) for n in range(3)]
    with pytest.raises(nats.js.errors.APIError):
        await full.send(WORKLOAD, a_request("one too many"))
    await other.send(WORKLOAD, a_request("w"))
    await billet.start(["placement"])
    assert [(await answer_to(full, ref))["workload"] for ref in refs] == ["w0", "w1", "w2"]


async def test_drift_is_logged_as_an_error(billet, caplog):
    await billet.start()
    pool = await billet.new_pool()
    await ask(pool, REPORT, a_report())
    await ask(pool, CONFIG, {"type": "target.configured", "name": "t2"})
    await ask(pool, WORKLOAD, a_request("w"))
    await ask(pool, PROVISIONING, {"type": "workload.provisioned", "workload": "w", "target": "t2"})
    [record] = await eventually(lambda: [r for r in caplog.records if r.levelno == logging.ERROR])
    assert (record.workload, record.args) == ("w", ("t1", "t2"))
    assert await rows(billet.database, "SELECT target FROM reservations") == [("t2",)]
