"""A loopback relay between one replica and its servers, which times faults by what passes."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from billet_services.embedded.ports import LOOPBACK


@dataclass(frozen=True)
class Moment:
    """`mark` is about to be passed on, over a connection that has already carried `after`."""

    mark: bytes
    is_reply: bool = False
    after: bytes = b""


_AN_EVENT = b'"seq":'
MOMENTS = {
    "before-commit": Moment(b"COMMIT\0", after=_AN_EVENT),
    "in-commit": Moment(b"COMMIT\0", is_reply=True, after=_AN_EVENT),
    "before-publish": Moment(b"HPUB billet.v1.event."),
    "in-publish": Moment(b'"stream":"BILLET_EVENTS"', is_reply=True),
    "before-acknowledgement": Moment(b"PUB $JS.ACK."),
    "in-delivery": Moment(b" $JS.ACK.", is_reply=True),
}
DELETING_CONSUMER = Moment(b"PUB $JS.API.CONSUMER.DELETE.")


@dataclass
class Trap:
    """Holds back the bytes of its moment, until they are let through or their connection is cut."""

    moment: Moment
    sprung: asyncio.Future = field(default_factory=asyncio.Future)
    """Its result is the `Proxy` that caught them."""
    lets_through: asyncio.Future = field(default_factory=asyncio.Future)


@dataclass(eq=False)
class _Connection:
    server: object
    primed: set[Moment] = field(default_factory=set)
    has_lost_bytes: bool = False
    """It then passes nothing more, as if a firewall had forgotten it, until one side gives up."""


class Proxy:
    def __init__(self):
        self.trap: Trap | None = None
        self.dropped_bytes = 0
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._splits: list[tuple[tuple, asyncio.Event]] = []
        """The servers that are out of reach, and the event of their return."""
        self._listeners = []
        self._transports = set()

    async def listen(self, server, open_upstream) -> int:
        """Relay a new port to `server`, which `open_upstream()` connects to."""

        async def serve(reader, writer):
            with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
                await self._wait_until_in_reach(server)
                await self._relay(_Connection(server), reader, writer, *await open_upstream())

        self._listeners.append(await asyncio.start_server(serve, LOOPBACK, 0))
        return self._listeners[-1].sockets[0].getsockname()[1]

    @contextlib.contextmanager
    def silenced(self):
        """Nothing passes and no connection ends. Afterwards, all that was sent arrives late."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    @contextlib.contextmanager
    def split_from(self, *servers):
        """What is sent either way is dropped. Neither side hears of it, or of the other's end."""
        self._splits.append(split := (servers, healed := asyncio.Event()))
        try:
            yield
        finally:
            self._splits.remove(split)
            healed.set()

    def cut(self):
        for transport in list(self._transports):
            transport.abort()

    def close(self):
        for listener in self._listeners:
            listener.close()
        self.cut()

    def _split_from(self, server) -> asyncio.Event | None:
        return next((healed for servers, healed in self._splits if server in servers), None)

    async def _wait_until_in_reach(self, server):
        while healed := self._split_from(server):
            await healed.wait()

    async def _relay(self, connection, from_client, to_client, from_server, to_server):
        transports = {to_client.transport, to_server.transport}
        self._transports |= transports
        pumps = [
            asyncio.create_task(self._pump(connection, from_client, to_server, is_reply=False)),
            asyncio.create_task(self._pump(connection, from_server, to_client, is_reply=True)),
        ]
        try:
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._transports -= transports
            to_server.close()
            for pump in pumps:
                pump.cancel()

    async def _pump(self, connection, reader, writer, *, is_reply):
        with contextlib.suppress(OSError, RuntimeError):  # uvloop's word for a closed transport
            while data := await reader.read(2**18):
                if connection.has_lost_bytes or self._split_from(connection.server):
                    connection.has_lost_bytes = True
                    self.dropped_bytes += len(data)
                    continue
                if not await self._passes_trap(connection, data, is_reply):
                    return
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()
        await self._wait_until_in_reach(connection.server)

    async def _passes_trap(self, connection, data, is_reply):
        if not (trap := self.trap) or trap.sprung.done():
            return True
        moment = trap.moment
        if not is_reply and moment.after in data:
            connection.primed.add(moment)
        is_primed = moment in connection.primed or not moment.after
        if not (is_primed and is_reply == moment.is_reply and moment.mark in data):
            return True
        connection.primed.clear()
        trap.sprung.set_result(self)
        return await asyncio.shield(trap.lets_through)
