"""The messages that a service buffers between NATS and Postgres."""

import asyncio

import msgspec
import pytest

from billet import subjects
from billet.connection import connect
from billet_runtime.bus import streams
from billet_runtime.bus.pull_consumer import (
    BATCH_BYTES,
    BATCH_MESSAGES,
    ConsumerUnreliable,
    PullConsumer,
)
from billet_runtime.settings import StreamSettings
from tests.support.wire import timestamp

STREAM = subjects.REPORTS_STREAM


@pytest.fixture
async def bus(nats_url):
    bus = await connect(nats_url)
    await streams.set_up(bus, STREAM, StreamSettings.from_environment())
    await bus.jetstream().add_consumer(STREAM, durable_name="reader")
    yield bus
    await bus.close()


async def a_consumer_of(bus, reports, *, listing, in_order):
    body = {"type": "capacity.reported", "observed_at": timestamp(), "not_ready": listing}
    for _ in range(reports):
        await bus.jetstream().publish(subjects.report("p", "t"), msgspec.json.encode(body))
    return PullConsumer(bus, STREAM, "reader", pull_for_s=60, in_order=in_order)


async def fill(consumer, count):
    assert consumer.take() == []
    async with asyncio.timeout(60):
        while len(consumer._waiting) < count:
            await consumer.wait(1)


async def test_a_batch_is_cut_by_the_memory_that_it_takes_and_not_by_its_bytes(bus):
    listing = [f"{number:x}" for number in range(65_000)]
    consumer = await a_consumer_of(bus, 2, listing=listing, in_order=False)
    async with consumer.open():
        await fill(consumer, 2)
        assert [len(consumer.take()) for _ in range(2)] == [1, 1]


async def test_buffered_reports_outlast_an_unreliable_consumer(bus):
    consumer = await a_consumer_of(bus, 3, listing=[], in_order=False)
    async with consumer.open():
        await fill(consumer, 3)
        consumer.mark_unreliable("a pull was never answered")
        assert len(consumer.take()) == 3
        with pytest.raises(ConsumerUnreliable):
            consumer.take()


async def test_buffered_ordered_messages_are_dropped_with_an_unreliable_consumer(bus):
    consumer = await a_consumer_of(bus, 3, listing=[], in_order=True)
    async with consumer.open():
        await fill(consumer, 3)
        consumer.mark_unreliable("a message was lost on its way")
        with pytest.raises(ConsumerUnreliable):
            consumer.take()


@pytest.mark.parametrize(
    ("reports", "padding"),
    [(BATCH_MESSAGES + 1, 0), (BATCH_BYTES // 500_000 + 1, 500_000)],
    ids=["by count", "by size"],
)
async def test_a_pull_that_nats_ends_because_it_is_full_is_followed_by_another(
    bus, reports, padding
):
    for number in range(reports):
        await bus.jetstream().publish(subjects.report("p", f"t{number}"), b" " * padding + b"{}")
    consumer, taken = PullConsumer(bus, STREAM, "reader", pull_for_s=60, in_order=True), []
    async with asyncio.timeout(45), consumer.open():
        while len(taken := taken + consumer.take()) < reports:
            await consumer.wait(1)
    targets = [delivery.message.subject.rpartition(".")[2] for delivery in taken]
    assert targets == [f"t{number}" for number in range(reports)]
