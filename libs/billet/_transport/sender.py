"""Sends messages in order, and again with the same ref, until each is answered.

It needs no JetStream API, only the right to publish the message and to subscribe to the events
that can answer it.
"""

import asyncio
import contextlib
import itertools
import time
import uuid
from collections import Counter, deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from dataclasses import dataclass, field

import msgspec
import nats.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from billet import limits, messages, subjects
from billet._transport.jetstream import ApiError
from billet._transport.nats_client import TICK_S, Connection
from billet.errors import Unavailable, invalid, quoted, too_large
from billet.events import AnyEvent, CapacityUpdated, ConfigApplied, InputRejected, decode_event

_WINDOW = 2048
_WINDOW_BYTES = 8 * 1024 * 1024
_RESEND_UNSTORED_S = 1.0
_RESEND_STORED_S = 5.0
"""The first pause for a message that NATS has stored. Each later one is twice as long."""
_LONGEST_RESEND_S = 30.0
_NO_STREAM_S = 3.0
_NO_STREAM = "NATS has no stream for it; run `billet migrate`, or start Billet with `billet up`"

_EVERYTHING = ("pool", "*")
"""What a pool's removal is about."""

WORKLOAD_ANSWERS = ("workload.*", "input.*")


@dataclass(frozen=True, slots=True)
class PreparedMessage:
    """A message that is ready to send. `about` names the thing whose state it sets."""

    subject: str
    data: bytes
    ref: str
    stream: str
    about: tuple[str, str]
    answers: tuple[str, ...]

    def is_answered_by(self, event: AnyEvent) -> bool:
        """An event with the same ref may be another sender's, and about something else."""
        kind, name = self.about
        if isinstance(event, InputRejected) and event.subject != self.subject:
            return False
        if isinstance(event, CapacityUpdated):
            return self.subject == subjects.report(event.pool, event.target)
        if isinstance(event, ConfigApplied):
            return event.kind == kind and (kind == "pool" or event.name == name)
        workload: str | None = getattr(event, "workload", None)
        return workload is None or self.about == ("workload", subjects.workload_key(workload))


def prepare(
    message: messages.Message, pool: str, *, target: str | None = None, ref: str | None = None
) -> PreparedMessage:
    """Raises `Rejected` for what NATS could not carry. The services check everything else."""
    subject = messages.subject_for(message, pool, target=target)
    data, ref = encoded(message), _checked(ref) if ref is not None else uuid.uuid4().hex
    if len(data) > limits.MESSAGE_BYTES:
        raise too_large(
            f"the message has {len(data):,} bytes, over the limit of "
            f"{limits.MESSAGE_BYTES // 1024} KiB; make it smaller"
        )
    answers: tuple[str, ...] = WORKLOAD_ANSWERS
    if isinstance(message, messages.CapacityReported):
        stream, about = subjects.REPORTS_STREAM, ("report", subject)
        answers = ("capacity.updated", "input.*")
    elif isinstance(message, messages.ConfigMessage):
        kind = str(message.__struct_config__.tag).partition(".")[0]
        stream, about = subjects.INTENTS_STREAM, (kind, getattr(message, "name", "").lower())
        if isinstance(message, messages.PoolRemoved):
            about = _EVERYTHING
        answers = ("config.applied", "input.*")
    else:
        stream, about = (
            subjects.INTENTS_STREAM,
            ("workload", subjects.workload_key(message.workload)),
        )
        if isinstance(message, messages.ProvisioningMessage):
            stream, answers = subjects.PROVISIONING_STREAM, (*answers, "probe.cancelled")
    return PreparedMessage(subject, data, ref, stream, about, answers)


def encoded(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except (TypeError, UnicodeError) as error:
        raise invalid(f"this cannot be written as JSON: {error}") from None


def trace_headers() -> dict[str, str]:
    """The `traceparent` of the caller's current span, if there is one."""
    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return headers


def _checked(ref: str) -> str:
    if len(ref) > limits.REF_LENGTH:
        raise too_large(f"the ref is too long; use up to {limits.REF_LENGTH} characters")
    if not ref or not ref.isprintable() or ref != ref.strip():
        raise invalid(f"{quoted(ref)} is not a ref; use printable text with no space at its ends")
    return ref


class _EventKeys(msgspec.Struct):
    ref: str | None = None
    workload: str | None = None


class _PubAck(msgspec.Struct):
    error: ApiError | None = None


_EVENT_KEYS = msgspec.json.Decoder(_EventKeys)
_PUB_ACK = msgspec.json.Decoder(_PubAck)

_Listener = Callable[[AnyEvent], None]


@dataclass(slots=True)
class _Pending:
    prepared: PreparedMessage
    number: int
    answer: asyncio.Future[AnyEvent]
    stored: bool = False
    refusal: str | None = None

    def on_answer(self, event: AnyEvent) -> None:
        if not self.answer.done() and self.prepared.is_answered_by(event):
            self.answer.set_result(event)


@dataclass(slots=True)
class _Window:
    """The messages of one `send_all` that have no answer yet, oldest first."""

    headers: dict[str, str]
    reconnects: int
    began: float
    subjects: set[str] = field(default_factory=set)
    pending: deque[_Pending] = field(default_factory=deque)
    about: set[tuple[str, str]] = field(default_factory=set)
    size: int = 0

    def add(self, message: _Pending) -> None:
        self.pending.append(message)
        self.about.add(message.prepared.about)
        self.size += len(message.prepared.data)

    def remove_oldest(self) -> _Pending:
        message = self.pending.popleft()
        self.about.remove(message.prepared.about)
        self.size -= len(message.prepared.data)
        return message

    def admits(self, prepared: PreparedMessage) -> bool:
        if not self.pending:
            return True
        oldest = self.pending[0]
        return (
            len(self.pending) < _WINDOW
            and self.size < _WINDOW_BYTES
            and not oldest.refusal
            # Streams are read by different services, so order holds only within one.
            and prepared.stream == oldest.prepared.stream
            # Otherwise a resend of the earlier message could undo this one.
            and prepared.about not in self.about
            and _EVERYTHING not in (prepared.about, oldest.prepared.about)
        )


class Sender:
    """Sends to one pool. Callers share its subscriptions, which end when no caller waits."""

    def __init__(self, connection: Connection, pool: str) -> None:
        self._connection = connection
        self._pool = pool
        self._inbox = connection.new_inbox()
        self._acks = f"{self._inbox}.*"
        self._numbers = itertools.count()
        self._pending: dict[int, _Pending] = {}
        self._listeners: dict[tuple[str, str | None], list[_Listener]] = {}
        self._subscriptions: dict[str, Subscription] = {}
        self._users: Counter[str] = Counter()
        self._subscribing = asyncio.Lock()
        self._has_stored = False

    async def send_all(
        self, batch: Iterable[PreparedMessage], *, timeout_s: float | None
    ) -> AsyncGenerator[AnyEvent, None]:
        """Yield each message's answer, in order. Raises `Unavailable` if one takes `timeout_s`."""
        window = _Window(trace_headers(), self._connection.reconnects, time.monotonic())
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._abandon, window)
            for prepared in batch:
                while not window.admits(prepared):
                    yield await self._oldest_answer(window, timeout_s)
                if prepared.subject not in window.subjects:
                    wanted = {subjects.event(self._pool, kind) for kind in prepared.answers}
                    wanted.add(self._acks)
                    for subject in wanted - window.subjects:
                        await stack.enter_async_context(self._subscribed(subject))
                    window.subjects |= {prepared.subject, *wanted}
                await self._publish(self._add(prepared, window), window)
            while window.pending:
                yield await self._oldest_answer(window, timeout_s)

    @contextlib.asynccontextmanager
    async def watching(self, workload: str, listener: _Listener) -> AsyncIterator[None]:
        """Pass the events that name a workload to `listener`."""
        key = ("workload", subjects.workload_key(workload))
        self._listeners.setdefault(key, []).append(listener)
        try:
            async with self._subscribed(subjects.event(self._pool, "workload.*")):
                yield
        finally:
            self._forget(key, listener)

    def _add(self, prepared: PreparedMessage, window: _Window) -> _Pending:
        message = _Pending(prepared, next(self._numbers), asyncio.Future())
        self._pending[message.number] = message
        self._listeners.setdefault(("ref", prepared.ref), []).append(message.on_answer)
        window.add(message)
        return message

    def _remove_oldest(self, window: _Window) -> None:
        message = window.remove_oldest()
        del self._pending[message.number]
        self._forget(("ref", message.prepared.ref), message.on_answer)

    def _abandon(self, window: _Window) -> None:
        while window.pending:
            self._remove_oldest(window)

    def _forget(self, key: tuple[str, str], listener: _Listener) -> None:
        self._listeners[key].remove(listener)
        if not self._listeners[key]:
            del self._listeners[key]

    async def _publish(self, message: _Pending, window: _Window) -> None:
        # While disconnected, nats-py would buffer it and send it after the caller has given up.
        if self._connection.is_connected and self._connection.reconnects == window.reconnects:
            prepared = message.prepared
            headers = {subjects.REF_HEADER: prepared.ref, **window.headers}
            reply = f"{self._inbox}.{message.number}"
            try:
                await self._connection.publish(prepared.subject, prepared.data, reply, headers)
            except nats.errors.MaxPayloadError:
                raise too_large("the message is over this NATS server's max_payload") from None

    async def _oldest_answer(self, window: _Window, timeout_s: float | None) -> AnyEvent:
        oldest = window.pending[0]
        began = sent = time.monotonic()
        stored_pause_s = _RESEND_STORED_S
        while not oldest.answer.done():
            await asyncio.wait([oldest.answer], timeout=TICK_S)
            if oldest.answer.done():
                break
            now = time.monotonic()
            self._connection.check(*window.subjects, since=window.began)
            if timeout_s is not None:
                never_set_up = oldest.refusal == _NO_STREAM and not self._has_stored
                if now - began >= (min(timeout_s, _NO_STREAM_S) if never_set_up else timeout_s):
                    raise Unavailable(f"no answer in {now - began:.0f} s: {self._cause(oldest)}")
            is_due = now - sent >= (stored_pause_s if oldest.stored else _RESEND_UNSTORED_S)
            if is_due or self._connection.reconnects != window.reconnects:
                sent, doubled_s = now, min(2 * stored_pause_s, _LONGEST_RESEND_S)
                stored_pause_s = doubled_s if oldest.stored else _RESEND_STORED_S
                await self._resend(window)
        self._remove_oldest(window)
        return oldest.answer.result()

    async def _resend(self, window: _Window) -> None:
        window.reconnects = self._connection.reconnects
        for message in window.pending:
            if not message.answer.done():
                await self._publish(message, window)

    def _cause(self, message: _Pending) -> str:
        if not self._connection.is_connected:
            return "the connection to NATS is lost; check that the server runs, and send it again"
        if message.stored:
            return (
                "NATS holds the message, and Billet will apply it when it can; "
                "check that its services run, with `billet doctor`"
            )
        return message.refusal or "NATS did not store the message; check it with `billet doctor`"

    @contextlib.asynccontextmanager
    async def _subscribed(self, subject: str) -> AsyncIterator[None]:
        self._connection.raise_if_closed()
        self._users[subject] += 1
        try:
            async with self._subscribing:
                if subject not in self._subscriptions:
                    callback = self._on_ack if subject == self._acks else self._on_event
                    self._subscriptions[subject] = await self._connection.subscribe(
                        subject, cb=callback
                    )
            yield
        finally:
            self._users[subject] -= 1
            if not self._users[subject] and subject in self._subscriptions:
                with contextlib.suppress(nats.errors.Error):
                    await self._subscriptions.pop(subject).unsubscribe()

    async def _on_ack(self, ack: Msg) -> None:
        if (message := self._pending.get(int(ack.subject.rpartition(".")[2]))) is None:
            return
        if not ack.data:
            message.refusal = _NO_STREAM
        elif error := _PUB_ACK.decode(ack.data).error:
            message.refusal = f"NATS refused it ({error.description}); check with `billet doctor`"
        else:
            message.stored, message.refusal, self._has_stored = True, None, True

    async def _on_event(self, message: Msg) -> None:
        keys = _EVENT_KEYS.decode(message.data)
        listeners = self._listeners.get(("ref", keys.ref), [])
        if keys.workload is not None:
            key = ("workload", subjects.workload_key(keys.workload))
            listeners = listeners + self._listeners.get(key, [])
        if listeners and (event := decode_event(message.data)):
            for listener in listeners:
                listener(event)
