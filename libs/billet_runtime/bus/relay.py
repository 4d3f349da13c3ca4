"""From the outbox to JetStream, in `seq` order across all of a pool's writers.

A writer publishes its own events straight from memory, once those committed before them have left
the outbox. What a writer fails to publish, any replica takes over when its claim has run out. If a
slow writer and its successor overlap, each publishes in order, and JetStream drops the repeats.
"""

import asyncio
import itertools
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import NoReturn

from billet import subjects
from billet._transport.nats_client import RawConnection, frame
from billet.connection import Connection
from billet.errors import Unavailable
from billet_ledger import outbox
from billet_ledger.database import Database
from billet_ledger.outbox import OutboxEvent
from billet_runtime import outages

_WINDOW = 1000
_ACKNOWLEDGE_TIMEOUT_S = 3.0
_PARCELS_IN_MEMORY = 3
_LOOK_FOR_ABANDONED_EVERY_S = 1.0
_LONGEST_PAUSE_S = 0.05


@dataclass(slots=True)
class _Parcel:
    """The events of one transaction."""

    events: Sequence[OutboxEvent]
    follows: int | None
    """The `seq` of the event before them, if that was still in the outbox."""


@dataclass(slots=True)
class _Line:
    parcels: deque[_Parcel] = field(default_factory=deque)
    moved: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(slots=True)
class _Receipts:
    missing: int
    outcome: asyncio.Future[str | None]
    """What went wrong, if anything."""


class Relay:
    def __init__(self, database: Database, bus: Connection, tasks: asyncio.TaskGroup) -> None:
        self._database = database
        self._bus = bus
        self._wire = RawConnection.of(bus)
        self._tasks = tasks
        self._lines: dict[str, _Line] = {}
        self._rescuing: set[str] = set()
        self._inbox = bus.new_inbox()
        self._windows = itertools.count()
        self._receipts: dict[str, _Receipts] = {}

    def listening(self) -> AbstractAsyncContextManager[None]:
        """It can publish only inside this block."""
        return self._wire.listening(f"{self._inbox}.*", self._on_receipt)

    async def take_over_abandoned(self) -> NoReturn:
        await outages.every(
            _LOOK_FOR_ABANDONED_EVERY_S, "read the outbox", self._look_for_abandoned
        )

    def send(self, pool: str, events: Sequence[OutboxEvent], follows: int | None) -> None:
        """Publish events that were just committed. It neither waits nor fails."""
        if pool not in self._lines:
            self._lines[pool] = _Line()
            self._tasks.create_task(self._relay(pool, self._lines[pool]))
        self._lines[pool].parcels.append(_Parcel(events, follows))

    async def room(self, pool: str) -> None:
        """Hold back a writer that is outrunning the bus."""
        while (line := self._lines.get(pool)) and len(line.parcels) >= _PARCELS_IN_MEMORY:
            line.moved.clear()
            await line.moved.wait()

    async def _relay(self, pool: str, line: _Line) -> None:
        relayed = 0
        try:
            while line.parcels:
                parcel = line.parcels[0]
                is_next = parcel.follows is None or parcel.follows == relayed
                if events := parcel.events if is_next else await self._wait_for_turn(pool, parcel):
                    await self._deliver(pool, events)
                relayed = parcel.events[-1][0]
                line.parcels.popleft()
                line.moved.set()
        except outages.OUTAGES as error:
            outages.log_throttled(
                "publish events", error
            )  # They are in the outbox, to be taken over.
        finally:
            del self._lines[pool]
            line.moved.set()

    async def _wait_for_turn(self, pool: str, parcel: _Parcel) -> Sequence[OutboxEvent]:
        """Return what is left of the parcel, once all before it is out."""
        assert parcel.follows
        last, pause_s = parcel.events[-1][0], 0.001
        while True:
            oldest = await outbox.oldest_between(self._database, pool, parcel.follows, last)
            if oldest != parcel.follows:
                return [event for event in parcel.events if oldest and event[0] >= oldest]
            if pause_s < _LONGEST_PAUSE_S or not await self._take_over_page(pool):
                await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    async def _look_for_abandoned(self) -> None:
        for pool, age_us in (await outbox.ages_us(self._database)).items():
            if age_us > outbox.CLAIM_US and pool not in self._rescuing and self._bus.is_connected:
                self._rescuing.add(pool)
                self._tasks.create_task(self._take_over(pool))

    async def _take_over(self, pool: str) -> None:
        try:
            while await self._take_over_page(pool):
                pass
        except outages.OUTAGES as error:
            outages.log_throttled("publish events", error)
        finally:
            self._rescuing.remove(pool)

    async def _take_over_page(self, pool: str) -> bool:
        if not self._bus.is_connected:
            raise Unavailable("the connection to NATS is lost")
        if events := await outbox.claim_abandoned(self._database, pool):
            await self._deliver(pool, events)
        return bool(events)

    async def _deliver(self, pool: str, events: Sequence[OutboxEvent]) -> None:
        for start in range(0, len(events), _WINDOW):
            await self._publish(pool, events[start : start + _WINDOW])
        await outbox.delete(self._database, pool, events[0][0], events[-1][0])

    async def _publish(self, pool: str, events: Sequence[OutboxEvent]) -> None:
        """Publish in order, and return once JetStream has acknowledged every one."""
        loop, prefix = asyncio.get_running_loop(), subjects.event(pool, "")
        reply = f"{self._inbox}.{next(self._windows)}"
        frames = []
        for seq, kind, traceparent, body in events:
            headers = f"Nats-Msg-Id: {pool}:{seq}\r\n"
            if traceparent:
                headers += f"{subjects.TRACE_HEADER}: {traceparent}\r\n"
            frames.append(frame(prefix + kind, body, reply, headers))
        receipts = self._receipts[reply] = _Receipts(len(events), loop.create_future())
        try:
            self._wire.send(*frames)
            async with asyncio.timeout(_ACKNOWLEDGE_TIMEOUT_S):
                fault = await receipts.outcome
        except TimeoutError:
            fault = "it did not acknowledge them in time"
        finally:
            del self._receipts[reply]
        if fault:
            raise Unavailable(f"{subjects.EVENTS_STREAM} did not take the events: {fault}")

    def _on_receipt(self, subject: str, _reply: str, _headers: bytes, data: bytes) -> None:
        receipts = self._receipts.get(subject)
        if receipts is None or receipts.outcome.done():
            return
        if b'"seq"' not in data or b'"error"' in data:
            receipts.outcome.set_result(data.decode(errors="replace") or "it is missing")
            return
        receipts.missing -= 1
        if not receipts.missing:
            receipts.outcome.set_result(None)
