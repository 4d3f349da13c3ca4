"""`GET /events`: a pool's events as server-sent events, with `seq` as the ID."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from billet import AnyEvent, BilletError, Unavailable
from billet.errors import invalid
from billet_services.api import access, limits
from billet_services.api.calls import Call
from billet_services.api.inputs import single_parameters

_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"x-accel-buffering", b"no"),  # Or nginx would hold the events back.
]
_SEQ = re.compile("[0-9]{1,16}")


async def stream_events(call: Call, send: Any) -> None:
    """Raises only before the response begins. Afterwards it ends, and the reader resumes."""
    access.check_reading(call.grant)
    given = single_parameters(call.request, "type", "after", "follow")
    after = call.request.headers.get("last-event-id") or given.get("after")
    if after is not None and not _SEQ.fullmatch(after):
        raise invalid("Last-Event-ID and `after` take an event's `seq`, or 0 for all that are kept")
    if given.get("follow", "true") not in ("true", "false"):
        raise invalid("follow: give true or false")
    client, follow = call.api.client_of(call.pool), given.get("follow") != "false"
    reconnects = client.connection.reconnects
    following = client.events(
        given.get("type", ">"),
        after=None if after is None else int(after),
        follow=follow,
        backlog=limits.STREAM_BACKLOG,
    )
    with call.api.streams.one():
        async with following as events:
            # A reader that is cut off before its first event needs an ID to resume from.
            start = await client.latest_seq() if follow and after is None else None
            await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
            with contextlib.suppress(TimeoutError):
                await _Stream(call, send, start, reconnects).run(events, follow=follow)


class _Stream:
    def __init__(self, call: Call, send: Any, start: int | None, reconnects: int) -> None:
        self._call, self._send, self._reconnects = call, send, reconnects
        self._unsent_id = start
        """The latest `seq`, if no event has carried it to the reader. The next comment does."""

    async def run(self, events: AsyncIterator[AnyEvent], *, follow: bool) -> None:
        """Raises `TimeoutError` if the reader takes nothing for too long."""
        try:
            if self._unsent_id is not None:
                await self._comment("following")
            async with self._call.until_interrupted(self._keep_alive):
                async for event in events:
                    self._check_connection()
                    is_visible = access.may_see(self._call.grant, event)
                    self._unsent_id = None if is_visible else event.seq
                    if is_visible:
                        self._call.check_token_again()
                        await self._write(_framed(event))
            self._check_connection()
        except BilletError as error:
            await self._comment(" ".join(str(error).split()))
            if not follow:
                return  # The connection is then broken off, so that it cannot pass for complete.
        await self._write(b"", is_last=True)

    async def _keep_alive(self) -> None:
        """Proxies close a connection that stays silent."""
        while True:
            await asyncio.sleep(limits.KEEP_ALIVE_S)
            self._call.check_token_again()
            self._check_connection()
            await self._comment("keep-alive")

    def _check_connection(self) -> None:
        """NATS may come back without its events. Only a reader that resumes learns so, by a 410."""
        if self._call.api.bus.connected().reconnects != self._reconnects:
            raise Unavailable("the connection to NATS was lost; resume from the last ID")

    async def _comment(self, text: str) -> None:
        seq, self._unsent_id = self._unsent_id, None
        await self._write((f": {text}\n" + ("\n" if seq is None else f"id: {seq}\n\n")).encode())

    async def _write(self, chunk: bytes, *, is_last: bool = False) -> None:
        # The server blocks while its buffer is full, so nothing piles up for a slow reader.
        async with asyncio.timeout(limits.STALLED_READER_S):
            await self._send(
                {"type": "http.response.body", "body": chunk, "more_body": not is_last}
            )


def _framed(event: AnyEvent) -> bytes:
    data = msgspec.json.encode(event)
    return b"id: %d\nevent: %b\ndata: %b\n\n" % (event.seq, event.type.encode(), data)
