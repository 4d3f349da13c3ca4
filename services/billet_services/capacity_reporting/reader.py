"""Reading reports. They order themselves by `observed_at`, so all replicas share one consumer."""

import asyncio
import contextlib
import logging
from collections import deque
from dataclasses import dataclass, field
from typing import NoReturn

from billet import subjects
from billet_ledger.database import FROZEN_AFTER_S
from billet_runtime import outages
from billet_runtime.bus import streams
from billet_runtime.bus.pull_consumer import (
    BATCH_BYTES,
    BATCH_MESSAGES,
    Delivery,
    PullConsumer,
    acknowledge,
    take_batch,
)
from billet_runtime.writer import Batch, Handler, Writer
from billet_scheduling.messages import pool_of

CONSUMER = "capacity-reporting"

_PULL_FOR_S = 2.0
_HELD_MESSAGES = 8 * BATCH_MESSAGES
_HELD_BYTES = 8 * BATCH_BYTES

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Line:
    """The reports of one pool that are in hand."""

    waiting: deque[Delivery] = field(default_factory=deque)
    sizes: dict[int, int] = field(default_factory=dict)
    """By stream sequence, of those that wait and those being written."""
    size_bytes: int = 0
    is_stuck: bool = False
    """Its last try failed, as it does while the pool stays locked."""

    @property
    def is_full(self) -> bool:
        return len(self.sizes) >= 2 * BATCH_MESSAGES or self.size_bytes >= 2 * BATCH_BYTES


class ReportReader:
    """Sorts reports by pool, and writes the pools side by side."""

    def __init__(self, writer: Writer, handle: Handler) -> None:
        self._writer = writer
        self._bus = writer.process.bus
        self._handle = handle
        self._lines: dict[str, _Line] = {}
        self._moved = asyncio.Event()

    async def run(self) -> NoReturn:
        while True:
            await outages.retry_outages("read reports", self._read)

    async def _read(self) -> NoReturn:
        stream = subjects.REPORTS_STREAM
        consumer = PullConsumer(self._bus, stream, CONSUMER, pull_for_s=_PULL_FOR_S, in_order=False)
        await streams.create_consumer(self._bus, stream, CONSUMER, ack_wait=FROZEN_AFTER_S * 10**9)
        async with consumer.open():
            while True:
                await self._room()
                deliveries = consumer.take()
                for delivery in deliveries:
                    self._sort(delivery)
                if not deliveries:
                    await consumer.wait(_PULL_FOR_S)

    async def _room(self) -> None:
        """Wait for a full line that is moving. One that is stuck must not hold up other pools."""
        while True:
            lines = self._lines.values()
            has_room = (
                sum(len(line.sizes) for line in lines) < _HELD_MESSAGES
                and sum(line.size_bytes for line in lines) < _HELD_BYTES
            )
            if has_room and not any(line.is_full and not line.is_stuck for line in lines):
                return
            self._moved.clear()
            await self._moved.wait()

    def _sort(self, delivery: Delivery) -> None:
        pool, sequence = pool_of(delivery.message.subject), delivery.position.sequence
        if (line := self._lines.get(pool)) is None:
            line = self._lines[pool] = _Line()
            self._writer.tasks.create_task(self._write(pool, line))
        if sequence in line.sizes or (line.is_full and line.is_stuck):
            return  # It is in hand already, or will come again for lack of an acknowledgement.
        line.waiting.append(delivery)
        line.sizes[sequence] = delivery.size_bytes
        line.size_bytes += delivery.size_bytes

    async def _write(self, pool: str, line: _Line) -> None:
        async def handle(batch: Batch) -> None:
            try:
                await self._handle(batch)
            except outages.OUTAGES:
                line.is_stuck = True
                self._moved.set()
                raise

        try:
            while deliveries := take_batch(line.waiting):
                await self._writer.apply(handle, Batch(pool, deliveries))
                with contextlib.suppress(*outages.OUTAGES):
                    acknowledge(self._bus, deliveries)
                line.size_bytes -= sum(line.sizes.pop(d.position.sequence) for d in deliveries)
                line.is_stuck = False
                self._moved.set()
        except Exception:
            _log.exception(
                "reports could not be answered, and will come again", extra={"pool": pool}
            )
        finally:
            del self._lines[pool]
            self._moved.set()
