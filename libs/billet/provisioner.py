"""Turns a few functions into a pool's provisioner.

Just before it acts on an event, it asks Billet whether the event still applies. So a backlog or a
repeat never creates what is no longer wanted. Although events are acknowledged as they are read,
a crash loses nothing, because each start finds the outstanding work by query.
"""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeGuard

import msgspec
from msgspec.structs import replace

from billet import subjects
from billet._transport.event_consumers import (
    has_migrator,
    migrator_consumer,
    provisioner_consumer,
)
from billet._transport.event_lock import EventLock, in_trace_of
from billet._transport.retry import FailedAttempt, retry
from billet.client import Client
from billet.errors import Rejected, Unavailable, invalid, quoted
from billet.events import (
    AnyWorkloadEvent,
    WorkloadConfirmed,
    WorkloadEvent,
    WorkloadEvicting,
    WorkloadPlaced,
    WorkloadResized,
    WorkloadResizing,
    WorkloadRunning,
)
from billet.messages import (
    ProvisioningMessage,
    Resources,
    WorkloadProvisioned,
    WorkloadRefused,
    WorkloadStopped,
)


@dataclass(frozen=True, kw_only=True)
class Provisioned:
    """Return this from `create` or `migrate` to say what differs from the event.

    `shard` is where the workload went instead. `devices` are those that it really got, such as
    `{"gpu": ["2", "3"]}`, and replace Billet's choice.
    """

    shard: str | None = None
    devices: Mapping[str, Sequence[str | int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for resource, names in self.devices.items():
            # Text is a sequence too, and "10" would be read as the devices 1 and 0.
            if isinstance(names, str | int):
                raise invalid(f"devices.{resource}: give a list of names, such as [{names!r}]")


Create = Callable[[WorkloadPlaced], Awaitable[Provisioned | str | None] | Provisioned | str | None]
Evict = Callable[[WorkloadEvicting], Awaitable[Provisioned | None] | Provisioned | None]
Resize = Callable[[WorkloadResizing], object]

_Order = WorkloadPlaced | WorkloadEvicting | WorkloadResizing
_Reminder = WorkloadRunning | WorkloadConfirmed
"""With `resizing`, these say that a resize has no answer yet. Only they do so after a restart."""

_RETRY_S = 1.0
_QUERY_S = 20.0
_LOOK_AGAIN_S = 10.0
_REFUSAL_LENGTH = 1000

_log = logging.getLogger(__name__)


class Declined(Exception):
    """Raise this from any of a provisioner's functions to say that nothing at all was done.

    Billet then places the workload elsewhere, or calls off its eviction or its resize. From
    `create`, `final` says that no other target would do either, and releases the workload.
    """

    def __init__(self, message: str = "", *, final: bool = False) -> None:
        super().__init__(message)
        self.final = final


class OutcomeUnknown(Exception):
    """Like any other failure, but logged without a traceback."""


class _Reality(msgspec.Struct):
    confirmed: bool


class _Request(msgspec.Struct):
    metadata: dict[str, str] = {}


class _Resize(msgspec.Struct):
    resources: dict[str, str]
    reason: str | None = None


class _Shown(msgspec.Struct):
    """The fields that are needed of the reply to `show`."""

    phase: str
    attempt: int
    target: str | None
    to: str | None
    request: _Request
    reality: _Reality
    resizes: list[_Resize] = []


async def provision(
    client: Client,
    *,
    create: Create,
    stop: Evict | None = None,
    migrate: Evict | None = None,
    resize: Resize | None = None,
    concurrency: int = 8,
    until: asyncio.Event | None = None,
) -> None:
    """Be the provisioner of the client's pool, until cancelled.

    `create` is called for `workload.placed`, while that attempt is current and unconfirmed. It
    returns None, the shard where the workload went instead, or a `Provisioned`. `stop` is called
    for `workload.evicting`, and for nothing else; without it, evictions are refused. `migrate`
    takes its place for a live move, if the event has a `to`, and may also return a `Provisioned`.
    `resize` is called for `workload.resizing`, with the whole new size; without it, resizes are
    refused. If a resize needs a live move, `migrate` only moves, and `resize` is called after it.
    A function that is not async runs in a thread. Calls for one workload never overlap, and at
    most `concurrency` run at once.

    A function that returns has done its work, and one that raises `Declined` has done nothing.
    After any other failure the outcome is unknown: it is logged, nothing is sent, and the
    reservation stays. After a restart, a function may be called again for the same `attempt`.

    One provisioner of a pool is active, and any others stand by. Once `until` is set, it starts
    nothing more, and returns when the running calls have ended. It outlasts any outage, and
    raises `Forbidden` if NATS denies it a subject. While the pool has a migrator (see
    `run_migrator`), every move is left to that.
    """
    await _run(_Provisioner(client, create, stop, migrate, resize), concurrency, until)


async def run_migrator(client: Client, migrate: Evict, *, concurrency: int = 2) -> None:
    """Perform the pool's moves and nothing else, until cancelled. A provisioner may run beside it.

    `migrate` is as for `provision`, except that after an unknown outcome it is called again, for
    as long as the move is wanted. So it must first look for a migration that is under way.

    One migrator of a pool is active, and any others stand by. Provisioners leave the moves alone
    from its first start until it has been away for a week, or `billet migrator retire` is run.
    """
    await _run(_Migrator(client, migrate), concurrency, None)


async def _run(provisioner: "_Provisioner", concurrency: int, until: asyncio.Event | None) -> None:
    if concurrency < 1:
        raise invalid("`concurrency` must be 1 or more")
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(provisioner.work()) for _ in range(concurrency)]
            tasks.append(group.create_task(provisioner.follow()))
            await (until or asyncio.Event()).wait()
            await provisioner.finish()
            for task in tasks:
                task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


class _Provisioner:
    _ROLE, _WORK = "provisioner", "provisioning"
    _consumer_of = staticmethod(provisioner_consumer)

    def __init__(
        self,
        client: Client,
        create: Create,
        stop: Evict | None,
        migrate: Evict | None,
        resize: Resize | None,
    ) -> None:
        # A message is resent until it is answered. A query can be lost, so it needs a timeout.
        self._sender = Client(client.connection, client.pool, timeout_s=None)
        self._client = Client(client.connection, client.pool, timeout_s=_QUERY_S)
        self._create, self._stop, self._migrate, self._resize = create, stop, migrate, resize
        self._is_finishing = False
        self._lock = EventLock(
            client.connection,
            client.pool,
            self._consumer_of(client.pool),
            role=self._ROLE,
            work=self._WORK,
        )
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._latest: dict[str, tuple[_Order | _Reminder, dict[str, str]]] = {}
        self._running: set[str] = set()
        self._tried: dict[str, list[_Order]] = {}
        """Orders that Billet may still show as open, but that must not be carried out again."""
        self._calls: set[asyncio.Future[None]] = set()

    async def follow(self) -> None:
        await self._lock.follow(self._catch_up, self._on_event)

    async def _catch_up(self) -> None:
        async for state in self._client.workloads():
            self._on_event(state, {})

    async def work(self) -> None:
        while True:
            key = await self._queue.get()
            event, headers = self._latest.pop(key)
            self._running.add(key)
            with in_trace_of(headers):
                order = await self._open_order(event) if await self._is_own(event) else None
                if order and self._may_act():
                    await self._execute(order)
            self._running.remove(key)
            if key in self._latest:
                self._queue.put_nowait(key)

    async def finish(self) -> None:
        self._is_finishing = True
        if self._calls:
            await asyncio.wait(self._calls)

    def _may_act(self) -> bool:
        return self._lock.is_held and not self._is_finishing

    def _on_event(self, event: AnyWorkloadEvent, headers: dict[str, str]) -> None:
        key = subjects.workload_key(event.workload)
        if current := [o for o in self._tried.pop(key, []) if _still_applies(o, event)]:
            self._tried[key] = current
        if isinstance(event, _Order) or (isinstance(event, _Reminder) and event.resizing):
            if key not in self._latest and key not in self._running:
                self._queue.put_nowait(key)
            if key not in self._latest or event.seq >= self._latest[key][0].seq:
                self._latest[key] = (event, headers)

    async def _is_own(self, order: _Order | _Reminder) -> bool:
        """A move is the migrator's, if there is one. It may be retired before it has made it."""
        if not _is_move(order):
            return True
        with contextlib.suppress(Unavailable):
            if not await has_migrator(self._client.connection, self._client.pool):
                return True
        if await self._is_needed(order):
            self._look_again_later(order)
        return False

    def _look_again_later(self, order: _Order) -> None:
        asyncio.get_running_loop().call_later(_LOOK_AGAIN_S, self._on_event, order, {})

    async def _open_order(self, event: _Order | _Reminder) -> _Order | None:
        if isinstance(event, WorkloadPlaced | WorkloadEvicting):
            return event if await self._is_needed(event) else None
        return await self._open_resize(event)

    async def _open_resize(self, event: WorkloadResizing | _Reminder) -> WorkloadResizing | None:
        """The resize that is under way now, unless it was tried and has not been ordered anew."""
        now = await self._show(event.workload)
        # One that an eviction has overtaken comes back as a reminder when the eviction ends.
        if now is None or now.attempt != event.attempt or now.phase not in ("placed", "running"):
            return None
        size = next((one.resources for one in now.resizes if one.reason is None), None)
        if size is None:
            return None
        for tried in self._tried.get(subjects.workload_key(event.workload), []):
            is_anew = isinstance(event, WorkloadResizing) and event.seq > tried.seq
            if isinstance(tried, WorkloadResizing) and tried.resources == size and not is_anew:
                return None
        envelope = {name: getattr(event, name) for name in WorkloadEvent.__struct_fields__}
        envelope["target"] = now.target
        return WorkloadResizing(**envelope, resources=size, metadata=now.request.metadata)

    async def _is_needed(self, order: WorkloadPlaced | WorkloadEvicting) -> bool:
        """Whether an order still applies, and was not already tried with an unknown outcome."""
        tried = self._tried.get(subjects.workload_key(order.workload), [])
        if any((one.type, one.attempt) == (order.type, order.attempt) for one in tried):
            return False
        now = await self._show(order.workload)
        if now is None or (now.phase, now.attempt) != (order.phase, order.attempt):
            return False
        return (
            now.to == order.to if isinstance(order, WorkloadEvicting) else not now.reality.confirmed
        )

    async def _show(self, workload: str) -> _Shown | None:
        def on_failure(failure: FailedAttempt) -> None:
            error = failure.error
            if isinstance(error, Rejected) and error.reason == "unknown_workload":
                raise error
            self._client.connection.check(since=0)
            _log.warning("cannot look up %s, and will try again: %s", quoted(workload), error)

        attempt = partial(self._client.query, "show", {"workload": workload}, _Shown)
        try:
            return await retry(attempt, (Unavailable, Rejected), on_failure, pause_s=_RETRY_S)
        except Rejected:
            return None

    async def _execute(self, order: _Order) -> None:
        call = asyncio.get_running_loop().create_future()
        self._calls.add(call)
        name = f"{quoted(order.workload)} (attempt {order.attempt})"
        try:
            outcome = await self._outcome_of(order)
        except Exception as error:
            _log.error(
                "%s: outcome unknown, so nothing is sent and its reservation stays: %s",
                name,
                error,
                exc_info=not isinstance(error, OutcomeUnknown),
            )
            self._leave_unresolved(order)
        else:
            try:
                await self._send_outcome(order, outcome)
            except Rejected as error:
                _log.warning("%s: Billet did not take the outcome: %s", name, error)
                if error.reason != "outdated":
                    self._leave_unresolved(order)
            else:
                # `show` has a resize as under way until a report confirms it.
                if isinstance(order, WorkloadResizing):
                    self._never_repeat(order)
        self._calls.remove(call)
        call.set_result(None)

    def _leave_unresolved(self, order: _Order) -> None:
        self._never_repeat(order)

    def _never_repeat(self, order: _Order) -> None:
        self._tried.setdefault(subjects.workload_key(order.workload), []).append(order)

    async def _outcome_of(self, order: _Order) -> ProvisioningMessage:
        workload, attempt = order.workload, order.attempt
        try:
            if isinstance(order, WorkloadResizing):
                return await self._resized(order)
            if isinstance(order, WorkloadPlaced):
                result = await _call(self._create, order)
                result = Provisioned(shard=result) if isinstance(result, str) else result
                return _confirmation(order, order.target, result)
            if order.to is not None and self._migrate is not None:
                return _confirmation(order, order.to, await _call(self._migrate, order))
            if self._stop is None:
                _log.warning(
                    "%s: refusing its eviction (%s), as no `stop` was given",
                    quoted(workload),
                    order.reason,
                )
                raise Declined("this provisioner was given no way to stop a workload")
            await _call(self._stop, order)
            return WorkloadStopped(workload=workload, attempt=attempt)
        except Declined as declined:
            text = "".join(c if c.isprintable() else " " for c in str(declined)[-_REFUSAL_LENGTH:])
            final = declined.final and isinstance(order, WorkloadPlaced)
            return WorkloadRefused(
                workload=workload,
                attempt=attempt,
                message=text,
                final=final,
                resources=_size(order),
            )

    async def _resized(self, order: WorkloadResizing) -> WorkloadProvisioned:
        if self._resize is None:
            _log.warning(
                "%s: refusing its resize, as no `resize` was given", quoted(order.workload)
            )
            raise Declined("this provisioner was given no way to resize a workload")
        await _call(self._resize, order)
        confirmation = _confirmation(order, order.target, None)
        return replace(confirmation, resources=_size(order))

    async def _as_of_now(
        self, order: _Order, outcome: ProvisioningMessage
    ) -> ProvisioningMessage | None:
        """What is left to say of a call, during which a migrator or a report may have moved things.

        Billet would read a late refusal as a refusal to create, and have a second copy made. It
        would read a late confirmation as a drift back to the old target.
        """
        is_refusal = isinstance(outcome, WorkloadRefused)
        if isinstance(order, WorkloadPlaced):
            # Most creations meet no other order, and are spared the query.
            may_be_late = not is_refusal and subjects.workload_key(order.workload) in self._latest
        else:
            may_be_late = is_refusal or isinstance(order, WorkloadResizing)
        now = await self._show(order.workload) if may_be_late else None
        if now is None or now.attempt != order.attempt:
            return outcome
        if isinstance(outcome, WorkloadProvisioned):
            has_moved = outcome.target and now.target not in (None, outcome.target)
            return replace(outcome, target=now.target, devices={}) if has_moved else outcome
        if isinstance(order, WorkloadEvicting):
            return outcome if (now.phase, now.to) == (order.phase, order.to) else None
        return outcome if any(one.reason is None for one in now.resizes) else None

    async def _send_outcome(self, order: _Order, outcome: ProvisioningMessage) -> None:
        if (current := await self._as_of_now(order, outcome)) is None:
            _log.info("%s: its refusal is not sent, as that order is over", quoted(order.workload))
            return
        answer = await self._sender.send(current)
        was_refused = isinstance(order, WorkloadPlaced) and isinstance(outcome, WorkloadRefused)
        if was_refused and isinstance(answer, WorkloadPlaced) and answer.attempt == order.attempt:
            # An eviction began meanwhile, so the refusal was read as "it will not stop".
            await self._sender.send(WorkloadStopped(workload=order.workload, attempt=order.attempt))


class _Migrator(_Provisioner):
    _ROLE, _WORK = "migrator", "migrating"
    _consumer_of = staticmethod(migrator_consumer)

    def __init__(self, client: Client, migrate: Evict) -> None:
        # It takes no order but a move, so `create` is never called.
        super().__init__(client, create=lambda _: None, stop=None, migrate=migrate, resize=None)

    async def _is_own(self, order: _Order | _Reminder) -> bool:
        return _is_move(order)

    def _leave_unresolved(self, order: _Order) -> None:
        self._look_again_later(order)


def _is_move(order: _Order | _Reminder) -> TypeGuard[WorkloadEvicting]:
    return isinstance(order, WorkloadEvicting) and order.to is not None


def _confirmation(order: _Order, target: str | None, result: object) -> WorkloadProvisioned:
    """Any other result is ignored: a function may well pass on what some API returned to it."""
    actual = result if isinstance(result, Provisioned) else Provisioned()
    return WorkloadProvisioned(
        workload=order.workload,
        attempt=order.attempt,
        shard=actual.shard,
        target=target if actual.shard is None else None,
        devices={resource: list(map(str, names)) for resource, names in actual.devices.items()},
    )


def _size(order: _Order) -> Resources:
    """An answer names the size only of a resize, which Billet tells from other orders by that."""
    return dict(order.resources) if isinstance(order, WorkloadResizing) else {}


def _still_applies(order: _Order, event: AnyWorkloadEvent) -> bool:
    if event.seq <= order.seq:
        return True
    if isinstance(order, WorkloadResizing):
        is_over = isinstance(event, WorkloadResizing | WorkloadResized)
        is_there = event.phase in ("placed", "running", "evicting")
        return event.attempt == order.attempt and is_there and not is_over
    return event.attempt == order.attempt and event.phase in (order.phase, "evicting")


async def _call(function: Callable[[Any], object], order: _Order) -> object:
    if inspect.iscoroutinefunction(function):
        return await function(order)
    result = await asyncio.to_thread(function, order)
    return await result if inspect.isawaitable(result) else result
