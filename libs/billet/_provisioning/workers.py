"""The provisioner's and the migrator's loops: follow the events, and carry out each open order."""

import asyncio
import contextlib
import logging
from functools import partial

from billet._provisioning import orders
from billet._provisioning.functions import Functions, OutcomeUnknown
from billet._provisioning.orders import Order, Reminder, Shown
from billet._transport.event_consumers import has_migrator, migrator_consumer, provisioner_consumer
from billet._transport.event_lock import EventLock, Headers, in_trace_of
from billet._transport.retry import FailedAttempt, retry
from billet.client import Client
from billet.errors import Rejected, Unavailable, invalid, quoted
from billet.events import AnyWorkloadEvent, WorkloadEvicting, WorkloadPlaced, WorkloadResizing
from billet.messages import ProvisioningMessage, WorkloadRefused, WorkloadStopped
from billet.subjects import workload_key

_RETRY_S = 1.0
_QUERY_S = 20.0
_LOOK_AGAIN_S = 10.0

_log = logging.getLogger("billet.provisioner")


class Provisioner:
    _ROLE, _WORK = "provisioner", "provisioning"
    _consumer_of = staticmethod(provisioner_consumer)

    def __init__(self, client: Client, functions: Functions) -> None:
        # A message is resent until it is answered. A query can be lost, so it needs a timeout.
        self._sender = Client(client.connection, client.pool, timeout_s=None)
        self._client = Client(client.connection, client.pool, timeout_s=_QUERY_S)
        self._functions = functions
        self._is_finishing = False
        self._lock = EventLock(
            client.connection,
            client.pool,
            self._consumer_of(client.pool),
            role=self._ROLE,
            work=self._WORK,
        )
        self._latest: dict[str, tuple[Order | Reminder, Headers]] = {}
        """By workload key, the newest event that has yet to be looked at."""
        self._running: set[str] = set()
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        """The keys that are in `_latest` and not in `_running`."""
        self._tried: dict[str, list[Order]] = {}
        """Orders that Billet may still show as open, but that must not be carried out again."""
        self._calls: set[asyncio.Future[None]] = set()
        """One for each order that is being carried out or answered."""

    async def run(self, concurrency: int, until: asyncio.Event | None = None) -> None:
        if concurrency < 1:
            raise invalid("`concurrency` must be 1 or more")
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._work()) for _ in range(concurrency)]
                tasks.append(group.create_task(self._lock.follow(self._catch_up, self._on_event)))
                await (until or asyncio.Event()).wait()
                self._is_finishing = True
                if self._calls:
                    await asyncio.wait(self._calls)
                for task in tasks:
                    task.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _catch_up(self) -> None:
        async for state in self._client.workloads():
            self._on_event(state, {})

    def _on_event(self, event: AnyWorkloadEvent, headers: Headers) -> None:
        key = workload_key(event.workload)
        tried = self._tried.pop(key, [])
        if still_open := [order for order in tried if orders.may_be_open_after(order, event)]:
            self._tried[key] = still_open
        if isinstance(event, Order) or (isinstance(event, Reminder) and event.resizing):
            if key not in self._latest and key not in self._running:
                self._queue.put_nowait(key)
            if key not in self._latest or event.seq >= self._latest[key][0].seq:
                self._latest[key] = (event, headers)

    async def _work(self) -> None:
        while True:
            key = await self._queue.get()
            event, headers = self._latest.pop(key)
            self._running.add(key)
            with in_trace_of(headers):
                order = await self._open_order(event) if await self._is_own(event) else None
                if order and self._lock.is_held and not self._is_finishing:
                    await self._execute(order)
            self._running.remove(key)
            if key in self._latest:
                self._queue.put_nowait(key)

    async def _is_own(self, event: Order | Reminder) -> bool:
        """A move is left to the pool's migrator, if it has one."""
        if not orders.is_move(event):
            return True
        with contextlib.suppress(Unavailable):
            if not await has_migrator(self._client.connection, self._client.pool):
                return True
        if await self._open_order(event):
            self._look_again_later(event)  # The migrator may be retired before it makes the move.
        return False

    def _look_again_later(self, order: Order) -> None:
        asyncio.get_running_loop().call_later(_LOOK_AGAIN_S, self._on_event, order, {})

    async def _open_order(self, event: Order | Reminder) -> Order | None:
        """What the event asks for, if Billet still wants that and it has not been tried."""
        key = workload_key(event.workload)
        if not isinstance(event, WorkloadPlaced | WorkloadEvicting):
            now = await self._show(event.workload)
            return orders.open_resize(event, now, self._tried.get(key, [])) if now else None
        tried = self._tried.get(key, [])
        if any((one.type, one.attempt) == (event.type, event.attempt) for one in tried):
            return None
        now = await self._show(event.workload)
        return event if now and orders.is_open(event, now) else None

    async def _show(self, workload: str) -> Shown | None:
        def on_failure(failure: FailedAttempt) -> None:
            error = failure.error
            if isinstance(error, Rejected) and error.reason == "unknown_workload":
                raise error
            self._client.connection.raise_if_closed()
            _log.warning("cannot look up %s, and will try again: %s", quoted(workload), error)

        attempt = partial(self._client.query, "show", {"workload": workload}, Shown)
        try:
            return await retry(attempt, (Unavailable, Rejected), on_failure, pause_s=_RETRY_S)
        except Rejected:
            return None

    async def _execute(self, order: Order) -> None:
        call = asyncio.get_running_loop().create_future()
        self._calls.add(call)
        try:
            answer = await self._functions.carry_out(order)
        except Exception as error:
            _log.error(
                "%s: outcome unknown, so nothing is sent and its reservation stays: %s",
                _name_of(order),
                error,
                exc_info=not isinstance(error, OutcomeUnknown),
            )
            self._leave_unresolved(order)
        else:
            await self._answer(order, answer)
        self._calls.remove(call)
        call.set_result(None)

    async def _answer(self, order: Order, answer: ProvisioningMessage) -> None:
        try:
            await self._send(order, answer)
        except Rejected as error:
            _log.warning("%s: Billet did not take the outcome: %s", _name_of(order), error)
            if error.reason != "outdated":
                self._leave_unresolved(order)
        else:
            # `show` has a resize as under way until a report confirms it.
            if isinstance(order, WorkloadResizing):
                self._never_repeat(order)

    async def _send(self, order: Order, answer: ProvisioningMessage) -> None:
        now = await self._show(order.workload) if self._may_be_late(order, answer) else None
        if (current := orders.updated_answer(order, answer, now) if now else answer) is None:
            _log.info("%s: its refusal is not sent, as that order is over", quoted(order.workload))
            return
        state = await self._sender.send(current)
        was_refused = isinstance(order, WorkloadPlaced) and isinstance(answer, WorkloadRefused)
        if was_refused and isinstance(state, WorkloadPlaced) and state.attempt == order.attempt:
            # An eviction began meanwhile, so the refusal was read as "it will not stop".
            await self._sender.send(WorkloadStopped(workload=order.workload, attempt=order.attempt))

    def _may_be_late(self, order: Order, answer: ProvisioningMessage) -> bool:
        """Whether Billet could misread the answer, if the workload changed during the call."""
        is_refusal = isinstance(answer, WorkloadRefused)
        if isinstance(order, WorkloadPlaced):
            # Only if another order has come meanwhile. That saves most creations a query.
            return not is_refusal and workload_key(order.workload) in self._latest
        return is_refusal or isinstance(order, WorkloadResizing)

    def _leave_unresolved(self, order: Order) -> None:
        """Billet has no answer to this order, although it may have been carried out."""
        self._never_repeat(order)

    def _never_repeat(self, order: Order) -> None:
        self._tried.setdefault(workload_key(order.workload), []).append(order)


class Migrator(Provisioner):
    """It takes only moves, and tries each again until Billet has an answer."""

    _ROLE, _WORK = "migrator", "migrating"
    _consumer_of = staticmethod(migrator_consumer)

    async def _is_own(self, event: Order | Reminder) -> bool:
        return orders.is_move(event)

    def _leave_unresolved(self, order: Order) -> None:
        self._look_again_later(order)


def _name_of(order: Order) -> str:
    return f"{quoted(order.workload)} (attempt {order.attempt})"
