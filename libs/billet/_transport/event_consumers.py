"""JetStream consumers of the event stream, made so that NATS permissions can restrict them.

Each is created through the API subject that carries its name and its filter, and the names are
fixed by the pool. So a role can be given exactly its own consumer of its own pool's events.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from datetime import datetime
from functools import partial
from typing import Any, Literal

import msgspec
from nats.aio.msg import Msg

from billet import subjects
from billet._transport import jetstream
from billet._transport.inbox import Inbox, status_of
from billet._transport.nats_client import TICK_S, Connection
from billet._transport.retry import FailedAttempt, retry
from billet.errors import Forbidden, Unavailable

SECOND_NS = 10**9

_API_S = 5.0
_NO_ANSWER = "JetStream does not answer; check NATS with `billet doctor`"
_NO_JETSTREAM = "this NATS server runs no JetStream; start Billet with `billet up`"
_HISTORY_PAGE = 5000


def history_consumer(pool: str) -> str:
    return f"history-{subjects.pool_name(pool)}"


def provisioner_consumer(pool: str) -> str:
    return f"provisioner-{subjects.pool_name(pool)}"


def migrator_consumer(pool: str) -> str:
    return f"migrator-{subjects.pool_name(pool)}"


async def has_migrator(connection: Connection, pool: str) -> bool:
    """A migrator's consumer stays when it stops, so this is also true while it restarts."""
    endpoint = f"CONSUMER.INFO.{subjects.EVENTS_STREAM}.{migrator_consumer(pool)}"
    try:
        return await jetstream.call_if_found(connection, endpoint) is not None
    except Forbidden:
        return False  # The role is from before there were migrators, so it allows no migrator.


async def retire_migrator(connection: Connection, pool: str) -> bool:
    """Returns whether the pool had one. Raises `ConsumerInUse` if it still runs."""
    consumer = f"{subjects.EVENTS_STREAM}.{migrator_consumer(pool)}"
    if (state := await jetstream.call_if_found(connection, f"CONSUMER.INFO.{consumer}")) is None:
        return False
    if state.get("push_bound"):
        raise ConsumerInUse(f"a migrator still runs in the pool {pool}; stop it first")
    await jetstream.call_if_found(connection, f"CONSUMER.DELETE.{consumer}")
    return True


def api_subject(verb: str, consumer: str) -> str:
    return f"{jetstream.API_PREFIX}CONSUMER.{verb}.{subjects.EVENTS_STREAM}.{consumer}"


class ConsumerInUse(Unavailable):
    """Another client is reading from the consumer of that name."""


class _NotSetUp(Unavailable):
    """There is no stream to read, and trying again soon will not change that."""


class _Delivered(msgspec.Struct):
    consumer_seq: int = 0


class ConsumerState(msgspec.Struct):
    num_pending: int = 0
    delivered: _Delivered = msgspec.field(default_factory=_Delivered)
    error: jetstream.ApiError | None = None


async def create_consumer(
    connection: Connection, name: str, subject: str, **config: Any
) -> ConsumerState:
    """Create a consumer, or find it as it was. Raises `Unavailable` if NATS will not."""
    request = {
        "stream_name": subjects.EVENTS_STREAM,
        "config": {"name": name, "filter_subject": subject, **config},
    }
    endpoint = f"CONSUMER.CREATE.{subjects.EVENTS_STREAM}.{name}.{subject}"
    try:
        reply = await jetstream.call(connection, endpoint, request, timeout_s=_API_S)
    except jetstream.NoAnswer as error:
        if error.timed_out:
            raise Unavailable(_NO_ANSWER) from None
        raise _NotSetUp(_NO_JETSTREAM) from None
    except jetstream.Refused as error:
        if error.code == jetstream.STREAM_NOT_FOUND:
            raise _NotSetUp("NATS has no stream of events; run `billet migrate`") from None
        kind = ConsumerInUse if error.code in jetstream.CONSUMER_IN_USE else Unavailable
        raise kind(f"cannot read the stored events ({error.description}); try again") from None
    return msgspec.convert(reply, ConsumerState)


async def stored_events(
    connection: Connection,
    pool: str,
    event_type: str,
    since: datetime | Literal["last"],
    *,
    timeout_s: float | None,
    page_size: int | None = None,
) -> AsyncGenerator[Msg, None]:
    """The events that the stream has stored since a time, or from its last, up to its present end.

    A pool's readers take turns at one consumer name, each for as long as one page takes.
    """
    start: dict[str, Any] = {"deliver_policy": "by_start_time", "opt_start_time": since}
    if since == "last":
        start = {"deliver_policy": "last"}
    page_size = page_size or _HISTORY_PAGE

    def give_up_in_time(failure: FailedAttempt) -> None:
        connection.raise_if_closed()
        is_permanent = isinstance(failure.error, _NotSetUp)
        if timeout_s is not None and (is_permanent or failure.elapsed_s > timeout_s):
            raise failure.error

    while True:
        attempt = partial(_page, connection, pool, event_type, start, page_size)
        page = await retry(attempt, Unavailable, give_up_in_time, pause_s=TICK_S, jitter=True)
        for message in page:
            yield message
        if len(page) < page_size:
            return
        after = page[-1].metadata.sequence.stream + 1
        start = {"deliver_policy": "by_start_sequence", "opt_start_seq": after}


async def _page(
    connection: Connection, pool: str, event_type: str, start: dict[str, Any], size: int
) -> list[Msg]:
    name = history_consumer(pool)
    async with Inbox.open(connection) as inbox:
        # Events are pushed to this reader's inbox and never acknowledged, so delivery stops after
        # one page. NATS lets no other reader take the name until this one has gone.
        state = await create_consumer(
            connection,
            name,
            subjects.event(pool, event_type),
            deliver_subject=inbox.subject,
            ack_policy="all",
            ack_wait=3600 * SECOND_NS,
            max_ack_pending=size,
            idle_heartbeat=SECOND_NS // 2,
            inactive_threshold=2 * SECOND_NS,
            mem_storage=True,
            num_replicas=1,
            **start,
        )
        try:
            has_events = state.num_pending or state.delivered.consumer_seq
            return await _read_page(inbox, size) if has_events else []
        finally:
            with contextlib.suppress(Unavailable):
                endpoint = f"CONSUMER.DELETE.{subjects.EVENTS_STREAM}.{name}"
                await jetstream.call(connection, endpoint, timeout_s=_API_S)


async def _read_page(inbox: Inbox, size: int) -> list[Msg]:
    page: list[Msg] = []
    with contextlib.suppress(TimeoutError):
        while True:
            async with asyncio.timeout(_API_S):
                message = await inbox.next()
            if status_of(message):
                # `num_pending` can overcount, so a heartbeat may be the only sign of the end.
                if (message.headers or {}).get("Nats-Last-Consumer") == str(len(page)):
                    return page
                break
            if message.metadata.sequence.consumer != len(page) + 1:
                break
            page.append(message)
            if len(page) == size or not message.metadata.num_pending:
                return page
    raise Unavailable("the stored events did not all arrive; try again")
