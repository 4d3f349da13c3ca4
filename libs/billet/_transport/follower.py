"""Follows a pool's events: live by a plain subscription, and from the stream after a gap."""

import asyncio
import contextlib
import logging
import time
from collections import OrderedDict
from collections.abc import AsyncGenerator, AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec
from nats.aio.msg import Msg

from billet import subjects
from billet._transport.event_consumers import stored_events
from billet._transport.nats_client import TICK_S, Connection, subscribed
from billet.errors import Forbidden, Rejected, invalid
from billet.events import AnyEvent, decode_event

BACKLOG = 50_000
EPOCH = datetime.fromtimestamp(1, UTC)

_CLOCK_SKEW = timedelta(seconds=5)

_log = logging.getLogger("billet.following")


def event_in(message: Msg) -> AnyEvent | None:
    """The event that a message holds, unless this version cannot read it."""
    try:
        return decode_event(message.data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        _log.warning("skipped a message on %s that is no event: %s", message.subject, error)
        return None


class Follower:
    def __init__(
        self,
        connection: Connection,
        pool: str,
        event_type: str,
        timeout_s: float | None,
        backlog: int = BACKLOG,
    ) -> None:
        self._connection = connection
        self._pool = pool
        self._event_type = event_type
        self._subject = subjects.event(pool, event_type)
        self._timeout_s = timeout_s
        self._live: asyncio.Queue[Msg] = asyncio.Queue(backlog)
        self._overflowed = False
        self._reconnects = connection.reconnects
        self._began = time.monotonic()
        self._began_at = datetime.now(UTC)
        self._seen: OrderedDict[int, None] = OrderedDict()
        self._had_up_to = 0
        """Every event up to this `seq` counts as seen. `_seen` has the later ones that were."""

    async def resume_after(self, seq: int) -> datetime:
        """Skip the events up to this one. Returns a time from which all later ones are stored."""
        self._had_up_to = seq
        if seq > time.time() * 1e6 and seq > await self.latest_seq():
            raise invalid(f"no event has the seq {seq}; give that of the last one that you had")
        if since := await self._time_before(seq, self._timeout_s):
            return since
        raise Rejected(
            "expired",
            f"the events after {seq} are not all stored any more; "
            "follow from now, and then read the workloads' states again",
        )

    async def latest_seq(self) -> int:
        latest = await self._first_stored("last", self._timeout_s)
        return latest.seq if latest else 0

    async def _time_before(self, seq: int, timeout_s: float | None) -> datetime | None:
        """A time from which the stream has every event after this one, if it still has them all.

        A `seq` is about the time of its event in microseconds, so the search begins there. It goes
        further back if the clocks of Postgres and NATS differ.
        """
        about = min(datetime.fromtimestamp(seq / 1e6, UTC), datetime.now(UTC))
        for since in (about - _CLOCK_SKEW, about - timedelta(hours=1), EPOCH):
            since = max(since, EPOCH)
            if (first := await self._first_stored(since, timeout_s)) and first.seq <= seq + 1:
                return since
        return None

    async def _first_stored(
        self, since: datetime | Literal["last"], timeout_s: float | None
    ) -> AnyEvent | None:
        stored = stored_events(
            self._connection, self._pool, ">", since, timeout_s=timeout_s, page_size=1
        )
        async with contextlib.aclosing(stored):
            message = await anext(stored, None)
        return event_in(message) if message else None

    @contextlib.asynccontextmanager
    async def subscribed(self) -> AsyncIterator[None]:
        self._connection.raise_if_closed()
        async with subscribed(self._connection, self._subject, cb=self._on_message):
            await self._connection.settle()
            self._connection.check(self._subject, since=self._began)
            yield

    async def events(self, since: datetime | None, follow: bool) -> AsyncGenerator[AnyEvent, None]:
        if since is not None:
            async for event in self._stored(since, self._timeout_s):
                yield event
        while follow:
            has_gap = self._overflowed or self._reconnects != self._connection.reconnects
            if has_gap and self._live.empty():
                async for event in self._missed():
                    yield event
            elif (message := await self._next_live()) and (live := self._new_event(message)):
                yield live

    async def _next_live(self) -> Msg | None:
        if not self._live.empty():
            return self._live.get_nowait()
        self._connection.check(self._subject, since=self._began)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(4 * TICK_S):
                return await self._live.get()
        return None

    async def _missed(self) -> AsyncIterator[AnyEvent]:
        self._overflowed, self._reconnects = False, self._connection.reconnects
        try:
            async for event in self._stored(await self._start_of_gap(), None):
                yield event
        except Forbidden as error:
            _log.warning("events may have been missed, and cannot be read back: %s", error)

    async def _start_of_gap(self) -> datetime:
        """An event's own `time` will not do: it is by Postgres's clock, which may be ahead."""
        if not (last := max(self._seen, default=self._had_up_to)):
            return self._began_at - _CLOCK_SKEW
        # The search may go back to before the following began.
        self._had_up_to = max(self._had_up_to, min(self._seen, default=0))
        return await self._time_before(last, None) or EPOCH

    async def _stored(self, since: datetime, timeout_s: float | None) -> AsyncIterator[AnyEvent]:
        async for message in stored_events(
            self._connection, self._pool, self._event_type, since, timeout_s=timeout_s
        ):
            if event := self._new_event(message):
                yield event

    def _new_event(self, message: Msg) -> AnyEvent | None:
        event = event_in(message)
        if event is None or event.seq <= self._had_up_to or event.seq in self._seen:
            return None
        self._seen[event.seq] = None
        if len(self._seen) > 2 * self._live.maxsize:
            self._had_up_to = max(self._had_up_to, self._seen.popitem(last=False)[0])
        return event

    async def _on_message(self, message: Msg) -> None:
        # After a gap nothing is queued until the gap is noticed, so that order is kept.
        if self._live.full() or self._reconnects != self._connection.reconnects:
            self._overflowed = True
        if not self._overflowed:
            self._live.put_nowait(message)
