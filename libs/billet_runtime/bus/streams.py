"""Billet's JetStream streams, and the calls to JetStream's API that the services make."""

import asyncio
import time
from typing import Any

import msgspec
import nats.errors

from billet import subjects
from billet.connection import Connection
from billet.errors import BilletError, Unavailable
from billet_runtime.settings import StreamSettings

INTERNAL_PREFIX = "billet.internal"
"""Of the subjects on which the services talk among themselves. They are no part of the contract."""
LARGEST_MESSAGE_BYTES = 2 * 1024**2
"""Well over the contract's limit, so that a message past that is taken in and answered."""

# Wider than the contract's, so that a message on a wrong subject is answered as well.
SUBJECTS = {
    subjects.INTENTS_STREAM: f"{subjects.PREFIX}.intent.>",
    subjects.PROVISIONING_STREAM: f"{subjects.PREFIX}.provisioning.>",
    subjects.REPORTS_STREAM: f"{subjects.PREFIX}.report.>",
    subjects.EVENTS_STREAM: f"{subjects.PREFIX}.event.>",
}

CONSUMER_NOT_FOUND = 10014
MESSAGE_NOT_FOUND = 10037
STREAM_NOT_FOUND = 10059

_REPORTS_KEPT = 16
_EVENTS_KEPT_NS = 7 * 24 * 3600 * 10**9
_ANSWER_TIMEOUT_S = 3
_ELECTION_S = 30.0
"""How long a cluster that has just started may take to find its leader and its peers."""
_CLUSTER_NOT_READY = (10005, 10008)


class Refused(Unavailable):
    """JetStream answered with an error."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(f"JetStream refused: {error.get('description')}")
        self.code = error.get("err_code")


async def call(bus: Connection, endpoint: str, request: object = None) -> dict[str, Any]:
    """One call to JetStream's API. Raises `Refused`, `Unavailable` or `Forbidden`."""
    if not bus.is_connected:
        raise Unavailable("the connection to NATS is lost")
    subject, began = f"$JS.API.{endpoint}", time.monotonic()
    body = b"" if request is None else msgspec.json.encode(request)
    try:
        reply = await bus.request(subject, body, timeout=_ANSWER_TIMEOUT_S)
    except (nats.errors.NoRespondersError, TimeoutError):
        bus.check(subject, since=began)
        raise Unavailable(
            "JetStream does not answer; check that nats-server runs with --jetstream"
        ) from None
    answer: dict[str, Any] = msgspec.json.decode(reply.data)
    if "error" in answer:
        raise Refused(answer["error"])
    return answer


async def call_if_found(
    bus: Connection, endpoint: str, request: object = None
) -> dict[str, Any] | None:
    """As `call`, but None if there is no such stream, consumer or message."""
    try:
        return await call(bus, endpoint, request)
    except Refused as refusal:
        if refusal.code in (STREAM_NOT_FOUND, CONSUMER_NOT_FOUND, MESSAGE_NOT_FOUND):
            return None
        raise


def configuration(stream: str, settings: StreamSettings) -> dict[str, Any]:
    shared = {
        "name": stream,
        "subjects": [SUBJECTS[stream]],
        "storage": "file",
        "num_replicas": settings.replicas,
    }
    if stream == subjects.EVENTS_STREAM:
        return shared | {"max_age": _EVENTS_KEPT_NS, "max_bytes": settings.events_bytes}
    shared |= {
        "retention": "workqueue",
        "max_bytes": settings.input_bytes,
        "max_msg_size": LARGEST_MESSAGE_BYTES,
    }
    if stream == subjects.REPORTS_STREAM:
        return shared | {"discard": "old", "max_msgs_per_subject": _REPORTS_KEPT}
    # Without the last of these, a full subject silently drops its oldest message.
    return shared | {
        "discard": "new",
        "max_msgs_per_subject": settings.backlog_messages,
        "discard_new_per_subject": True,
    }


async def ensure(bus: Connection, stream: str, settings: StreamSettings, *, update: bool) -> bool:
    """Make the stream if it is missing, and say whether it was. `update` resets one that exists."""
    wanted = configuration(stream, settings)
    found = await call_if_found(bus, f"STREAM.INFO.{stream}")
    if found is None:
        await call(bus, f"STREAM.CREATE.{stream}", wanted)
    elif update and (merged := found["config"] | wanted) != found["config"]:
        await call(bus, f"STREAM.UPDATE.{stream}", merged)
    return found is None


async def set_up(bus: Connection, stream: str, settings: StreamSettings) -> bool:
    """Make the stream, or bring it into line with the settings. Returns whether it is new."""
    deadline = time.monotonic() + _ELECTION_S
    while True:
        try:
            return await ensure(bus, stream, settings, update=True)
        except Unavailable as error:
            may_pass = not isinstance(error, Refused) or error.code in _CLUSTER_NOT_READY
            is_clustered = len(bus.servers) > 1 or settings.replicas > 1
            if may_pass and is_clustered and time.monotonic() < deadline:
                await asyncio.sleep(0.5)
            elif isinstance(error, Refused):
                raise BilletError(
                    f"cannot set up {stream}: {error}; check BILLET_STREAM_REPLICAS, "
                    "_INPUT_SIZE and _EVENTS_SIZE against the servers and their storage"
                ) from None
            else:
                raise


async def backlog_subjects(bus: Connection, stream: str) -> list[str]:
    """The subjects of a work queue that hold a message which is not yet acknowledged."""
    info = await call(bus, f"STREAM.INFO.{stream}", {"subjects_filter": SUBJECTS[stream]})
    return list(info["state"].get("subjects") or ())
