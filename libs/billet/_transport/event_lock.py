"""Lets one client at a time act on a pool's workloads, while any others stand by.

NATS moves a push consumer to another inbox only when nobody listens on its present one. That makes
the consumer of the events a lock, which a client that dies gives up at once.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from opentelemetry import context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from billet import subjects
from billet._transport.event_consumers import SECOND_NS, ConsumerInUse, create_consumer
from billet._transport.follower import event_in
from billet._transport.inbox import Inbox, status_of
from billet._transport.nats_client import TICK_S, Connection
from billet._transport.retry import FailedAttempt, retry
from billet.errors import Rejected, Unavailable
from billet.events import AnyWorkloadEvent, WorkloadEvent

Headers = dict[str, str]
CatchUp = Callable[[], Awaitable[None]]
OnEvent = Callable[[AnyWorkloadEvent, Headers], None]

_HEARTBEAT_S = 2
_RETRY_S = 1.0
_MOST_UNACKNOWLEDGED = 4096
_ACKNOWLEDGE_EVERY = 256

_log = logging.getLogger("billet.provisioner")


class EventLock:
    """`role` and `work` are words for the log, such as "migrator" and "migrating"."""

    def __init__(
        self, connection: Connection, pool: str, consumer: str, *, role: str, work: str
    ) -> None:
        self._connection, self._pool, self._consumer = connection, pool, consumer
        self._role, self._work = role, work
        self._reconnects_when_locked: int | None = None
        """How often the client had reconnected when it took the lock. Reconnecting loses it."""
        self._standby_cause = ""

    @property
    def is_held(self) -> bool:
        return self._reconnects_when_locked == self._connection.reconnects

    async def follow(self, catch_up: CatchUp, on_event: OnEvent) -> None:
        """Run until cancelled. Each time that it gets the lock, it calls `catch_up` first.

        Events are acknowledged as they are read, so `catch_up` must find the open work by query.
        """
        attempt = partial(self._lock_and_follow, self._connection.new_inbox(), catch_up, on_event)
        await retry(attempt, (Unavailable, Rejected), self._stand_by, pause_s=_RETRY_S)

    async def _lock_and_follow(self, address: str, catch_up: CatchUp, on_event: OnEvent) -> None:
        async with Inbox.open(self._connection, address) as inbox:
            reconnects = self._connection.reconnects
            await self._take_consumer(inbox)
            # A NATS cluster can accept two clients that ask at once, but not both again.
            await asyncio.sleep(TICK_S)
            await self._take_consumer(inbox)
            _log.info("%s for pool %s", self._work, self._pool)
            self._reconnects_when_locked, self._standby_cause = reconnects, ""
            await catch_up()
            await _read(inbox, on_event)

    def _stand_by(self, failure: FailedAttempt) -> None:
        self._connection.raise_if_closed()
        is_locked = isinstance(failure.error, ConsumerInUse)
        cause = f"another {self._role} is active in this pool" if is_locked else str(failure.error)
        if cause != self._standby_cause:
            _log.warning("standing by: %s", cause)
        self._reconnects_when_locked, self._standby_cause = None, cause

    async def _take_consumer(self, inbox: Inbox) -> None:
        await create_consumer(
            self._connection,
            self._consumer,
            subjects.event(self._pool, "workload.*"),
            durable_name=self._consumer,
            deliver_subject=inbox.subject,
            deliver_policy="new",
            ack_policy="all",
            max_ack_pending=_MOST_UNACKNOWLEDGED,
            idle_heartbeat=_HEARTBEAT_S * SECOND_NS,
            inactive_threshold=7 * 86400 * SECOND_NS,
        )


async def _read(inbox: Inbox, on_event: OnEvent) -> None:
    while True:
        try:
            async with asyncio.timeout(5 * _HEARTBEAT_S):
                message = await inbox.next()
        except TimeoutError:
            raise Unavailable("the consumer of events has gone silent") from None
        if status_of(message):
            continue
        if isinstance(event := event_in(message), WorkloadEvent):
            on_event(event, message.headers or {})
        position = message.metadata
        if not position.num_pending or position.sequence.consumer % _ACKNOWLEDGE_EVERY == 0:
            await inbox.acknowledge(message)


@contextlib.contextmanager
def in_trace_of(headers: Headers) -> Iterator[None]:
    """Make an event's trace the current one."""
    token = context.attach(TraceContextTextMapPropagator().extract(headers))
    try:
        yield
    finally:
        context.detach(token)
