"""Finding the pools that have work, and sharing them among the live replicas."""

import asyncio
import contextlib
import hashlib
import time
from typing import NoReturn

from billet._transport.nats_client import RawConnection
from billet_ledger.leases import Replica
from billet_runtime import outages
from billet_runtime.bus import streams
from billet_runtime.ordered.consumers import pool_reading
from billet_runtime.ordered.pool_consumer import OrderedHandler, PoolConsumer
from billet_runtime.ordered.unroutable import answer_unroutable
from billet_runtime.writer import Writer

_HEARTBEAT_S = 1.0
_BURST_MESSAGES = 200
"""Past this many in one heartbeat, reading every message twice costs more than polling does."""
_POLL_IN_BURST_EVERY_S = 0.05
_UNROUTABLE = "*"  # The replica that would own a pool of this name answers unroutable messages.


class OrderedReader:
    """Gives each active pool of this replica a `PoolConsumer`."""

    def __init__(self, writer: Writer, stream: str, handle: OrderedHandler) -> None:
        self._writer = writer
        self._bus = writer.process.bus
        self._stream = stream
        self._handle = handle
        self._replica = Replica(writer.process.database, stream)
        self._live: set[int] = set()
        self._consumers: dict[str, PoolConsumer] = {}
        self._received = 0
        self._in_burst = asyncio.Event()
        self._unroutable: list[str] = []
        self._has_unroutable = asyncio.Event()

    def is_mine(self, pool: str) -> bool:
        """By rendezvous hashing, all replicas agree, and few pools move when one comes or goes."""

        def weight(replica: int) -> bytes:
            return hashlib.blake2b(f"{replica} {pool}".encode(), digest_size=8).digest()

        return max(self._live, key=weight, default=None) == self._replica.number

    def wake(self, pool: str) -> None:
        """Run the handler for this pool soon, if it belongs to this replica."""
        if consumer := self._activate(pool):
            consumer.wake()

    async def run(self) -> NoReturn:
        self._writer.tasks.create_task(self._listen())
        self._writer.tasks.create_task(self._answer_unroutable())
        try:
            await outages.every(_HEARTBEAT_S, "look for messages", self._heartbeat)
        finally:
            self._replica.disconnect()

    async def _heartbeat(self) -> None:
        # NATS is asked first, because a replica that cannot reach it must not keep its pools.
        backlog = await streams.backlog_subjects(self._bus, self._stream)
        live = await self._replica.heartbeat()
        if live != self._live:
            self._live = live
            for pool, consumer in self._consumers.items():
                if not self.is_mine(pool):
                    consumer.leave()
        waiting = self._activate_for(backlog)
        for pool, consumer in self._consumers.items():
            consumer.note_backlog(has_backlog=pool in waiting)

    def _activate_for(self, subjects: list[str]) -> set[str]:
        pools = {subject: pool_reading(self._stream, subject) for subject in subjects}
        unroutable = [subject for subject, pool in pools.items() if pool is None]
        if unroutable and self.is_mine(_UNROUTABLE):
            self._unroutable = unroutable
            self._has_unroutable.set()
        waiting = {pool for pool in pools.values() if pool}
        for pool in waiting:
            self._activate(pool)
        return waiting

    def _activate(self, pool: str) -> PoolConsumer | None:
        if pool not in self._consumers and self.is_mine(pool):
            self._consumers[pool] = PoolConsumer(self._writer, self._replica, pool, self._handle)
            self._writer.tasks.create_task(self._run_consumer(pool))
        return self._consumers.get(pool)

    async def _run_consumer(self, pool: str) -> None:
        try:
            await self._consumers[pool].run()
        finally:
            del self._consumers[pool]

    async def _listen(self) -> NoReturn:
        """Notice a pool's first message at once. The poll at each heartbeat finds any missed."""
        while True:
            await outages.retry_outages("listen for messages", self._listen_until_burst)
            await outages.retry_outages("look for messages", self._poll_until_idle)

    async def _listen_until_burst(self) -> None:
        self._in_burst.clear()
        subject = streams.SUBJECTS[self._stream]
        async with RawConnection.of(self._bus).listening(subject, self._on_message):
            await self._poll()
            while not self._in_burst.is_set():
                self._received = 0
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_HEARTBEAT_S):
                        await self._in_burst.wait()

    def _on_message(self, subject: str, _reply: str, _headers: bytes, _data: bytes) -> None:
        self._received += 1
        if self._received > _BURST_MESSAGES:
            self._in_burst.set()
        if pool := pool_reading(self._stream, subject):
            self._activate(pool)

    async def _poll_until_idle(self) -> None:
        until = time.monotonic() + _HEARTBEAT_S
        while await self._poll() or time.monotonic() < until:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_IN_BURST_EVERY_S)

    async def _poll(self) -> bool:
        return bool(self._activate_for(await streams.backlog_subjects(self._bus, self._stream)))

    async def _answer_unroutable(self) -> NoReturn:
        while True:
            await self._has_unroutable.wait()
            self._has_unroutable.clear()
            try:
                for subject in self._unroutable:
                    await answer_unroutable(self._writer, self._stream, subject)
            except outages.OUTAGES as error:
                outages.log_throttled("answer a message on a wrong subject", error)
