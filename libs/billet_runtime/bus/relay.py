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
_COMMITS_IN_MEMORY = 3
_LONGEST_PAUSE_S = 0.05


@dataclass(slots=True)
class _Commit:
    """The events of one transaction."""

    events: Sequence[OutboxEvent]
    follows: int | None
    """The `seq` of the event before them, if that was still in the outbox."""


@dataclass(slots=True)
class _PoolQueue:
    commits: deque[_Commit] = field(default_factory=deque)
    advanced: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(slots=True)
class _Acks:
    missing: int
    outcome: asyncio.Future[str | None]
    """What went wrong, if anything."""


class Relay:
    def __init__(self, database: Database, bus: Connection, tasks: asyncio.TaskGroup) -> None:
        self._database = database
        self._bus = bus
        self._raw = RawConnection.of(bus)
        self._tasks = tasks
        self._queues: dict[str, _PoolQueue] = {}
        self._taking_over: set[str] = set()
        self._inbox = bus.new_inbox()
        self._windows = itertools.count()
        self._acks: dict[str, _Acks] = {}

    def listening(self) -> AbstractAsyncContextManager[None]:
        """The relay can publish only inside this block."""
        return self._raw.listening(f"{self._inbox}.*", self._on_ack)

    def send(self, pool: str, events: Sequence[OutboxEvent], follows: int | None) -> None:
        """Publish events that were just committed. It neither waits nor fails."""
        if pool not in self._queues:
            self._queues[pool] = _PoolQueue()
            self._tasks.create_task(self._relay(pool, self._queues[pool]))
        self._queues[pool].commits.append(_Commit(events, follows))

    async def wait_for_room(self, pool: str) -> None:
        """Hold back a writer that commits events faster than NATS takes them."""
        while (queue := self._queues.get(pool)) and len(queue.commits) >= _COMMITS_IN_MEMORY:
            queue.advanced.clear()
            await queue.advanced.wait()

    async def _relay(self, pool: str, queue: _PoolQueue) -> None:
        relayed = 0
        try:
            while queue.commits:
                commit = queue.commits[0]
                is_next = commit.follows is None or commit.follows == relayed
                if events := commit.events if is_next else await self._wait_for_turn(pool, commit):
                    await self._deliver(pool, events)
                relayed = commit.events[-1][0]
                queue.commits.popleft()
                queue.advanced.set()
        except outages.OUTAGES as error:
            outages.log_throttled("publish events", error)  # The outbox still has them.
        finally:
            del self._queues[pool]
            queue.advanced.set()

    async def _wait_for_turn(self, pool: str, commit: _Commit) -> Sequence[OutboxEvent]:
        """Wait until all earlier events are published, and return what is left to publish."""
        assert commit.follows
        last, pause_s = commit.events[-1][0], 0.001
        while True:
            oldest = await outbox.oldest_between(self._database, pool, commit.follows, last)
            if oldest != commit.follows:
                return [event for event in commit.events if oldest and event[0] >= oldest]
            if pause_s < _LONGEST_PAUSE_S or not await self._take_over_page(pool):
                await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    async def take_over_abandoned(self) -> None:
        """Start to publish the events that other writers have left in the outbox."""
        for pool, age_us in (await outbox.ages_us(self._database)).items():
            is_abandoned = age_us > outbox.CLAIM_US and pool not in self._taking_over
            if is_abandoned and self._bus.is_connected:
                self._taking_over.add(pool)
                self._tasks.create_task(self._take_over(pool))

    async def _take_over(self, pool: str) -> None:
        try:
            while await self._take_over_page(pool):
                pass
        except outages.OUTAGES as error:
            outages.log_throttled("publish events", error)
        finally:
            self._taking_over.remove(pool)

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
        acks = self._acks[reply] = _Acks(len(events), loop.create_future())
        try:
            self._raw.send(*frames)
            async with asyncio.timeout(_ACKNOWLEDGE_TIMEOUT_S):
                fault = await acks.outcome
        except TimeoutError:
            fault = "it did not acknowledge them in time"
        finally:
            del self._acks[reply]
        if fault:
            raise Unavailable(f"{subjects.EVENTS_STREAM} did not take the events: {fault}")

    def _on_ack(self, subject: str, _reply: str, _headers: bytes, data: bytes) -> None:
        acks = self._acks.get(subject)
        if acks is None or acks.outcome.done():
            return
        if b'"seq"' not in data or b'"error"' in data:
            acks.outcome.set_result(data.decode(errors="replace") or "it is missing")
            return
        acks.missing -= 1
        if not acks.missing:
            acks.outcome.set_result(None)
