"""Running a writer's rules so that a slow or broken one holds up no other pool."""

import asyncio
import contextlib
import inspect
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from dataclasses import dataclass

from billet_ledger.errors import Outage
from billet_ledger.transaction import Transaction
from billet_runtime.rule_threads import RuleThreads, TooSlow
from billet_scheduling.messages import ParsedMessage

Rule = Callable[[Iterator[ParsedMessage]], object]

LONGEST_RULE_S = 20.0
_SLOW_S = 0.2
_BLOCKING_ALONE_S = 0.1
_BLOCKING_BESIDE_OTHERS_S = 0.005
_CONNECTIONS_FOR_QUICK_POOLS = 2


class RuleFailed(Exception):
    """A rule raised an error or took too long. The transaction must be rolled back."""

    def __init__(self, error: Exception, message: ParsedMessage | None) -> None:
        super().__init__(cause_of(error))
        self.message = message
        """The one that the rule was working on, if any."""


def cause_of(error: Exception) -> str:
    """Words for people. An error's own text may hold anything, so it goes only to the log."""
    is_ours = isinstance(error, TooSlow | RuleFailed)
    return str(error) if is_ours else f"raised {type(error).__name__}"


@dataclass(slots=True)
class Turn:
    is_slow: bool = False
    """It has one of the connections that slow pools may use."""


class RuleRunner:
    def __init__(self, connections: int) -> None:
        self._threads = RuleThreads()
        self._under_way = 0
        self._slow_pools: set[str] = set()
        self._slow_turns = asyncio.Semaphore(connections - _CONNECTIONS_FOR_QUICK_POOLS)

    @contextlib.asynccontextmanager
    async def turn(self, pool: str) -> AsyncIterator[Turn]:
        """Hold this for a transaction. Slow pools take turns, to leave connections for others."""
        turn = Turn()
        self._under_way += 1
        try:
            if pool in self._slow_pools:
                turn.is_slow = await self._slow_turns.acquire()
            yield turn
        finally:
            self._under_way -= 1
            if turn.is_slow:
                self._slow_turns.release()

    async def run(
        self,
        turn: Turn,
        transaction: Transaction,
        rule: Rule,
        messages: list[ParsedMessage],
        for_s: float,
        hurry: Callable[[], None],
    ) -> list[ParsedMessage]:
        """Returns the messages that the rule took. Raises `RuleFailed`."""
        began, is_alone = time.monotonic(), self._under_way == 1
        taken: list[ParsedMessage] = []
        handed = paced(messages, taken, for_s, hurry)

        async def each_tick(used_s: float) -> None:
            if not turn.is_slow:
                if self._slow_turns.locked():
                    # Waiting here would keep the connection, so roll back and wait for a turn.
                    raise Outage(f"pool {transaction.pool} must wait for other slow pools")
                turn.is_slow = await self._slow_turns.acquire()
            if used_s >= for_s:
                hurry()
            await transaction.keep_alive()

        try:
            await self._threads.run(
                lambda: rule(handed),
                limit_s=LONGEST_RULE_S,
                blocking_s=_BLOCKING_ALONE_S if is_alone else _BLOCKING_BESIDE_OTHERS_S,
                each_tick=each_tick,
            )
        except Outage:
            raise
        except Exception as error:
            is_at_a_message = inspect.getgeneratorstate(handed) == inspect.GEN_SUSPENDED
            raise RuleFailed(error, taken[-1] if is_at_a_message else None) from error
        finally:
            is_slow = time.monotonic() - began > _SLOW_S
            (self._slow_pools.add if is_slow else self._slow_pools.discard)(transaction.pool)
        return taken


def paced(
    messages: Iterable[ParsedMessage],
    taken: list[ParsedMessage],
    for_s: float,
    hurry: Callable[[], None],
) -> Generator[ParsedMessage, None, None]:
    """Yield messages, and add each to `taken`. After `for_s`, call `hurry`, and soon stop.

    They go on for a moment after the call, or one slow message could have each round to itself.
    """
    ends_at, is_hurried = time.monotonic() + for_s, False
    for message in messages:
        taken.append(message)
        yield message
        if (now := time.monotonic()) > ends_at:
            if is_hurried:
                return
            hurry()
            ends_at, is_hurried = now + for_s / 2, True
