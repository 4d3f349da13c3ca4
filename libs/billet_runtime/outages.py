"""Waiting out an outage of Postgres or NATS, for as long as it lasts."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

import nats.errors

from billet.errors import Forbidden, Unavailable
from billet_ledger.database import Misconfigured

Result = TypeVar("Result")

OUTAGES = (Unavailable, Forbidden, Misconfigured, nats.errors.Error, OSError)
"""What no message is to blame for. It ends by itself, or when an operator mends it."""

_FIRST_PAUSE_S = 0.02
_LONGEST_PAUSE_S = 1.0
_LOG_EVERY_S = 10.0

_log = logging.getLogger(__name__)
_quiet_until: dict[str, float] = {}


def log_throttled(task: str, error: BaseException) -> None:
    """Log that a task is held up: now and then, however many pools it is held up for."""
    now = time.monotonic()
    if now >= _quiet_until.get(task, 0):
        _quiet_until[task] = now + _LOG_EVERY_S
        _log.warning("cannot %s, and will keep trying: %s", task, str(error) or repr(error))


async def retry_outages(task: str, attempt: Callable[[], Awaitable[Result]]) -> Result:
    """Try until no outage is in the way."""
    pause_s = _FIRST_PAUSE_S
    while True:
        try:
            return await attempt()
        except OUTAGES as error:
            log_throttled(task, error)
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


async def every(period_s: float, task: str, step: Callable[[], Awaitable[object]]) -> NoReturn:
    """Run a step for ever, with a pause after each run."""
    while True:
        await retry_outages(task, step)
        await asyncio.sleep(period_s)
