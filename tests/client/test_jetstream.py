"""The error codes that Billet decides by, as a real server sends them."""

import pytest

import billet
from billet._transport import jetstream
from billet._transport.event_consumers import ConsumerInUse, create_consumer
from billet._transport.inbox import Inbox
from billet.connection import connect
from billet.subjects import EVENTS_STREAM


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
