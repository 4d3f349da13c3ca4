"""Waiting out an outage of Postgres or NATS, for as long as it lasts."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

import nats.errors

from billet._transport.retry import retry
from billet.errors import Forbidden, Unavailable
from billet_ledger.database import Misconfigured
from billet_runtime.telemetry import logs

Result = TypeVar("Result")

OUTAGES = (Unavailable, Forbidden, Misconfigured, nats.errors.Error, OSError)
"""Errors that no message caused. They end by themselves, or when an operator fixes the cause."""

_LOG_EVERY_S = 10.0

_log = logging.getLogger(__name__)


def log_throttled(task: str, error: BaseException) -> None:
    """Log that a task is held up, at most every ten seconds, however many pools are affected."""
    if logs.is_due(task, every_s=_LOG_EVERY_S):
        _log.warning("cannot %s, and will keep trying: %s", task, str(error) or repr(error))


async def retry_outages(task: str, attempt: Callable[[], Awaitable[Result]]) -> Result:
    """Call `attempt` until no outage is in its way."""
    return await retry(
        attempt, OUTAGES, lambda f: log_throttled(task, f.error), pause_s=0.02, longest_pause_s=1
    )


async def every(period_s: float, task: str, step: Callable[[], Awaitable[object]]) -> NoReturn:
    """Run a step for ever, with a pause after each run."""
    while True:
        await retry_outages(task, step)
        await asyncio.sleep(period_s)
