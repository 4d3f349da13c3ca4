"""The retry loop of the client, the services and the agents."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")


class FailedAttempt(NamedTuple):
    error: Exception
    elapsed_s: float
    """The time since the first attempt began."""
    pause_s: float


async def retry(
    attempt: Callable[[], Awaitable[Result]],
    errors: type[Exception] | tuple[type[Exception], ...],
    on_failure: Callable[[FailedAttempt], object] = lambda _: None,
    *,
    pause_s: float,
    longest_pause_s: float = 0,
    reset_after_s: float = math.inf,
    jitter: bool = False,
) -> Result:
    """Call `attempt` until it raises none of `errors`. `on_failure` gives up by raising.

    The pause doubles up to `longest_pause_s`, and starts over after an attempt that lasted longer
    than `reset_after_s`. With `jitter`, a random part of each pause is used.
    """
    first_began, next_s = time.monotonic(), pause_s
    while True:
        began = time.monotonic()
        try:
            return await attempt()
        except errors as error:
            if time.monotonic() - began > reset_after_s:
                next_s = pause_s
            on_failure(FailedAttempt(error, time.monotonic() - first_began, next_s))
        await asyncio.sleep(random.uniform(0, next_s) if jitter else next_s)
        next_s = max(pause_s, min(2 * next_s, longest_pause_s))
