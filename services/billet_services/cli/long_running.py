"""Runs a command that goes on until it is told to stop."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine
from typing import Any

from billet_runtime import health

_CANCEL_AGAIN_S = 2.0
"""nats-py can swallow a cancellation, so a task is cancelled again after this long."""


async def until_a_signal(
    work: Coroutine[Any, Any, None], is_ready: Callable[[], bool] | None = None
) -> None:
    """Cancel `work` on SIGTERM or SIGINT. With `is_ready`, serve BILLET_HEALTH_ADDRESS too."""

    async def ready() -> bool:
        return is_ready is not None and is_ready()

    stopped = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(work)]
        if is_ready and (address := os.environ.get("BILLET_HEALTH_ADDRESS")):
            running.append(tasks.create_task(health.serve(address, ready=ready)))
        await stopped.wait()
        # `cancel` returns False once a task is done.
        while running := [task for task in running if task.cancel()]:
            await asyncio.wait(running, timeout=_CANCEL_AGAIN_S)
