"""Calls to JetStream's API. Unlike those of nats-py, they tell a denied subject from a timeout."""

import asyncio
from typing import Any

import msgspec

from billet._transport.inbox import Inbox, status_of
from billet._transport.nats_client import Connection
from billet.errors import Unavailable

API_PREFIX = "$JS.API."

STREAM_NOT_FOUND = 10059
FILTER_IN_USE = 10100
CLUSTER_NOT_READY = (10005, 10008)
CONSUMER_IN_USE = (10013, 10105, 10148)
_CONSUMER_NOT_FOUND = 10014
_MESSAGE_NOT_FOUND = 10037


class ApiError(msgspec.Struct):
    description: str = "no reason given"
    err_code: int = 0


class Refused(Unavailable):
    """JetStream answered with an error."""

    def __init__(self, error: ApiError) -> None:
        super().__init__(f"JetStream refused: {error.description}")
        self.description, self.code = error.description, error.err_code


class NoAnswer(Unavailable):
    def __init__(self, *, timed_out: bool) -> None:
        super().__init__("JetStream does not answer; check that nats-server runs with --jetstream")
        self.timed_out = timed_out


async def call(
    connection: Connection, endpoint: str, request: object = None, *, timeout_s: float = 3
) -> dict[str, Any]:
    """Return the reply. Raises `Refused`, `NoAnswer`, another `Unavailable`, or `Forbidden`."""
    body = b"" if request is None else msgspec.json.encode(request)
    try:
        async with asyncio.timeout(timeout_s), Inbox.open(connection) as inbox:
            await inbox.request(API_PREFIX + endpoint, body)
            # nats-py swallows the first timeout if it comes while the send buffer is full.
            async with asyncio.timeout(timeout_s):
                reply = await inbox.next()
    except TimeoutError:
        raise NoAnswer(timed_out=True) from None
    if status_of(reply):
        raise NoAnswer(timed_out=False)
    answer: dict[str, Any] = msgspec.json.decode(reply.data)
    if "error" in answer:
        raise Refused(msgspec.convert(answer["error"], ApiError))
    return answer


async def call_if_found(
    connection: Connection, endpoint: str, request: object = None
) -> dict[str, Any] | None:
    """Like `call`, but return None if there is no such stream, consumer or message."""
    try:
        return await call(connection, endpoint, request)
    except Refused as refusal:
        if refusal.code in (STREAM_NOT_FOUND, _CONSUMER_NOT_FOUND, _MESSAGE_NOT_FOUND):
            return None
        raise
