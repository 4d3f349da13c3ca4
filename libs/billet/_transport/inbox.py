"""A subscription for replies, which raises an error as soon as none can come."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Self

from nats.aio.msg import Msg

from billet._transport.nats_client import TICK_S, Connection, subscribed
from billet.errors import Unavailable


def status_of(message: Msg) -> str | None:
    """The code of a message from NATS itself, such as 503 for "nobody listens"."""
    return None if message.data else (message.headers or {}).get("Status")


class Inbox:
    def __init__(self, connection: Connection, subject: str) -> None:
        self.subject = subject
        self._connection = connection
        self._messages: asyncio.Queue[Msg] = asyncio.Queue()
        self._used = {self.subject}
        self._last_ack = subject
        self._opened = time.monotonic()
        self._reconnects = connection.reconnects

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, connection: Connection, subject: str | None = None) -> AsyncIterator[Self]:
        inbox = cls(connection, subject or connection.new_inbox())
        inbox._check()
        async with subscribed(connection, inbox.subject, cb=inbox._messages.put):
            yield inbox

    async def request(
        self, subject: str, data: bytes, headers: dict[str, str] | None = None
    ) -> None:
        """Publish, asking for the replies to come here."""
        self._check()
        self._used.add(subject)
        await self._connection.publish(subject, data, self.subject, headers or None)

    async def acknowledge(self, message: Msg) -> None:
        """Acknowledge a consumer's message. If NATS denies that, a later `next` raises."""
        self._check()
        self._last_ack = message.reply
        await self._connection.publish(message.reply)

    async def next(self) -> Msg:
        """The next reply. Raises `Unavailable` once one may have been lost, or `Forbidden`."""
        while self._messages.empty():
            self._check()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(TICK_S):
                    return await self._messages.get()
        return self._messages.get_nowait()

    def _check(self) -> None:
        self._connection.check(*self._used, self._last_ack, since=self._opened)
        if not self._connection.is_connected or self._connection.reconnects != self._reconnects:
            raise Unavailable("the connection to NATS is lost; check that the server runs")
