"""One admitted request, and the state that all requests share."""

import asyncio
import contextlib
import logging
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from opentelemetry import context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from billet import Client, Unavailable, subjects
from billet.messages import ConfigMessage, Message
from billet_scheduling.messages.decoding import decode
from billet_scheduling.messages.documents import on_the_wire
from billet_services.api import access, limits
from billet_services.api.admission import ByToken, Slots, WithoutTokens
from billet_services.api.inputs import AnyRequest
from billet_services.api.problems import MayStillBeApplied
from billet_services.api.tokens import Grant
from billet_services.web.bus import Bus

Task = Callable[[], Coroutine[Any, Any, None]]

_log = logging.getLogger(__name__)


class Api:
    def __init__(
        self, bus: Bus, admission: ByToken | WithoutTokens, timeout_s: float | None
    ) -> None:
        self.bus, self.admission, self._timeout_s = bus, admission, timeout_s
        self.requests = Slots(limits.REQUESTS, "requests")
        self.waits = Slots(limits.WAITS, "requests with `wait`")
        self.streams = Slots(limits.STREAMS, "event streams")
        self.stopping = asyncio.Event()
        # Requests that overlap share a pool's client, and so its subscriptions.
        self._clients = weakref.WeakValueDictionary[str, Client]()

    def client_of(self, pool: str) -> Client:
        connection = self.bus.connected()
        if (client := self._clients.get(pool)) is None:
            client = self._clients[pool] = Client(connection, pool, timeout_s=self._timeout_s)
        return client

    @contextlib.contextmanager
    def admit(self, request: AnyRequest) -> Iterator["Call"]:
        """Raises `Rejected` unless the caller may use the pool. Its trace is continued within."""
        grant = self.admission.admit(request.headers)
        request.state["token_name"] = grant and grant.name
        pool = subjects.pool_name(request.path_params["pool"])
        access.check_pool(grant, pool)
        parent = {subjects.TRACE_HEADER: request.headers.get(subjects.TRACE_HEADER, "")}
        attached = context.attach(TraceContextTextMapPropagator().extract(parent))
        try:
            with self.requests.one():
                yield Call(self, request, grant, pool)
        except asyncio.CancelledError:
            if not self.stopping.is_set():
                raise
            # The server has given up waiting for this request, and would answer it with a bare 500.
            raise MayStillBeApplied("the API is stopping") from None
        finally:
            context.detach(attached)


@dataclass(frozen=True)
class Call:
    api: Api
    request: AnyRequest
    grant: Grant | None
    pool: str

    @property
    def ref(self) -> str | None:
        return self.request.headers.get("idempotency-key")

    def message_in(self, document: dict[str, Any]) -> tuple[Message, str]:
        """The message as it may be sent, and for a report its target. Raises `Rejected`."""
        message, target = decode(*on_the_wire(document, self.pool, datetime.now(UTC)))
        message = access.allowed_message(self.grant, message, target)
        if self.grant and isinstance(message, ConfigMessage):
            details = {"pool": self.pool, "token_name": self.grant.name}
            _log.info("sending %s", message.__struct_config__.tag, extra=details)
        return message, target

    @contextlib.contextmanager
    def sending(self) -> Iterator[Client]:
        client = self.api.client_of(self.pool)
        try:
            yield client
        except Unavailable as error:
            raise MayStillBeApplied(str(error)) from None

    def check_token_again(self) -> None:
        """A token may be revoked or changed while its request lasts."""
        if self.api.admission.admit(self.request.headers) != self.grant:
            raise Unavailable("the token's rights have changed; send the request again")

    @contextlib.asynccontextmanager
    async def until_interrupted(self, *meanwhile: Task) -> AsyncIterator[None]:
        """Raises `Unavailable` in the block once the caller has left, or the API stops.

        `meanwhile` runs beside the block. Read the body first, since this discards what arrives.
        """
        try:
            async with asyncio.TaskGroup() as group:
                beside = (self._raise_once_left, self._raise_once_stopping, *meanwhile)
                tasks = [group.create_task(one()) for one in beside]
                yield
                for task in tasks:
                    task.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _raise_once_left(self) -> None:
        while (await self.request.receive())["type"] != "http.disconnect":
            pass
        raise Unavailable("the caller has left")

    async def _raise_once_stopping(self) -> None:
        await self.api.stopping.wait()
        raise Unavailable("the API is stopping")
