"""One active pool: take its lease, make its consumer, and apply its messages in order."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable

from billet_ledger.leases import Replica
from billet_ledger.transaction import Lease, LeaseLost
from billet_runtime import outages
from billet_runtime.bus.pull_consumer import ConsumerUnreliable, Delivery, PullConsumer, acknowledge
from billet_runtime.ordered import consumers, cursors
from billet_runtime.writer import Batch, Writer

OrderedHandler = Callable[[Batch], Awaitable[float | None]]
"""It returns the seconds after which it wants to run again, even with no message."""

IDLE_AFTER_S = 60.0
"""Each consumer slows every publish, so an idle pool gives up its own."""

_PULL_FOR_S = 20.0
_STUCK_AFTER_S = 2.0
_PAUSE_BEFORE_NEW_CONSUMER_S = 0.1
_PAUSE_IN_OUTAGE_S = 0.25
_PAUSE_AFTER_FAULT_S = 10.0

_log = logging.getLogger(__name__)


class PoolConsumer:
    def __init__(self, writer: Writer, replica: Replica, pool: str, handle: OrderedHandler) -> None:
        self._writer = writer
        self._bus = writer.process.bus
        self._replica = replica
        self._pool = pool
        self._handle = handle
        self._wakeup = asyncio.Event()
        self._consumer: PullConsumer | None = None
        self._is_leaving = False
        self._is_busy = False
        self._run_at = math.inf
        self._not_before = 0.0
        self._active_at = time.monotonic()
        self._backlog_since: float | None = None

    def wake(self) -> None:
        """Run the handler soon, even if no message comes."""
        self._run_at = 0
        self._wakeup.set()

    def leave(self) -> None:
        """Hand the pool over, after the batch under way."""
        self._is_leaving = True
        self._wakeup.set()

    def note_backlog(self, *, has_backlog: bool) -> None:
        """Replace a consumer that stays silent while the stream holds messages for it.

        This one check finds a lost pull, a lost acknowledgement, and a consumer that is gone.
        """
        now = time.monotonic()
        if not has_backlog or self._is_busy or not self._consumer:
            self._backlog_since = None
        elif self._backlog_since is None:
            self._backlog_since = now
        elif now - self._backlog_since > _STUCK_AFTER_S:
            self._consumer.mark_unreliable("the stream holds messages that do not come")

    async def run(self) -> None:
        """Return when the pool is idle, belongs to another replica, or cannot be read."""
        while not self._is_leaving:
            try:
                lease = await self._replica.take(self._pool)
                if lease is None:
                    return
                await self._read(lease)
            except LeaseLost:
                _log.info("another replica took over", extra={"pool": self._pool})
                return
            except ConsumerUnreliable as cause:
                _log.info("making a new consumer: %s", cause, extra={"pool": self._pool})
                await asyncio.sleep(_PAUSE_BEFORE_NEW_CONSUMER_S)
            except outages.OUTAGES as error:
                outages.log_throttled("read a pool's messages", error)
                await asyncio.sleep(_PAUSE_IN_OUTAGE_S)
                break  # The pool's backlog, or a ping, starts a new `PoolConsumer`.
        await outages.retry_outages("give up a lease", lambda: self._replica.give_up(self._pool))

    async def _read(self, lease: Lease) -> None:
        name = consumers.name_of(lease)
        consumer = PullConsumer(
            self._bus,
            lease.stream,
            name,
            wakeup=self._wakeup,
            pull_for_s=_PULL_FOR_S,
            in_order=True,
        )
        nats_time = await consumers.create(self._bus, lease)
        await cursors.forget_if_obsolete(self._writer.process.database, self._bus, lease, nats_time)
        self._consumer, self._backlog_since = consumer, None
        try:
            async with consumer.open():
                while not self._is_leaving:
                    await self._step(lease, consumer)
        finally:
            self._consumer = None
        await consumers.delete(self._bus, lease.stream, name)

    async def _step(self, lease: Lease, consumer: PullConsumer) -> None:
        deliveries = consumer.take()
        now, run_at = time.monotonic(), max(self._run_at, self._not_before)
        if deliveries or run_at <= now:
            await self._apply(lease, deliveries)
        elif now >= self._active_at + IDLE_AFTER_S:
            self._is_leaving = True
        else:
            await consumer.wait(min(run_at, self._active_at + IDLE_AFTER_S) - now)

    async def _apply(self, lease: Lease, deliveries: list[Delivery]) -> None:
        self._run_at = math.inf
        if deliveries:
            self._is_busy, self._backlog_since = True, None
        try:
            await self._writer.apply(self._run_handler, Batch(self._pool, deliveries, lease))
        except LeaseLost:
            raise
        except Exception:
            _log.exception("a round failed", extra={"pool": self._pool})
            self._not_before = time.monotonic() + _PAUSE_AFTER_FAULT_S
            if deliveries:
                raise ConsumerUnreliable("a batch could not be answered") from None
        finally:
            self._is_busy, self._active_at = False, time.monotonic()
        acknowledge(self._bus, deliveries)

    async def _run_handler(self, batch: Batch) -> None:
        if (delay_s := await self._handle(batch)) is not None:
            self._run_at = min(self._run_at, time.monotonic() + delay_s)
