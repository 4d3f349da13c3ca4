"""Both sides of the query transport: request and reply, in parts when either is large.

A small query is one JSON request and one JSON reply. A larger body is cut into parts, each with
the header `Billet-Part: <number>/<count>`. A reply's parts all go to the same inbox. A request's
first part goes to the query's subject; the replica that takes it replies `{"upload": token}`,
and the rest go one by one to `billet.v1.query.<pool>.upload.<token>`, which only that replica
reads. The reply to the last part is the answer.

NATS does not tell a server when an asker leaves, so an asker may say so in a header. With
`Billet-Timeout`, the query is stopped after that many seconds. With `Billet-Ping`, the replica
sends an empty request to the inbox each second, and stops once NATS says that nobody listens there.
"""

import asyncio
import contextlib
import logging
import re
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import msgspec
import nats.errors
from nats.aio.msg import Msg

from billet import limits, subjects
from billet._transport.inbox import Inbox, status_of
from billet._transport.nats_client import INBOX_PREFIX, TICK_S, Connection, subscribed
from billet._transport.retry import FailedAttempt, retry
from billet._transport.sender import trace_headers
from billet.errors import BilletError, Rejected, Unavailable, invalid, too_large
from billet.queries import Failure

PART_HEADER = "Billet-Part"
TIMEOUT_HEADER = "Billet-Timeout"
PING_HEADER = "Billet-Ping"
PART_BYTES = limits.MESSAGE_BYTES - 1024
BODY_BYTES = 64 * 1024 * 1024
UNAVAILABLE = "unavailable"
"""The `error` of a query that may succeed if it is asked again."""

_MOST_PARTS = -(-BODY_BYTES // PART_BYTES)
_MOST_HELD_BYTES = 4 * BODY_BYTES
_MOST_UPLOADS = 64
_UPLOAD_IDLE_S = 30.0
_MOST_RUNNING = 256
_EACH_POOL_MAY_RUN = 4
"""A pool may run this many even if other pools fill the replica, up to twice its limit in all."""
_PING_EVERY_S = 1.0
_LONGEST_QUERY_S = 600.0
_RETRY_FOR_S = 3.0
_SECONDS = re.compile(r"[0-9]{1,9}(\.[0-9]{1,20})?")
_PART = re.compile(r"([1-9][0-9]{0,8})/([1-9][0-9]{0,8})")

_log = logging.getLogger("billet.parts")


@dataclass(frozen=True, slots=True)
class Query:
    """One whole request. `pool` is a valid pool name; `data` is as sent, and may be empty."""

    pool: str
    name: str
    data: bytes
    headers: dict[str, str]


Answerer = Callable[[Query], Awaitable[bytes]]


class _Outcome(msgspec.Struct, omit_defaults=True):
    """The fields that tell an answer from a `Failure`, and from the receipt for a part."""

    error: str | None = None
    message: object = None
    upload: str | None = None


def _cut(body: bytes) -> Iterator[tuple[bytes, dict[str, str]]]:
    starts = range(0, len(body) or 1, PART_BYTES)
    for number, start in enumerate(starts, 1):
        headers = {PART_HEADER: f"{number}/{len(starts)}"} if len(starts) > 1 else {}
        yield body[start : start + PART_BYTES], headers


def _position(message: Msg) -> tuple[int, int]:
    found = _PART.fullmatch((message.headers or {}).get(PART_HEADER, "1/1"))
    if not found or int(found[1]) > int(found[2]):
        raise invalid(f"the header {PART_HEADER} is malformed; write it like 1/3")
    if int(found[2]) > _MOST_PARTS:
        raise _over_the_limit("request")
    return int(found[1]), int(found[2])


def _timeout_of(query: Query) -> float:
    text = query.headers.get(TIMEOUT_HEADER, str(_LONGEST_QUERY_S))
    if not _SECONDS.fullmatch(text):
        raise invalid(f"the header {TIMEOUT_HEADER} is malformed; give seconds, like 2.5")
    return min(float(text), _LONGEST_QUERY_S)


def _failure(error: str, message: str) -> bytes:
    return msgspec.json.encode(Failure(error=error, message=message))


def _over_the_limit(what: str) -> Rejected:
    return too_large(
        f"the {what} is over the limit of {BODY_BYTES >> 20} MiB; ask for less at once"
    )


async def ask(
    connection: Connection, pool: str, name: str, request: bytes, *, timeout_s: float | None
) -> bytes:
    """Send a query and return its whole reply.

    Raises `Rejected` if it fails, and `Unavailable` if no replica answers. A query only reads, so
    it is asked again after a reconnection, and for a moment while no replica can take it.
    """
    if len(request) > BODY_BYTES:
        raise _over_the_limit("request")
    failing_since = None

    def give_up_in_time(failure: FailedAttempt) -> None:
        nonlocal failing_since
        connection.raise_if_closed()
        if failing_since is None or not connection.is_connected:
            failing_since = failure.elapsed_s
        if timeout_s is not None and failure.elapsed_s - failing_since >= _RETRY_FOR_S:
            raise failure.error

    attempt = partial(_ask_once, connection, pool, name, request)
    # A query is lost if its replica dies, so even a caller with no timeout gets a limit.
    limit_s = _LONGEST_QUERY_S if timeout_s is None else timeout_s
    try:
        async with asyncio.timeout(limit_s):
            return await retry(attempt, Unavailable, give_up_in_time, pause_s=TICK_S)
    except TimeoutError:
        raise Unavailable(
            f"no reply to the query `{name}` in {limit_s:g} s; check Billet with `billet doctor`"
        ) from None


async def _ask_once(connection: Connection, pool: str, name: str, request: bytes) -> bytes:
    subject = subjects.query(pool, name)
    async with Inbox.open(connection) as inbox:
        for part, headers in _cut(request):
            await inbox.request(subject, part, headers | trace_headers() | {PING_HEADER: "1"})
            reply = await _whole_reply(inbox)
            outcome = _outcome_of(reply)
            if outcome.error == UNAVAILABLE:
                raise Unavailable(str(outcome.message))
            if outcome.error:
                raise Rejected(outcome.error, str(outcome.message))
            if outcome.upload:
                subject = subjects.query(pool, f"upload.{outcome.upload}")
        return reply


def _outcome_of(reply: bytes) -> _Outcome:
    try:
        return msgspec.json.decode(reply, type=_Outcome)
    except msgspec.ValidationError:
        return _Outcome()
    except msgspec.DecodeError:
        raise BilletError("the reply is not JSON; check that only Billet serves queries") from None


async def _whole_reply(inbox: Inbox) -> bytes:
    parts: list[bytes] = []
    while True:
        message = await inbox.next()
        if status_of(message):
            raise Unavailable(
                "Billet's query service is not running; start it with `billet up` or "
                "`billet run query`"
            )
        if PING_HEADER in (message.headers or {}):
            continue
        number, count = _position(message)
        if number != len(parts) + 1:
            raise Unavailable("a part of the reply was lost; ask again")
        parts.append(message.data)
        if number == count:
            return b"".join(parts)


@dataclass(slots=True)
class _Upload:
    query: Query
    """Without its data, which is in `parts`."""
    count: int
    touched: float
    parts: list[bytes] = field(default_factory=list)


@contextlib.asynccontextmanager
async def serving(connection: Connection, answer: Answerer) -> AsyncIterator[None]:
    """Answer every pool's queries, as one of any number of replicas, until the block ends.

    `answer` returns the reply as JSON, and runs in a task of its own for each query. To fail a
    query it raises `Rejected`, or `Unavailable` if asking again may help.
    """
    server = _Server(connection, answer)
    prefix = f"{subjects.PREFIX}.query.*"
    sweep = asyncio.create_task(server.sweep_uploads())
    try:
        async with (
            subscribed(connection, f"{prefix}.upload.{server.replica}.*", cb=server.take),
            subscribed(connection, f"{prefix}.*", queue="query", cb=server.take),
        ):
            await connection.settle()
            yield
    finally:
        tasks = [sweep, *server.running]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class _Server:
    def __init__(self, connection: Connection, answer: Answerer) -> None:
        self.replica = secrets.token_hex(8)
        self.running: dict[asyncio.Task[None], Query] = {}
        self._connection = connection
        self._answer = answer
        self._uploads: dict[str, _Upload] = {}

    async def take(self, message: Msg) -> None:
        # Replies go out with the service's own permissions. On any other subject, a client could
        # use one to forge an event or an intent.
        if not message.reply.startswith(INBOX_PREFIX):
            return
        try:
            taken = self._assemble(message)
        except Rejected as error:
            await self._reply(message.reply, _failure(error.reason, error.message))
            return
        if isinstance(taken, Query):
            task = asyncio.create_task(self._run(taken, message.reply))
            self.running[task] = taken
            task.add_done_callback(self.running.pop)
        else:
            await self._reply(message.reply, msgspec.json.encode(taken))

    async def sweep_uploads(self) -> None:
        while True:
            await asyncio.sleep(_UPLOAD_IDLE_S / 3)
            oldest = time.monotonic() - _UPLOAD_IDLE_S
            self._uploads = {t: u for t, u in self._uploads.items() if u.touched > oldest}

    def _assemble(self, message: Msg) -> Query | _Outcome:
        """The whole query, or the receipt for a part of it."""
        number, count = _position(message)
        token, upload = self._take_upload(message, count)
        if (number, count) != (len(upload.parts) + 1, upload.count):
            raise invalid(f"part {number}/{count} is out of order; send it again from part 1")
        if len(message.data) > limits.MESSAGE_BYTES:
            raise too_large(
                f"a message is limited to {limits.MESSAGE_BYTES} bytes; send it in parts"
            )
        upload.parts.append(message.data)
        upload.touched = time.monotonic()
        if self._is_full(upload):
            raise Rejected(UNAVAILABLE, "the query service is busy; ask again in a moment")
        if number < count:
            self._uploads[token] = upload
            return _Outcome(upload=token)
        return replace(upload.query, data=b"".join(upload.parts))

    def _take_upload(self, message: Msg, count: int) -> tuple[str, _Upload]:
        """The upload that this part goes on with, or a new one for a first part, with its token."""
        pool, name, *rest = message.subject.removeprefix(f"{subjects.PREFIX}.query.").split(".")
        if not rest:
            query = Query(subjects.pool_name(pool), name, b"", message.headers or {})
            return f"{self.replica}.{secrets.token_hex(16)}", _Upload(query, count, 0)
        token = ".".join(rest)
        if token not in self._uploads or self._uploads[token].query.pool != pool:
            raise Rejected(UNAVAILABLE, "the upload has expired; send it again from part 1")
        return token, self._uploads.pop(token)

    def _is_full(self, upload: _Upload) -> bool:
        running = self.running.values()
        if len(running) >= _MOST_RUNNING:
            own = sum(query.pool == upload.query.pool for query in running)
            if own >= _EACH_POOL_MAY_RUN or len(running) >= 2 * _MOST_RUNNING:
                return True
        if upload.count == 1:
            return False
        uploads = [upload, *self._uploads.values()]
        held = sum(len(part) for one in uploads for part in one.parts)
        held += sum(len(query.data) for query in running)
        return len(uploads) > _MOST_UPLOADS or held > _MOST_HELD_BYTES

    async def _run(self, query: Query, inbox: str) -> None:
        try:
            body = await self._answer_in_time(query, inbox)
            if len(body) > BODY_BYTES:
                raise _over_the_limit("reply")
        except Rejected as error:
            body = _failure(error.reason, error.message)
        except Unavailable as error:
            body = _failure(UNAVAILABLE, str(error))
        except Exception:
            _log.exception("the query %r of pool %s failed", query.name, query.pool)
            body = _failure("internal", "the query failed; see the query service's log")
        await self._reply(inbox, body)

    async def _answer_in_time(self, query: Query, inbox: str) -> bytes:
        limit = asyncio.timeout(_timeout_of(query))
        try:
            async with limit:
                pings = asyncio.create_task(self._expire_if_asker_leaves(query, inbox, limit))
                try:
                    return await self._answer(query)
                finally:
                    pings.cancel()
        except TimeoutError:
            if limit.expired():
                raise too_large("the query ran out of time; ask for less, or wait longer") from None
            raise

    async def _expire_if_asker_leaves(
        self, query: Query, inbox: str, limit: asyncio.Timeout
    ) -> None:
        while PING_HEADER in query.headers and not limit.expired():
            await asyncio.sleep(_PING_EVERY_S)
            try:
                await self._connection.request(inbox, b"", TICK_S, headers={PING_HEADER: "1"})
            except nats.errors.NoRespondersError:
                if not limit.expired():
                    limit.reschedule(0)
            except nats.errors.Error:
                pass  # An asker that still listens does not reply, so this timed out.

    async def _reply(self, inbox: str, body: bytes) -> None:
        # If the connection is lost, so is the reply, and the client asks again.
        with contextlib.suppress(nats.errors.Error):
            for part, headers in _cut(body):
                await self._connection.publish(inbox, part, headers=headers or None)
