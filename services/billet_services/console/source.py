"""Where pages get their answers. All viewers share them, so none adds to the load on Billet."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import nats.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

import billet
from billet import connection, subjects
from billet._transport.retry import FailedAttempt, retry

Answer = TypeVar("Answer")

REST_S = 0.5
"""The least time between an answer and the next asking of the same question."""
REST_PER_COST = 4
"""A slow question rests longer, up to `KEEP_S`, to leave the query service to others."""
KEEP_S = 10.0
"""How long an answer stands in a quiet pool. A target goes stale with no event."""

_TIMEOUT_S = 20.0
_RETRY_S = 1.0
_AT_ONCE = 4
_ANSWERS_KEPT = 128
_POOLS_WATCHED = 32

_log = logging.getLogger(__name__)


class _Watch:
    """Hears of a pool's next event and no more, so a burst costs the console one message."""

    def __init__(self) -> None:
        self.has_changed = False
        self.subscription: Subscription | None = None

    async def on_event(self, _: Msg) -> None:
        self.has_changed = True


@dataclass
class _Asking:
    task: asyncio.Task[Any] = field(init=False)
    watch: _Watch | None = None
    rests_until: float = 0
    expires_at: float = 0

    def stands(self, now: float) -> bool:
        if not self.task.done() or self.rests_until - now > REST_S:
            return True
        is_quiet = self.watch is not None and not self.watch.has_changed
        return is_quiet and now < self.expires_at


class Source:
    def __init__(self, nats_url: str | None) -> None:
        self._nats_url = nats_url
        self._connection: connection.Connection | None = None
        self._trouble = ""
        self._watches: dict[str, _Watch] = {}
        self._askings: dict[Hashable, _Asking] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, nats_url: str | None) -> AsyncIterator[Self]:
        """A wrong setting raises at once. A missing server is waited for in the background."""
        source = cls(nats_url)
        try:
            await source._connect()
        except billet.Unavailable as error:
            source._trouble = str(error)
            _log.warning("%s", error)
        connecting = asyncio.create_task(source._keep_trying())
        try:
            yield source
        finally:
            connecting.cancel()
            if source._connection:
                with contextlib.suppress(OSError, RuntimeError):
                    await source._connection.close()

    @property
    def is_connected(self) -> bool:
        return self._connection is not None and self._connection.is_connected

    async def ask(
        self, pool: str, question: Callable[..., Awaitable[Answer]], *arguments: Hashable
    ) -> Answer:
        """The answer to `question(client, *arguments)`. Others get the same one: leave it as it is.

        It is asked again only for a viewer, only if the pool has changed or `KEEP_S` has passed,
        and only after a rest. A short rest is waited out, so a small pool is never shown late.
        """
        if self._connection is None or not self.is_connected:
            raise billet.Unavailable(self._trouble)
        client = billet.Client(self._connection, pool, timeout_s=_TIMEOUT_S)
        key, now = (pool, question, arguments), time.monotonic()
        asking = self._askings.pop(key, None)
        if asking is None or not asking.stands(now):
            delay_s = asking.rests_until - now if asking else 0
            asking = _Asking()
            asking.task = asyncio.create_task(
                self._answer(asking, client, lambda: question(client, *arguments), delay_s)
            )
        self._forget_old(now)
        self._askings[key] = asking
        # Shielded: one viewer who leaves must not cancel the answer for the rest.
        answer: Answer = await asyncio.shield(asking.task)
        return answer

    async def _answer(
        self,
        asking: _Asking,
        client: billet.Client,
        ask: Callable[[], Awaitable[Answer]],
        delay_s: float,
    ) -> Answer:
        await asyncio.sleep(delay_s)
        async with self._turns:
            watch = await self._watch(client)  # First, so that no change falls between the two.
            began = time.monotonic()
            try:
                answer = await ask()
            except billet.BilletError:
                asking.rests_until = time.monotonic() + REST_S
                raise
        now = time.monotonic()
        asking.watch = watch
        asking.rests_until = now + min(KEEP_S, max(REST_S, REST_PER_COST * (now - began)))
        asking.expires_at = now + KEEP_S
        return answer

    async def _watch(self, client: billet.Client) -> _Watch:
        watch = self._watches.get(client.pool)
        if watch and not watch.has_changed:
            return watch
        self._watches.pop(client.pool, None)
        watch = self._watches[client.pool] = _Watch()
        try:
            if len(self._watches) > _POOLS_WATCHED:
                oldest = self._watches.pop(next(iter(self._watches)))
                was_armed, oldest.has_changed = not oldest.has_changed, True
                if was_armed and oldest.subscription:
                    await oldest.subscription.unsubscribe()
            subject = subjects.event(client.pool)
            watch.subscription = await client.connection.subscribe(subject, cb=watch.on_event)
            await watch.subscription.unsubscribe(limit=1)
        except nats.errors.Error:
            watch.has_changed = True
        return watch

    def _forget_old(self, now: float) -> None:
        for key, asking in list(self._askings.items()):
            is_over = asking.task.done() and now > max(asking.expires_at, asking.rests_until)
            if is_over or len(self._askings) >= _ANSWERS_KEPT:
                del self._askings[key]

    async def _connect(self) -> None:
        self._connection = await connection.connect(self._nats_url, name="billet-console")
        self._trouble = "the connection to NATS was lost; the console keeps trying"

    async def _keep_trying(self) -> None:
        def note(failure: FailedAttempt) -> None:
            self._trouble = str(failure.error)

        if self._connection is None:
            await retry(self._connect, billet.BilletError, note, pause_s=_RETRY_S)
