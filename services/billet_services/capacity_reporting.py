"""Capacity reporting: stores each target's report, and drops the reservations that it shows.

Reports order themselves by `observed_at`, so all replicas share one consumer.
"""

import asyncio
import contextlib
import logging
from collections import deque
from dataclasses import dataclass, field
from typing import NoReturn

from billet import subjects
from billet_ledger.database import FROZEN_AFTER_S
from billet_runtime import outages
from billet_runtime.bus import pull_consumer, streams
from billet_runtime.bus.pull_consumer import BATCH_BYTES, BATCH_MESSAGES, Delivery, PullConsumer
from billet_runtime.process import Process
from billet_runtime.writer import Batch, Writer
from billet_scheduling.messages import pool_of

CONSUMER = "capacity-reporting"

_PULL_FOR_S = 2.0
_BUFFERED_MESSAGES = 4 * BATCH_MESSAGES
"""Of one pool. A transaction may take them all, since a busy pool's lock is slow to come again."""
_HELD_MESSAGES = 4 * _BUFFERED_MESSAGES
_HELD_BYTES = 8 * BATCH_BYTES

_log = logging.getLogger(__name__)


async def serve(process: Process) -> None:
    async with Writer.running(process) as writer:
        await outages.retry_outages("read reports", _ReportReader(writer).read)


@dataclass(slots=True)
class _PoolBuffer:
    """The reports of one pool that have been received and not yet acknowledged."""

    waiting: deque[Delivery] = field(default_factory=deque)
    sizes: dict[int, int] = field(default_factory=dict)
    """The size of each report that waits or is being written, by its stream sequence."""
    size_bytes: int = 0
    is_stuck: bool = False
    """Its last try failed, as it does while the pool stays locked."""

    @property
    def is_full(self) -> bool:
        return len(self.sizes) >= _BUFFERED_MESSAGES or self.size_bytes >= 2 * BATCH_BYTES


class _ReportReader:
    """Sorts reports by pool, and writes the pools side by side."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._bus = writer.process.bus
        self._buffers: dict[str, _PoolBuffer] = {}
        self._changed = asyncio.Event()

    async def read(self) -> NoReturn:
        stream = subjects.REPORTS_STREAM
        consumer = PullConsumer(self._bus, stream, CONSUMER, pull_for_s=_PULL_FOR_S, in_order=False)
        if await streams.delete_consumer_if_ahead(self._bus, stream, CONSUMER):
            _log.warning("NATS has lost the end of %s, so its consumer is made again", stream)
        await streams.create_consumer(self._bus, stream, CONSUMER, ack_wait=FROZEN_AFTER_S * 10**9)
        async with consumer.open():
            while True:
                await self._wait_for_room()
                deliveries = consumer.take()
                for delivery in deliveries:
                    self._add(delivery)
                if not deliveries:
                    await consumer.wait(_PULL_FOR_S)

    async def _wait_for_room(self) -> None:
        """Wait while a buffer is full, unless it is stuck, which must not hold up other pools."""
        while True:
            buffers = self._buffers.values()
            has_room = (
                sum(len(buffer.sizes) for buffer in buffers) < _HELD_MESSAGES
                and sum(buffer.size_bytes for buffer in buffers) < _HELD_BYTES
            )
            if has_room and not any(buffer.is_full and not buffer.is_stuck for buffer in buffers):
                return
            self._changed.clear()
            await self._changed.wait()

    def _add(self, delivery: Delivery) -> None:
        pool, sequence = pool_of(delivery.message.subject), delivery.position.sequence
        if (buffer := self._buffers.get(pool)) is None:
            buffer = self._buffers[pool] = _PoolBuffer()
            self._writer.tasks.create_task(self._write(pool, buffer))
        if sequence in buffer.sizes or (buffer.is_full and buffer.is_stuck):
            return  # It is buffered already, or NATS will redeliver it.
        buffer.waiting.append(delivery)
        buffer.sizes[sequence] = delivery.size_bytes
        buffer.size_bytes += delivery.size_bytes

    async def _write(self, pool: str, buffer: _PoolBuffer) -> None:
        async def handle(batch: Batch) -> None:
            try:
                await self._writer.apply_facts(batch)
            except outages.OUTAGES:
                buffer.is_stuck = True
                self._changed.set()
                raise

        try:
            while deliveries := pull_consumer.take_batch(buffer.waiting, _BUFFERED_MESSAGES):
                await self._writer.apply(handle, Batch(pool, deliveries))
                with contextlib.suppress(*outages.OUTAGES):
                    pull_consumer.acknowledge(self._bus, deliveries)
                buffer.size_bytes -= sum(buffer.sizes.pop(d.position.sequence) for d in deliveries)
                buffer.is_stuck = False
                self._changed.set()
        except Exception:
            _log.exception(
                "reports could not be answered, and will come again", extra={"pool": pool}
            )
        finally:
            del self._buffers[pool]
            self._changed.set()
