"""Calls to JetStream's API, and the error codes that Billet decides by, on a real server."""

import asyncio
import signal

import pytest

import billet
from billet._transport import jetstream
from billet._transport.event_consumers import ConsumerInUse, create_consumer
from billet._transport.inbox import Inbox
from billet._transport.nats_client import RawConnection, frame
from billet.connection import connect
from billet.subjects import EVENTS_STREAM
from tests.support.waiting import eventually


@pytest.fixture
async def bus(start_nats):
    async with await connect(start_nats().url) as bus:
        yield bus


async def create_events_stream(bus):
    config = {"name": EVENTS_STREAM, "subjects": ["events.>"]}
    await jetstream.call(bus, f"STREAM.CREATE.{EVENTS_STREAM}", config)


async def test_a_missing_stream_consumer_or_message_is_not_found_and_no_other_refusal_is(bus):
    assert await jetstream.call_if_found(bus, f"STREAM.INFO.{EVENTS_STREAM}") is None
    await create_events_stream(bus)
    assert await jetstream.call_if_found(bus, f"CONSUMER.INFO.{EVENTS_STREAM}.none") is None
    assert await jetstream.call_if_found(bus, f"STREAM.MSG.GET.{EVENTS_STREAM}", {"seq": 1}) is None
    with pytest.raises(jetstream.Refused):
        await jetstream.call_if_found(bus, "STREAM.CREATE.one", {"name": "another"})


async def test_a_client_is_told_to_migrate_if_there_is_no_stream_of_events(bus):
    with pytest.raises(billet.Unavailable, match="run `billet migrate`"):
        await create_consumer(bus, "reader", "events.a")


async def test_a_consumer_that_another_client_reads_is_in_use(bus):
    async def take(inbox):
        config = {"durable_name": "reader", "deliver_subject": inbox.subject}
        await create_consumer(bus, "reader", "events.a", **config)

    await create_events_stream(bus)
    async with Inbox.open(bus) as first, Inbox.open(bus) as second:
        await take(first)
        with pytest.raises(ConsumerInUse):
            await take(second)


async def freeze_and_fill(server, bus):
    """The first burst fills the socket for good, so the second stays in nats-py's own buffer."""
    server.send_signal(signal.SIGSTOP)
    raw, filler = RawConnection.of(bus), frame("filler", bytes(500_000))
    raw.send(*[filler] * 80)
    await eventually(lambda: not bus.pending_data_size)
    raw.send(*[filler] * 8)


async def test_a_connection_closes_although_a_frozen_server_takes_no_more(start_nats, monkeypatch):
    monkeypatch.setattr("billet._transport.nats_client.CLOSE_TIMEOUT_S", 0.05)
    server = start_nats()
    bus = await connect(server.url)
    await freeze_and_fill(server, bus)
    closing = asyncio.create_task(bus.close())
    await eventually(closing.done)
    server.send_signal(signal.SIGCONT)
    assert closing.exception() is None


async def test_an_unanswered_call_ends_even_if_its_time_ran_out_behind_a_full_buffer(start_nats):
    server = start_nats()
    async with await connect(server.url) as bus:
        await bus.subscribe(f"{jetstream.API_PREFIX}SILENT")
        await freeze_and_fill(server, bus)
        call = asyncio.create_task(jetstream.call(bus, "SILENT", timeout_s=0.05))
        await eventually(call.cancelling)
        server.send_signal(signal.SIGCONT)
        await eventually(call.done)
        with pytest.raises(jetstream.NoAnswer):
            await call
