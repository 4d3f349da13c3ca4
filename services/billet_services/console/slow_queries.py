"""Runs the queries that may take seconds, apart from the others and much less often.

No event makes one run again, and a viewer gets the last answer while the next is worked out.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import billet
from billet_services.web.bus import Bus

Answer = TypeVar("Answer")

_REST_PER_DURATION = 10
"""A query waits this many times its own duration before it runs again."""
_LONGEST_REST_S = 600.0
_RETRY_S = 2.0
_UNWATCHED_S = 30.0
"""An answer is dropped if it has been due for this long and no page has asked for it."""
_TIMEOUT_S = 180.0
_MAX_CONCURRENT_QUERIES = 4
_MAX_ENTRIES = 32


@dataclass
class _Entry:
    first_asked_at: float
    next_run_at: float = 0
    task: asyncio.Task[None] | None = None
    answer: Any = None
    error: Exception | None = None

    @property
    def is_running(self) -> bool:
        return self.task is not None and not self.task.done()


class SlowQueries:
    """`rest_s` is the least time between runs. Pages wait up to `patience_s` for a first answer."""

    def __init__(self, bus: Bus, *, rest_s: float, patience_s: float) -> None:
        self._bus, self._rest_s, self._patience_s = bus, rest_s, patience_s
        self._entries: dict[Hashable, _Entry] = {}
        self._slots = asyncio.Semaphore(_MAX_CONCURRENT_QUERIES)

    async def ask(
        self,
        pool: str,
        question: Callable[..., Awaitable[Answer]],
        *args: Hashable,
        **kwargs: Hashable,
    ) -> Answer | None:
        """The latest result of `question(client, ...)`, or None while there is none yet.

        Raises what its latest run raised. Viewers share it, so callers must not change it.
        """
        key, now = (pool, question, args, *kwargs.items()), time.monotonic()
        self._drop_unwatched(now)
        entry = self._entries[key] = self._entries.pop(key, _Entry(now))
        if not entry.is_running and now >= entry.next_run_at:
            entry.task = asyncio.create_task(
                self._renew(entry, pool, lambda client: question(client, *args, **kwargs))
            )
        if entry.task and entry.is_running:
            await asyncio.wait([entry.task], timeout=entry.first_asked_at + self._patience_s - now)
        if entry.error:
            raise entry.error.with_traceback(None)
        answer: Answer | None = entry.answer
        return answer

    async def run(self, pool: str, query: Callable[[billet.Client], Awaitable[Answer]]) -> Answer:
        """Wait for a free slot and for the answer, which is not kept."""
        async with self._slots:
            return await query(billet.Client(self._bus.connected(), pool, timeout_s=_TIMEOUT_S))

    async def _renew(
        self, entry: _Entry, pool: str, query: Callable[[billet.Client], Awaitable[object]]
    ) -> None:
        began = time.monotonic()
        try:
            entry.answer, entry.error = await self.run(pool, query), None
            rest_s = max(self._rest_s, _REST_PER_DURATION * (time.monotonic() - began))
        except Exception as error:  # The pages that ask report it.
            entry.error, rest_s = error, max(_RETRY_S, time.monotonic() - began)
        entry.next_run_at = time.monotonic() + min(rest_s, _LONGEST_REST_S)

    def _drop_unwatched(self, now: float) -> None:
        for key, entry in list(self._entries.items()):
            is_unwatched = not entry.is_running and now > entry.next_run_at + _UNWATCHED_S
            if is_unwatched or len(self._entries) > _MAX_ENTRIES:
                del self._entries[key]
                if entry.task:
                    entry.task.cancel()
