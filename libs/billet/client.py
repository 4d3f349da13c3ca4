"""The client of one pool."""

import asyncio
import contextlib
import math
import os
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from billet import connection, limits, queries, subjects
from billet._transport import query_parts
from billet._transport.follower import BACKLOG, EPOCH, Follower
from billet._transport.nats_client import TICK_S
from billet._transport.sender import PreparedMessage, Sender, encoded, prepare
from billet.connection import Connection
from billet.errors import BilletError, Rejected, Unavailable, invalid, quoted
from billet.events import (
    AnyEvent,
    AnyWorkloadEvent,
    InputRejected,
    WorkloadEvent,
    WorkloadWaiting,
    decode_event,
)
from billet.messages import (
    CapacityReported,
    ConfigMessage,
    Message,
    PodSet,
    PoolRemoved,
    TargetFailed,
    WorkloadDeleted,
    WorkloadMoveRequested,
    WorkloadRequested,
    WorkloadResizeRequested,
)
from billet.quantities import Duration, Quantity
from billet.questions import Questions

Reply = TypeVar("Reply")

DEFAULT_TIMEOUT_S = 30.0

_ASK_AGAIN_S = 60.0
_LOOK_AGAIN_S = 2.0
_EVENT_TYPE = re.compile(r">|(?:[a-z_]+|\*)\.(?:[a-z_]+|\*|>)")


class _Page(msgspec.Struct):
    workloads: list[msgspec.Raw]
    next: str | None = None


class Client(Questions):
    """Sends to one pool and reads its events. Get one from `billet.connect`.

    Every message is sent again, with the same ref, until it is answered; an answered message is
    safe in Postgres. Calls may run side by side, and continue the caller's OpenTelemetry trace.
    Each raises `Rejected` if Billet refuses, `Forbidden` if NATS does, and `Unavailable` after
    `timeout_s` without an answer (None: never).
    """

    def __init__(
        self,
        connection: Connection,
        pool: str = subjects.DEFAULT_POOL,
        *,
        timeout_s: float | None = DEFAULT_TIMEOUT_S,
    ) -> None:
        self.connection = connection
        self.pool = subjects.pool_name(pool)
        self.timeout_s = timeout_s
        self._sender = Sender(connection, pool)

    async def place(
        self,
        workload: str | WorkloadRequested,
        resources: Mapping[str, Quantity] | None = None,
        *,
        pods: Sequence[PodSet] | None = None,
        duration: Duration | None = None,
        wait_timeout: Duration | None = None,
        wait: bool = False,
        ref: str | None = None,
        longest_wait_s: float = math.inf,
    ) -> AnyWorkloadEvent:
        """Ask for a place, by ID and size or with a whole request. Returns the workload's state.

        Its size is `resources` plus all its `pods`. It returns after Billet's first try, so never
        with the reason `queued`. With `wait`, it waits until the workload has a place or is
        released, or else returns its state after `longest_wait_s`. The workload then stays in
        line. To have Billet release it after a while, give a `wait_timeout`.
        """
        request = WorkloadRequested(workload=workload) if isinstance(workload, str) else workload
        if resources is not None:
            request = replace(request, resources=dict(resources))
        if pods is not None:
            request = replace(request, pods=list(pods))
        if duration is not None:
            request = replace(request, duration=duration)
        if wait_timeout is not None:
            request = replace(request, wait_timeout=wait_timeout)
        prepared = prepare(request, self.pool, ref=ref)
        events: asyncio.Queue[AnyEvent] = asyncio.Queue()
        async with self._sender.watching(request.workload, events.put_nowait):
            reconnects, asked = self.connection.reconnects, time.monotonic()
            state = _state_in(await self._send(prepared))
            answered = time.monotonic()
            give_up_at = asked + longest_wait_s if wait else math.inf
            while not (_is_decided(state) if wait else _was_tried(state)):
                if (now := time.monotonic()) >= give_up_at:
                    break
                self.connection.raise_if_closed()
                if not wait and self.timeout_s is not None and now - answered > self.timeout_s:
                    raise Unavailable(
                        f"{quoted(request.workload)} is in line, but was not tried in "
                        f"{self.timeout_s:g} s; look later with `billet show`"
                    )
                if reconnects != self.connection.reconnects or now - asked > _ASK_AGAIN_S:
                    # An event may have been missed. A repeated ref only repeats the answer.
                    reconnects, asked = self.connection.reconnects, now
                    is_endless = wait and give_up_at == math.inf
                    events.put_nowait(await self._send(prepared, forever=is_endless))
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(TICK_S, give_up_at - now)):
                        event = await events.get()
                    if isinstance(event, WorkloadEvent) and event.seq > state.seq:
                        state = event
            return state

    async def release(self, workload: str, *, ref: str | None = None) -> AnyWorkloadEvent:
        """Say that a workload is gone, or will never be created. An unknown ID is no error."""
        return _state_in(await self.send(WorkloadDeleted(workload=workload), ref=ref))

    async def resize(
        self, workload: str, resources: Mapping[str, Quantity], *, ref: str | None = None
    ) -> AnyWorkloadEvent:
        """Ask for a new amount of each resource that is named. The others stay as they are.

        The answer is `workload.resizing`, `workload.evicting` if it must move to grow,
        `workload.resize_waiting`, or `workload.resized` if it has that size already. A workload
        with no place only changes its request, and is answered as by `place`.
        """
        request = WorkloadResizeRequested(workload=workload, resources=dict(resources))
        return _state_in(await self.send(request, ref=ref))

    async def move(
        self, workload: str, to: str | None = None, *, ref: str | None = None
    ) -> AnyWorkloadEvent:
        """Start a move to this target, or else to the best one, even if it is not `movable`.

        The answer is `workload.evicting`, or its state if it is there already. A move does not
        wait for room: it raises `Rejected` (`no_room`) with the causes.
        """
        return _state_in(await self.send(WorkloadMoveRequested(workload=workload, to=to), ref=ref))

    async def move_all(self, moves: Iterable[queries.Move]) -> list[AnyEvent]:
        """Request the moves of a `rebalance` at once, in order, and return the answers.

        One that `follows` another goes with that one, and has no answer of its own. A rejection
        is returned as `input.rejected`, and the rest are requested.
        """
        requests = [
            WorkloadMoveRequested(workload=move.workload, to=move.to)
            for move in moves
            if move.follows is None
        ]
        return [answer async for answer in self.send_all(requests)]

    async def settled(self, workload: str) -> queries.Shown:
        """Wait, with no limit, until it has no resize, move or creation pending. Returns `show`.

        Look at its `resources` and `target` then, because a refusal also ends a resize or a move.
        It does not wait for a workload to get a place. Once it has begun, it waits out any outage.
        """
        changed = asyncio.Event()
        async with self._sender.watching(workload, lambda _: changed.set()):
            shown = await self.show(workload)
            while _is_changing(shown):
                # An event can be missed, so it only makes the next look come sooner.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_AGAIN_S):
                        await changed.wait()
                changed.clear()
                self.connection.raise_if_closed()
                with contextlib.suppress(Unavailable):
                    shown = await self.show(workload)
            return shown

    async def failover(self, target: str, *, ref: str | None = None) -> AnyEvent:
        """Say that a target is really down, so that its workloads are placed again.

        Billet cannot check this. If the target only looks dead, its workloads will run twice.
        """
        return await self.send(TargetFailed(name=target), ref=ref)

    async def report(self, target: str, report: CapacityReported) -> AnyEvent:
        """Send a whole snapshot of a target. The answer is `capacity.updated`."""
        return await self.send(report, target=target)

    async def configure(self, *messages: ConfigMessage) -> None:
        """Configure, cordon, pause or remove, one message at a time. A rejection stops it."""
        for message in messages:
            await self.send(message)

    async def remove_pool(self, *, force: bool = False, ref: str | None = None) -> AnyEvent:
        """Release every workload, and delete all that Billet knows of this pool.

        Without `force`, it raises `Rejected` (`in_use`) while a workload holds a target. It
        destroys nothing on the targets. A later message or report makes a new, empty pool.
        """
        return await self.send(PoolRemoved(force=force), ref=ref)

    async def send(
        self, message: Message, *, target: str | None = None, ref: str | None = None
    ) -> AnyEvent:
        """Send any message, and return the event that answers it. A report needs its `target`.

        Give your own `ref` to repeat a call safely, even from another process.
        """
        return await self._send(prepare(message, self.pool, target=target, ref=ref))

    def send_all(
        self, messages: Iterable[Message | tuple[str, CapacityReported]]
    ) -> AsyncGenerator[AnyEvent, None]:
        """Send many messages in order, and yield each one's answer. Pair a report with its target.

        Thousands are in flight at once. A message waits for all earlier answers if it goes to
        another stream, and for the answer to an earlier message about the same thing. A pool's
        removal is sent alone. A rejection is yielded as `input.rejected`, and the rest are sent.
        """
        batch = [
            prepare(one[1], self.pool, target=one[0])
            if isinstance(one, tuple)
            else prepare(one, self.pool)
            for one in messages
        ]
        return self._sender.send_all(batch, timeout_s=self.timeout_s)

    @contextlib.asynccontextmanager
    async def events(
        self,
        event_type: str = ">",
        *,
        since: datetime | None = None,
        follow: bool = True,
        after: int | None = None,
        backlog: int = BACKLOG,
    ) -> AsyncIterator[AsyncIterator[AnyEvent]]:
        """The pool's events from the moment that the block is entered, or those stored `since`.

            async with client.events("workload.*") as events:
                async for event in events: ...

        What is missed while disconnected, or by a slow reader, is read back from the stream.
        Without `follow` it ends after the stored events: all of them, if `since` is not given.

        To resume, give the `seq` of the last event that you had as `after`, in place of `since`.
        It raises `Rejected` (`expired`) if the stream no longer reaches back to that event.
        At most `backlog` live events are kept in memory for a slow reader.
        """
        if not _EVENT_TYPE.fullmatch(event_type):
            raise invalid(
                f"{quoted(event_type)} is no event type; try workload.placed or workload.*"
            )
        if since is not None:
            since = max(EPOCH, since.astimezone(UTC))
        elif not follow:
            since = EPOCH
        follower = Follower(self.connection, self.pool, event_type, self.timeout_s, backlog)
        if after is not None:
            since = await follower.resume_after(after) if after else EPOCH
        async with (
            follower.subscribed() if follow else contextlib.nullcontext(),
            contextlib.aclosing(follower.events(since, follow)) as events,
        ):
            yield events

    async def latest_seq(self) -> int:
        """The `seq` of the pool's latest stored event, or 0. Give it to `events` as `after`."""
        return await Follower(self.connection, self.pool, ">", self.timeout_s).latest_seq()

    async def workloads(self) -> AsyncIterator[AnyWorkloadEvent]:
        """Every workload's state, as the event for its phase. Released ones stay for a while."""
        after = None
        while True:
            page = await self.query("workloads", {"limit": limits.PAGE_SIZE, "after": after}, _Page)
            for raw in page.workloads:
                if isinstance(state := decode_event(bytes(raw)), WorkloadEvent):
                    yield state
            if (after := page.next) is None:
                return

    async def state(self, workload: str) -> AnyWorkloadEvent:
        """One workload's state, as the event for its phase. Raises `Rejected` for an unknown ID."""
        page = await self.query("workloads", {"workload": workload}, queries.WorkloadsPage)
        if not page.workloads:
            raise Rejected("unknown_workload", f"workload {quoted(workload)} is unknown")
        return page.workloads[0]

    async def query(self, name: str, request: object, reply_type: type[Reply]) -> Reply:
        """Ask the query service. A large request or reply goes in parts."""
        reply = await query_parts.ask(
            self.connection, self.pool, name, encoded(request), timeout_s=self.timeout_s
        )
        try:
            return msgspec.json.decode(reply, type=reply_type)
        except msgspec.DecodeError as error:
            raise BilletError(
                f"cannot read the reply to `{name}` ({error}); use the server's version of billet"
            ) from None

    async def _send(self, prepared: PreparedMessage, *, forever: bool = False) -> AnyEvent:
        delivery = self._sender.send_all([prepared], timeout_s=None if forever else self.timeout_s)
        [answer] = [event async for event in delivery]
        if isinstance(answer, InputRejected):
            raise Rejected(answer.reason, answer.message)
        return answer


@contextlib.asynccontextmanager
async def connect(
    url: str | None = None,
    *,
    pool: str | None = None,
    name: str = "billet",
    timeout_s: float | None = DEFAULT_TIMEOUT_S,
    wait_for_server: bool = False,
) -> AsyncIterator[Client]:
    """A client of `pool` (else BILLET_POOL, else `default`) at `url` (else BILLET_NATS_URL).

    `name` labels the connection in NATS. With no server it raises `Unavailable` at once, unless
    `wait_for_server` is set. Once open, it outlasts any outage.
    """
    pool = subjects.pool_name(pool or os.environ.get("BILLET_POOL") or subjects.DEFAULT_POOL)
    opened = await connection.connect(url, name=name, wait_for_server=wait_for_server)
    try:
        yield Client(opened, pool, timeout_s=timeout_s)
    finally:
        # Closing flushes, and the socket may be gone.
        with contextlib.suppress(OSError, RuntimeError):
            await opened.close()


def _state_in(answer: AnyEvent) -> AnyWorkloadEvent:
    if not isinstance(answer, WorkloadEvent):
        raise BilletError(f"the answer was {answer.type}; use a ref that no other message has")
    return answer


def _was_tried(state: AnyWorkloadEvent) -> bool:
    return not (isinstance(state, WorkloadWaiting) and state.reason == "queued")


def _is_changing(shown: queries.Shown) -> bool:
    is_being_created = shown.phase == "placed" and not shown.reality.confirmed
    return bool(shown.resizes) or shown.phase == "evicting" or is_being_created


def _is_decided(state: AnyWorkloadEvent) -> bool:
    return state.phase in ("placed", "running", "evicting", "released")
