"""`/livez` and `/readyz`. They run on the service's own event loop, so a stuck loop fails both."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus

from billet.errors import BilletError, quoted

Readiness = Callable[[], Awaitable[bool]]

_REQUEST_BYTES = 16 * 1024
_REQUEST_S = 5.0
_READY_S = 3.0

_log = logging.getLogger(__name__)


async def serve(address: str, *, ready: Readiness) -> None:
    """Answer on `host:port` until cancelled. Raises `BilletError` if it cannot listen there.

    `/readyz` fails when `ready` returns false, raises, or takes over three seconds.
    """
    host, port = _split(address)
    try:
        server = await asyncio.start_server(
            partial(_respond, ready=ready), host, port, limit=_REQUEST_BYTES
        )
    except (OSError, UnicodeError) as error:
        raise cannot_listen(quoted(address), error, "BILLET_HEALTH_ADDRESS") from None
    try:
        await asyncio.Event().wait()
    finally:
        server.close()  # It does not wait, so a silent caller cannot hold up a shutdown.


def cannot_listen(where: str, error: OSError | UnicodeError, setting: str) -> BilletError:
    number = getattr(error, "errno", None) or 0
    cause = os.strerror(number) if number > 0 else "no such host"
    return BilletError(f"cannot listen on {where}: {cause}; change {setting}")


def _split(address: str) -> tuple[str | None, int]:
    host, colon, port = address.strip().rpartition(":")
    is_number = port.isascii() and port.isdigit() and len(port) <= 6
    if not (colon and is_number and 0 < int(port) < 65536):
        raise BilletError(
            f"BILLET_HEALTH_ADDRESS is {quoted(address)}; write it like 127.0.0.1:8081"
        )
    return host.strip("[]") or None, int(port)


async def _respond(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, ready: Readiness
) -> None:
    hung_up = (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError)
    with contextlib.closing(writer), contextlib.suppress(*hung_up):
        async with asyncio.timeout(_REQUEST_S):
            request = await reader.readuntil(b"\r\n\r\n")
        method, _, rest = request.partition(b" ")
        status = await _status(method, rest.partition(b" ")[0].partition(b"?")[0], ready)
        body = f"{status.phrase}\n"
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/plain\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        if not writer.is_closing():
            writer.write((head if method == b"HEAD" else head + body).encode())


async def _status(method: bytes, path: bytes, ready: Readiness) -> HTTPStatus:
    if path not in (b"/livez", b"/readyz"):
        return HTTPStatus.NOT_FOUND
    if method not in (b"GET", b"HEAD"):
        return HTTPStatus.METHOD_NOT_ALLOWED
    try:
        async with asyncio.timeout(_READY_S):
            if path == b"/livez" or await ready():
                return HTTPStatus.OK
    except Exception as error:
        _log.debug("not ready: %r", error)
    return HTTPStatus.SERVICE_UNAVAILABLE
