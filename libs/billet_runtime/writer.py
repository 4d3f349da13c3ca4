"""What surrounds every write: the lock before it, and the relay, ping and telemetry after it."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from msgspec.json import Encoder

from billet._transport.nats_client import RawConnection, frame
from billet.errors import invalid
from billet.events import WorkloadDrifted
from billet_ledger.database import FROZEN_AFTER_S
from billet_ledger.large_targets import LargeTargetCache
from billet_ledger.slices import load_for_facts
from billet_ledger.transaction import Lease, LeaseLost, Transaction, locked
from billet_runtime import outages
from billet_runtime.bus.pull_consumer import CANNOT_HANDLE, Delivery
from billet_runtime.bus.relay import Relay
from billet_runtime.process import Process
from billet_runtime.rule_runner import Rule, RuleFailed, RuleRunner, Turn, cause_of
from billet_runtime.telemetry import metrics, tracing
from billet_scheduling.facts.apply import apply_facts
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.messages.answers import reject
from billet_scheduling.messages.recall import NO_RECALL, Recall
from billet_scheduling.model.fault import ROUND
from billet_scheduling.model.time import NEVER
from billet_scheduling.state.faults import note_fault
from billet_scheduling.state.pool import Pool

PING_PREFIX = "billet.internal.round"  # Only the services use it. It is not part of the contract.

_TAKE_OVER_EVERY_S = 1.0
_TASK = "apply messages"

_encode = Encoder().encode
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Batch:
    """The messages of one pool that one transaction applies. It may have none."""

    pool: str
    deliveries: Sequence[Delivery] = ()
    lease: Lease | None = None

    def delivery_of(self, message: ParsedMessage) -> Delivery:
        return next(one for one in reversed(self.deliveries) if one.message is message)


Handler = Callable[[Batch], Awaitable[object]]


@dataclass(slots=True)
class Write:
    """A batch under its pool's lock. Nothing is stored unless `commit` is called."""

    writer: "Writer"
    batch: Batch
    turn: Turn
    transaction: Transaction
    messages: list[ParsedMessage]
    """Those of the batch that have not been applied before."""
    started_ns: int
    is_whole: bool = True
    """False if `decide` left some of the messages for another transaction."""

    async def decide(
        self,
        rule: Rule,
        *,
        for_s: float = math.inf,
        hurry: Callable[[], None] = lambda: None,
    ) -> None:
        """Run a rule on the messages, in a thread. Raises `RuleFailed`.

        After `for_s`, `hurry` is called at each tick, and the rule soon gets no more messages.
        """
        run = self.writer.rules.run
        taken = await run(self.turn, self.transaction, rule, self.messages, for_s, hurry)
        self.is_whole, self.messages = len(taken) == len(self.messages), taken

    async def commit(self, pool: Pool, *, ends_round: bool = False) -> None:
        """Store the pool's changes. Only the end of a round can postpone the next round."""
        head, round_at = self.transaction.head, pool.changes.round_at
        if not ends_round and head.next_round_at is not None:
            round_at = head.next_round_at if round_at is None else min(round_at, head.next_round_at)
        trace = tracing.BatchTrace(pool, self.messages, self.started_ns)
        events = [
            (event.seq, event.type, header, _encode(event))
            for event, header in zip(pool.changes.events, trace.headers, strict=True)
        ]
        cursor = self.batch.delivery_of(self.messages[-1]).position if self.messages else None
        await self.transaction.commit(pool, events, next_round_at=round_at, cursor=cursor)

        if events:
            self.writer.relay.send(pool.name, events, head.unrelayed_seq)
            await asyncio.sleep(0)  # The events go out before anything else is done.
        if not ends_round and pool.changes.round_at is not None:
            self.writer.ping(pool.name)
        trace.write()
        service = self.writer.process.service
        stored_ns = self.batch.deliveries[0].position.time_ns if self.messages else 0
        metrics.record_batch(service, pool, self.messages, self.started_ns, stored_ns)
        for event in pool.changes.events:
            if type(event) is WorkloadDrifted:
                _log.error(
                    "a workload drifted: it was placed on %s, and is on %s",
                    event.intended,
                    event.target,
                    extra=tracing.log_fields(pool, event),
                )


class Writer:
    """A service changes pools through its writer. The tasks in `tasks` end with it."""

    def __init__(self, process: Process, tasks: asyncio.TaskGroup) -> None:
        self.process = process
        self.tasks = tasks
        self.relay = Relay(process.database, process.bus, tasks)
        self.large_targets = LargeTargetCache()
        self.rules = RuleRunner(process.settings.database_connections)

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, process: Process) -> AsyncIterator[Self]:
        """The block must run until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            writer = cls(process, tasks)
            async with writer.relay.listening():
                take_over = writer.relay.take_over_abandoned
                tasks.create_task(outages.every(_TAKE_OVER_EVERY_S, "read the outbox", take_over))
                yield writer

    @contextlib.asynccontextmanager
    async def begin(self, batch: Batch, recall: Recall = NO_RECALL) -> AsyncIterator[Write]:
        await self.relay.wait_for_room(batch.pool)
        started_ns, database = time.time_ns(), self.process.database
        async with (
            self.rules.turn(batch.pool) as turn,
            locked(database, batch.pool, batch.lease, recall) as transaction,
        ):
            messages = [
                delivery.message
                for delivery in batch.deliveries
                if not (batch.lease and transaction.has_applied(delivery.position))
            ]
            yield Write(self, batch, turn, transaction, messages, started_ns)
            if batch.deliveries and not messages:
                # They are acknowledged next, and the commit that applied them was never confirmed.
                await transaction.wait_for_standby()

    def ping(self, pool: str) -> None:
        """Wake placement. Pending cleanup makes up for a ping that is lost."""
        with contextlib.suppress(*outages.OUTAGES):
            RawConnection.of(self.process.bus).send(frame(f"{PING_PREFIX}.{pool}"))

    async def apply_facts(self, batch: Batch) -> None:
        """The handler of reports and provisioning messages."""
        async with self.begin(batch) as write:
            large = self.large_targets.of(write.transaction)
            pool = await load_for_facts(write.transaction, write.messages, large)
            await write.decide(partial(apply_facts, pool))
            await write.commit(pool)

    async def apply(self, handle: Handler, batch: Batch) -> None:
        """Return once every message of the batch is answered in Postgres. Raises `LeaseLost`.

        An outage is waited out. Any other failure is narrowed down to one message, by halving the
        batch if the rule cannot tell which it was.
        """
        try:
            await outages.retry_outages(_TASK, lambda: _unless_it_times_out(handle, batch))
            return
        except Exception as error:
            if isinstance(error, LeaseLost):
                raise
            deliveries, cause = batch.deliveries, cause_of(error)
            if not deliveries:
                self.report_failure(batch.pool, ROUND, cause)
                await outages.retry_outages(_TASK, lambda: self._put_off_rounds(batch, cause))
                return
            culprit = deliveries[0] if len(deliveries) == 1 else None
            if isinstance(error, RuleFailed) and error.message:
                culprit = batch.delivery_of(error.message)
            if culprit:
                subject = culprit.message.subject
                self.report_failure(batch.pool, "message", cause, subject=subject)
        await self._apply_around(handle, batch, culprit, cause)

    async def _apply_around(
        self, handle: Handler, batch: Batch, culprit: Delivery | None, cause: str
    ) -> None:
        """Reject the culprit, and apply what comes before and after it. With none, each half."""
        deliveries = batch.deliveries
        at = deliveries.index(culprit) if culprit else len(deliveries) // 2
        if at:
            await self.apply(handle, replace(batch, deliveries=deliveries[:at]))
        if culprit:
            alone = replace(batch, deliveries=[culprit])
            await outages.retry_outages(_TASK, lambda: self._reject(alone, cause))
        if rest := deliveries[at + bool(culprit) :]:
            await self.apply(handle, replace(batch, deliveries=rest))

    def report_failure(self, pool: str, task: str, cause: str, **details: str | None) -> None:
        """Log and count the error that is being handled."""
        extra = {"pool": pool} | {name: value for name, value in details.items() if value}
        _log.exception("a rule failed: %s %s", task, cause, extra=extra)
        metrics.record_failure(self.process.service, pool, task, cause)

    async def _put_off_rounds(self, batch: Batch, cause: str) -> None:
        async with self.begin(batch) as write:
            pool = write.transaction.empty_slice()
            fault = note_fault(pool, ROUND, cause, tolerated=0)
            pool.changes.round_at = fault.until if fault.until < NEVER else None
            await write.commit(pool, ends_round=True)

    async def _reject(self, batch: Batch, cause: str) -> None:
        async with self.begin(batch) as write:
            pool = write.transaction.empty_slice()
            note_fault(pool, "message", cause)
            for message in write.messages:
                reject(pool, message, invalid(CANNOT_HANDLE))
            await write.commit(pool)


class _TimedOut(Exception):
    """The batch would be as slow at every retry, so it must be split instead."""


async def _unless_it_times_out(handle: Handler, batch: Batch) -> None:
    began = time.monotonic()
    try:
        await handle(batch)
    except outages.OUTAGES as error:
        # A batch may be too large to load or store before Postgres ends its session.
        if len(batch.deliveries) > 1 and time.monotonic() - began >= FROZEN_AFTER_S:
            raise _TimedOut from error
        raise
