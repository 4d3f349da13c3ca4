"""Billet's changes to nats-py. No other module uses that library's private attributes."""

import asyncio
import contextlib
import logging
import re
import ssl
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import nats.errors
from nats.aio.client import Client as NatsClient
from nats.aio.subscription import Subscription
from nats.protocol.parser import Parser

from billet._transport.tls import client_context
from billet.errors import Forbidden, Unavailable

INBOX_PREFIX = "_INBOX"
TICK_S = 0.25
"""How often a waiting call checks whether the connection has changed."""

CLOSE_TIMEOUT_S = 5
"""How long a closing connection waits for the server to take what is still to be sent."""

_DENIALS_KEPT = 256
_DENIAL = re.compile(r'permissions violation for (?:publish|subscription) to "([^"]+)"')

Listener = Callable[[str, str, bytes, bytes], None]
"""Takes a message's subject, reply subject, header block and body. It must not raise."""

_log = logging.getLogger("billet.connection")


class Connection(NatsClient):
    """A NATS connection that never gives up, and remembers what it was denied."""

    def __init__(self) -> None:
        super().__init__()
        self._denied_at: dict[str, float] = {}

    @property
    def reconnects(self) -> int:
        """The number of reconnections. Messages may have been lost at each one."""
        return int(self.stats["reconnects"])

    @property
    def wants_certificate(self) -> bool:
        return bool(self._server_info.get("tls_verify"))

    @property
    def ssl_context(self) -> ssl.SSLContext:
        # To give nats-py a context is to demand TLS, so the default one is replaced here.
        return self.options.get("tls") or client_context()

    def raise_if_closed(self) -> None:
        if self.is_closed:
            raise Unavailable("the connection to NATS is closed; open a new one")

    def check(self, *subjects: str, since: float) -> None:
        """Raise if waiting is pointless: it is closed, or one of the subjects has been denied.

        `since` is a reading of `time.monotonic()`. NATS denies a subject out of band, so without
        this a missing permission would look like a slow server.
        """
        self.raise_if_closed()
        for subject in subjects:
            if self._denied_at.get(subject.lower(), -1) >= since:
                hint = "check the pool, and the role that they were given"
                if subject.startswith(INBOX_PREFIX):
                    hint = "set BILLET_NATS_INBOX_PREFIX to the inbox that they were given"
                raise Forbidden(f"NATS does not let these credentials use {subject}; {hint}")

    async def settle(self) -> None:
        """Wait until the server has accepted or denied every subscription so far, or is gone."""
        with contextlib.suppress(nats.errors.Error):
            await asyncio.sleep(0)  # Otherwise the ping would overtake what nats-py has buffered.
            await self.flush()

    async def _process_connect_init(self) -> None:
        await super()._process_connect_init()
        # nats-py upgrades to TLS without telling its stream, so asyncio would warn at each close.
        writer = getattr(self._transport, "_io_writer", None)
        if writer and writer.get_extra_info("sslcontext"):
            writer.transport.get_protocol()._over_ssl = True

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        # nats-py waits until all is sent, which is for ever if the server is frozen.
        timer = asyncio.get_running_loop().call_later(CLOSE_TIMEOUT_S, self._drop_socket)
        try:
            await super()._close(status, do_cbs)
        finally:
            timer.cancel()

    def _drop_socket(self) -> None:
        if writer := getattr(self._transport, "_io_writer", None):
            writer.transport.abort()

    async def _process_err(self, err_msg: str) -> None:
        if denial := _DENIAL.search(err_msg):
            self._denied_at.pop(denial[1], None)
            self._denied_at[denial[1]] = time.monotonic()
            if len(self._denied_at) > _DENIALS_KEPT:
                del self._denied_at[next(iter(self._denied_at))]
        if "permissions violation" in err_msg:
            await super()._process_err(err_msg)
        else:
            # nats-py would close for good, even for a slow consumer or a reloaded password.
            _log.warning("NATS ended the connection: %s", err_msg)
            await self._process_op_err(nats.errors.Error(err_msg))


@contextlib.asynccontextmanager
async def subscribed(
    connection: Connection, subject: str, **options: Any
) -> AsyncIterator[Subscription]:
    """Subscribe until the block ends. It is no error if the connection is gone by then."""
    subscription = await connection.subscribe(subject, **options)
    try:
        yield subscription
    finally:
        with contextlib.suppress(nats.errors.Error):
            await subscription.unsubscribe()


def frame(subject: str, body: bytes = b"", reply: str = "", header_lines: str = "") -> bytes:
    """Encode one message to publish. Nothing is checked, so only the body may come from a user."""
    route = f"{subject} {reply}" if reply else subject
    if not header_lines:
        return b"PUB %b %d\r\n%b\r\n" % (route.encode(), len(body), body)
    block = f"NATS/1.0\r\n{header_lines}\r\n".encode()
    sizes = len(block), len(block) + len(body)
    return b"HPUB %b %d %d\r\n%b%b\r\n" % (route.encode(), *sizes, block, body)


def read_headers(block: bytes) -> dict[str, str]:
    """Names are put in lower case, because some clients change the case of every name."""
    lines = (line.partition(":") for line in block.decode(errors="replace").split("\r\n")[1:])
    return {name.strip().lower(): value.strip() for name, colon, value in lines if colon}


class RawConnection(Parser):
    """Replaces a service's parser, to read and write frames in bulk. Subscriptions work as before.

    nats-py's parser stops for good at a subject that is not UTF-8, or at a truncated header block.
    A stream redelivers that message after each reconnection, so one sender could stop a service.
    It also spends a sixth of placement's time on queues and checks for each message.
    """

    def __init__(self, bus: Connection) -> None:
        super().__init__(bus)
        self._bus = bus
        self._listeners: dict[int, Listener] = {}
        self._unread = bytes(bus._ps.buf)

    @classmethod
    def of(cls, bus: Connection) -> "RawConnection":
        if not isinstance(bus._ps, RawConnection):
            bus._ps = cls(bus)
        return bus._ps

    @contextlib.asynccontextmanager
    async def listening(self, subject: str, listener: Listener) -> AsyncIterator[None]:
        async with subscribed(self._bus, subject) as subscription:
            self._listeners[subscription._id] = listener
            try:
                yield
            finally:
                del self._listeners[subscription._id]

    def send(self, *frames: bytes) -> None:
        """Publish in order. Raises `Unavailable` rather than keep them for a reconnection."""
        if not self._bus.is_connected:
            raise Unavailable("the connection to NATS is lost")
        # nats-py's own method waits when its buffer is full, and swallows a timeout meanwhile.
        bus, data = self._bus, b"".join(frames)
        bus._pending.append(data)
        bus._pending_data_size += len(data)
        if bus._flush_queue is not None and bus._flush_queue.empty():
            bus._flush_queue.put_nowait(asyncio.get_running_loop().create_future())

    def reset(self) -> None:
        super().reset()
        self._unread = b""

    async def parse(self, data: bytes = b"") -> None:
        data, start = self._unread + data, 0
        while (line_end := data.find(b"\r\n", start)) >= 0:
            # MSG subject sid [reply] size, or HMSG subject sid [reply] header-size size
            fields, content = data[start:line_end].split(b" "), line_end + 2
            has_headers = fields[0] == b"HMSG"
            if not has_headers and fields[0] != b"MSG":
                self._unread = data[content:]
                await super().parse(data[start:content])  # It may reset this parser.
                data, start = self._unread, 0
                continue
            end = content + int(fields[-1])
            if end + 2 > len(data):
                break
            body = content + int(fields[-2]) if has_headers else content
            subject, sid, start = fields[1].decode(errors="replace"), int(fields[2]), end + 2
            reply = fields[3].decode(errors="replace") if len(fields) > 4 + has_headers else ""
            if listener := self._listeners.get(sid):
                listener(subject, reply, data[content:body], data[body:end])
            else:
                await self._forward(sid, subject, reply, data[content:body], data[body:end])
        self._unread = data[start:]

    async def _forward(self, sid: int, subject: str, reply: str, block: bytes, body: bytes) -> None:
        try:
            await self._bus._process_msg(sid, subject.encode(), reply.encode(), body, block)
        except (IndexError, UnicodeError):
            _log.warning("dropped a message with broken headers", extra={"subject": subject})
