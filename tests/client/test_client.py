import asyncio
import os
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest
from opentelemetry import trace

import billet
from billet._transport import event_consumers
from tests.client.pools import a_report, a_request


@pytest.fixture
async def client(billet_url, pool_name):
    async with billet.connect(billet_url, pool=pool_name, timeout_s=60) as client:
        yield client


def test_the_quickstart_prints_what_it_says(billet_url, pool_name):
    example = Path(__file__).parents[2] / "examples" / "quickstart.py"
    env = os.environ | {"BILLET_NATS_URL": billet_url, "BILLET_POOL": pool_name}
    printed = subprocess.check_output([sys.executable, example], env=env, text=True)
    assert printed == "vm-1 placed pve-2\n"
    assert f"# {printed}" in example.read_text()


async def test_the_wire_references_plain_commands_work(client):
    page = (Path(__file__).parents[2] / "docs" / "wire.md").read_text().replace("\\\n", "")
    page = page.replace(".default", f".{client.pool}").replace(
        "$now", datetime.now(UTC).isoformat()
    )
    heard = []
    async with client.events() as events:
        for command in re.findall(r"^nats pub (.*)", page, re.MULTILINE):
            subject, *flags, body = shlex.split(command)
            headers = dict(flag.split(":") for flag in flags[1::2])
            await client.connection.publish(subject, body.encode(), headers=headers or None)
            heard.append(await anext(events))
    subject, body = shlex.split(re.search(r"^nats req (.*)", page, re.MULTILINE)[1])
    reply = await client.connection.request(subject, body.encode(), 30)
    assert [(event.type, event.ref) for event in heard] == [
        ("capacity.updated", None),
        ("workload.placed", "req-1"),
        ("workload.confirmed", None),
    ]
    assert b"workload.confirmed" in reply.data


async def test_place_says_where_it_went_or_why_it_waits(client):
    assert (await client.report("a", a_report(cpu=4))).available == {"cpu": "4"}
    placed, waiting = await client.place("one", {"cpu": 3}), await client.place("two", {"cpu": 3})
    assert (placed.type, placed.target) == ("workload.placed", "a")
    assert (waiting.type, waiting.reason) == ("workload.waiting", "insufficient_capacity")


async def test_many_callers_each_get_their_own_answer_and_never_queued(client):
    await client.configure(billet.QueueConfigured(name="default", quota={"cpu": 20}))
    await client.report("a", a_report(cpu=100))
    states = await asyncio.gather(*(client.place(f"w{n}", {"cpu": 1}) for n in range(50)))
    assert [state.workload for state in states] == [f"w{n}" for n in range(50)]
    outcomes = sorted(getattr(state, "reason", state.phase) for state in states)
    assert outcomes == ["placed"] * 20 + ["quota"] * 30


async def test_waiting_ends_with_a_place_or_a_release(client):
    await client.place("Wanted", {"cpu": 1})
    wanted = asyncio.create_task(client.place("WANTED", {"cpu": 1}, wait=True))
    async with client.events("workload.waiting") as events:
        dropped = asyncio.create_task(client.place("dropped", {"cpu": 99}, wait=True))
        await anext(event async for event in events if event.workload == "dropped")
    await client.report("a", a_report())
    await client.release("dropped")
    assert ((await wanted).target, (await dropped).phase) == ("a", "released")


async def test_a_rejection_is_raised_with_its_reason(client):
    with pytest.raises(billet.Rejected, match="16Gi") as raised:
        await client.place("a", {"memory": "16GB"})
    assert raised.value.reason == "invalid"


async def test_a_message_that_nats_could_not_carry_is_refused_before_it_is_sent(client):
    with pytest.raises(billet.Rejected) as raised:
        await client.report("a", a_report(ready=["x" * 500] * 3000))
    assert raised.value.reason == "too_large"
    with pytest.raises(billet.Rejected, match="not a ref"):
        await client.release("a", ref="two\r\nlines")
    assert (await client.release("a")).phase == "released"


async def test_a_call_repeated_with_its_ref_changes_nothing(client):
    await client.report("a", a_report())
    await client.place("job", ref="first")
    await client.release("job")
    assert (await client.place("job", ref="first")).phase == "released"


async def test_bulk_sending_keeps_order_across_streams_and_goes_on_after_a_rejection(client):
    messages = [
        ("a", a_report(cpu=600)),
        a_request("first", cpu=600),
        a_request("bad", cpu=-1),
        billet.WorkloadDeleted(workload="first"),
        *(a_request(f"w{n}") for n in range(601)),
        billet.WorkloadProvisioned(workload="w599", target="a"),
    ]
    assert [answer.type async for answer in client.send_all(messages)] == [
        "capacity.updated",
        "workload.placed",
        "input.rejected",
        "workload.released",
        *["workload.placed"] * 600,
        "workload.waiting",
        "workload.confirmed",
    ]
    assert len({state.workload async for state in client.workloads()}) == 602


async def test_the_callers_trace_is_carried_by_the_message(client):
    sent = await client.connection.subscribe(f"billet.v1.intent.{client.pool}.workload")
    span = trace.NonRecordingSpan(trace.SpanContext(0xABC, 0xDEF, False, trace.TraceFlags(1)))
    with trace.use_span(span):
        await client.place("a")
    assert (await sent.next_msg(30)).headers["traceparent"] == f"00-{0xABC:032x}-{0xDEF:016x}-01"


async def test_several_readers_each_get_all_stored_events_in_order(client, monkeypatch):
    monkeypatch.setattr(event_consumers, "_HISTORY_PAGE", 7)
    deletions = [billet.WorkloadDeleted(workload=f"w{n}") for n in range(21)]
    answers = [answer async for answer in client.send_all(deletions)]

    async def stored():
        async with client.events(follow=False) as events:
            return [event async for event in events]

    assert await asyncio.gather(stored(), stored(), stored()) == [answers] * 3


async def test_following_from_the_past_gives_each_event_once(client):
    began = datetime.now(UTC)
    await client.release("before")
    async with client.events("workload.*", since=began) as events:
        await client.release("during")
        heard = [(await anext(events)).workload for _ in range(2)]
        await client.configure(billet.PoolConfigured())
        await client.release("after")
        assert [*heard, (await anext(events)).workload] == ["before", "during", "after"]


async def test_a_slow_reader_misses_nothing(client):
    async with client.events(backlog=5) as events:
        deletions = [billet.WorkloadDeleted(workload=f"w{n}") for n in range(30)]
        answers = [answer async for answer in client.send_all(deletions)]
        assert [await anext(events) for _ in answers] == answers


async def test_what_was_missed_is_read_back_although_billets_clock_is_ahead(client, monkeypatch):
    # With no margin, even the reader's own clock is too late for what it missed.
    monkeypatch.setattr("billet._transport.follower._CLOCK_SKEW", timedelta(0))
    before = await client.release("before")
    time, first, seqs = before.time + timedelta(minutes=2), before.seq + 120 * 10**6, range(20)
    subject = f"billet.v1.event.{client.pool}.input.accepted"
    async with client.events(backlog=5) as events:
        for n in seqs:
            event = billet.InputAccepted(pool=client.pool, time=time, seq=first + n)
            await client.connection.jetstream().publish(subject, msgspec.json.encode(event))
        async with asyncio.timeout(20):
            assert [(await anext(events)).seq - first for _ in seqs] == list(seqs)


async def test_an_event_of_a_later_version_is_skipped(client):
    async with client.events() as events:
        subject = f"billet.v1.event.{client.pool}.workload.teleported"
        await client.connection.publish(subject, b'{"type": "workload.teleported", "seq": 1}')
        answer = await client.release("a")
        assert await anext(events) == answer


async def test_with_no_streams_it_says_what_to_run(nats_url):
    async with billet.connect(nats_url, timeout_s=0.5) as client:
        with pytest.raises(billet.Unavailable, match="billet migrate"):
            await client.place("a")
        with pytest.raises(billet.Unavailable, match="billet migrate"):
            async with client.events(follow=False) as events:
                await anext(events)
