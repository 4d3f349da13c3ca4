"""A connection to NATS for a web server, which must also answer while NATS is away."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Self

from billet import BilletError, Unavailable, connection
from billet._transport.retry import FailedAttempt, retry

_RETRY_S = 1.0

_log = logging.getLogger(__name__)


class Bus:
    def __init__(self, nats_url: str | None, service: str) -> None:
        self._nats_url, self._service = nats_url, service
        self._connection: connection.Connection | None = None
        self._why_not = ""

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, nats_url: str | None, service: str) -> AsyncIterator[Self]:
        """Raises at once for a wrong setting. If NATS is away, it connects in the background."""
        bus = cls(nats_url, service)
        try:
            await bus._connect()
        except Unavailable as error:
            bus._why_not = str(error)
            _log.warning("%s", error)
        connecting = asyncio.create_task(bus._retry_connect())
        try:
            yield bus
        finally:
            connecting.cancel()
            if bus._connection:
                with contextlib.suppress(OSError, RuntimeError):
                    await bus._connection.close()

    @property
    def is_connected(self) -> bool:
        return self._connection is not None and self._connection.is_connected

    def connected(self) -> connection.Connection:
        """Raises `Unavailable` while there is no connection."""
        if self._connection is None or not self.is_connected:
            raise Unavailable(self._why_not)
        return self._connection

    async def _connect(self) -> None:
        name = f"billet-{self._service.lower()}"
        self._connection = await connection.connect(self._nats_url, name=name)
        self._why_not = f"the connection to NATS was lost; the {self._service} keeps trying"

    async def _retry_connect(self) -> None:
        def note(failure: FailedAttempt) -> None:
            self._why_not = str(failure.error)

        if self._connection is None:
            await retry(self._connect, BilletError, note, pause_s=_RETRY_S)
