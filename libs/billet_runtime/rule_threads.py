"""Running a rule in a thread, so that the event loop serves other pools and heartbeats meanwhile.

Python's own executors cannot end a job, and wait for it at exit. A rule may loop for ever, so each
thread here can be interrupted and left behind.
"""

import asyncio
import contextlib
import ctypes
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent import futures
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")

_TICK_S = 0.25
_IDLE_THREADS_KEPT = 4


class TooSlow(Exception):
    """The rule was stopped. Whatever it was changing must be thrown away."""


class _Interrupted(BaseException):
    """Raised inside a rule that nobody waits for any more."""


class RuleThreads:
    def __init__(self) -> None:
        self._idle: list[_Thread] = []
        self._running = 0

    async def run(
        self,
        rule: Callable[[], Result],
        *,
        limit_s: float,
        blocking_s: float = 0,
        each_tick: Callable[[float], Awaitable[object]] = lambda _: asyncio.sleep(0),
    ) -> Result:
        """Return what the rule returns. Raises `TooSlow`. Cancelling this stops the rule too.

        The event loop stands still for the first `blocking_s`. Most rules end by then, and save the
        cost of sharing the interpreter with the loop. After that, `each_tick` is called four times
        a second, with the time that the rule has used.
        """
        thread = self._idle.pop() if self._idle else _Thread()
        outcome = thread.start_job(rule)
        self._running += 1
        try:
            if not futures.wait([outcome], blocking_s).done:
                await self._wait(thread, outcome, limit_s, each_tick)
        finally:
            self._running -= 1
            if outcome.done() and len(self._idle) < _IDLE_THREADS_KEPT:
                self._idle.append(thread)
            else:
                thread.end(interrupting=not outcome.done())
        return outcome.result()

    async def _wait(
        self,
        thread: "_Thread",
        outcome: futures.Future[Any],
        limit_s: float,
        each_tick: Callable[[float], Awaitable[object]],
    ) -> None:
        loop, ended, used_s = asyncio.get_running_loop(), asyncio.Event(), 0.0
        outcome.add_done_callback(lambda _: loop.call_soon_threadsafe(ended.set))
        # Ticks are counted, not the clock, so that a process which was paused blames no rule. The
        # threads share one interpreter, so each is charged only its part of a tick.
        while not outcome.done():
            if used_s >= limit_s:
                error = TooSlow(f"took over {limit_s:g} s")
                error.add_note(f"It was at:\n{thread.stack()}")
                raise error
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_TICK_S):
                    await ended.wait()
            used_s += _TICK_S / self._running
            if not outcome.done():
                await each_tick(used_s)


class _Thread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="rule", daemon=True)
        self._jobs: SimpleQueue[tuple[Callable[[], Any], futures.Future[Any]] | None]
        self._jobs = SimpleQueue()
        self.start()

    def start_job(self, rule: Callable[[], Result]) -> futures.Future[Result]:
        outcome: futures.Future[Result] = futures.Future()
        self._jobs.put((rule, outcome))
        return outcome

    def run(self) -> None:
        with contextlib.suppress(_Interrupted):
            while self._do_next_job():
                pass

    def _do_next_job(self) -> bool:
        if (job := self._jobs.get()) is None:
            return False
        rule, outcome = job
        try:
            outcome.set_result(rule())
        except Exception as error:
            outcome.set_exception(error)
        return True

    def end(self, *, interrupting: bool) -> None:
        if interrupting:
            ident, error = ctypes.c_ulong(self.ident or 0), ctypes.py_object(_Interrupted)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, error)
        self._jobs.put(None)

    def stack(self) -> str:
        frame = sys._current_frames().get(self.ident or 0)
        return "".join(traceback.format_stack(frame)) if frame else ""
