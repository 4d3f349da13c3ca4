"""Runs a controller's work: for each key one call at a time, and again if it was woken since."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Generic, TypeVar

from billet._transport.retry import retry
from billet.errors import BilletError, quoted

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")

FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 10.0

_log = logging.getLogger(__name__)


class WorkQueue(Generic[Key]):
    """`what` names the work in the log, as in `the probe of`."""

    def __init__(
        self, tasks: asyncio.TaskGroup, reconcile: Callable[[Key], Awaitable[None]], what: str
    ) -> None:
        self._tasks, self._reconcile, self._what = tasks, reconcile, what
        self._dirty: set[Key] = set()
        self._busy: set[Key] = set()

    def wake(self, key: Key) -> None:
        self._dirty.add(key)
        if key not in self._busy:
            self._busy.add(key)
            self._tasks.create_task(self._reconcile_while_dirty(key))

    async def _reconcile_while_dirty(self, key: Key) -> None:
        failure = f"{self._what} {quoted(str(key), 400)} failed"
        while key in self._dirty:
            self._dirty.remove(key)
            await until_done(failure, partial(self._reconcile, key))
        self._busy.remove(key)


async def until_done(what: str, step: Callable[[], Awaitable[Result]]) -> Result:
    """Log each failure, and try again after a growing pause."""
    return await retry(
        step,
        BilletError,
        lambda f: _log.error("%s: %s; trying again in %g s", what, f.error, f.pause_s),
        pause_s=FIRST_PAUSE_S,
        longest_pause_s=_LONGEST_PAUSE_S,
        reset_after_s=_LONGEST_PAUSE_S,
    )
