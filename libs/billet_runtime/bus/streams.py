"""Billet's JetStream streams: their configuration, their consumers and their backlog."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from billet import subjects
from billet._transport.jetstream import CLUSTER_NOT_READY, Refused, call, call_if_found
from billet._transport.retry import FailedAttempt, retry
from billet.connection import Connection
from billet.errors import BilletError, Unavailable
from billet_runtime.settings import StreamSettings

LARGEST_MESSAGE_BYTES = 2 * 1024**2
"""This is well over the contract's limit, so that a message past that limit gets an answer."""

# These are wider than the contract's, so that a message on a wrong subject is answered as well.
SUBJECTS = {
    subjects.INTENTS_STREAM: f"{subjects.PREFIX}.intent.>",
    subjects.PROVISIONING_STREAM: f"{subjects.PREFIX}.provisioning.>",
    subjects.REPORTS_STREAM: f"{subjects.PREFIX}.report.>",
    subjects.EVENTS_STREAM: f"{subjects.PREFIX}.event.>",
}

WORK_QUEUES = {
    subjects.INTENTS_STREAM: "placement",
    subjects.PROVISIONING_STREAM: "placement-sync",
    subjects.REPORTS_STREAM: "capacity-reporting",
}
"""The streams that keep a message only until it is handled, and the service that reads each."""

_REPORTS_KEPT = 16
_DUPLICATE_WINDOW_NS = 120 * 10**9
_ELECTION_S = 30.0
"""How long a cluster that has just started may take to find its leader and its peers."""


def configuration(stream: str, settings: StreamSettings) -> dict[str, Any]:
    shared = {
        "name": stream,
        "subjects": [SUBJECTS[stream]],
        "storage": "file",
        "num_replicas": settings.replicas,
    }
    if stream == subjects.EVENTS_STREAM:
        max_age_ns = settings.events_retention_us * 1000
        return shared | {
            "max_age": max_age_ns,
            "max_bytes": settings.events_bytes,
            # JetStream refuses a window that is longer than the age.
            "duplicate_window": min(_DUPLICATE_WINDOW_NS, max_age_ns),
        }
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
    """Make the stream, or update it to match the settings. Returns whether it is new."""

    def give_up_unless_electing(failure: FailedAttempt) -> None:
        error = failure.error
        is_temporary = not isinstance(error, Refused) or error.code in CLUSTER_NOT_READY
        is_clustered = len(bus.servers) > 1 or settings.replicas > 1
        if not (is_temporary and is_clustered and failure.elapsed_s < _ELECTION_S):
            raise error

    attempt = partial(ensure, bus, stream, settings, update=True)
    try:
        return await retry(attempt, Unavailable, give_up_unless_electing, pause_s=0.5)
    except Refused as error:
        raise BilletError(
            f"cannot set up {stream}: {error}; check BILLET_STREAM_REPLICAS, "
            "_INPUT_SIZE and _EVENTS_SIZE against the servers and their storage"
        ) from None


async def create_consumer(bus: Connection, stream: str, name: str, **config: object) -> datetime:
    """Create a durable pull consumer, each of whose messages is acknowledged by itself.

    Returns when it was created, by NATS's clock.
    """
    config |= {"durable_name": name, "ack_policy": "explicit", "max_ack_pending": -1}
    request = {"stream_name": stream, "config": config}
    info = await call(bus, f"CONSUMER.DURABLE.CREATE.{stream}.{name}", request)
    return datetime.fromisoformat(info["created"])


async def delete_consumer_if_ahead(bus: Connection, stream: str, name: str) -> bool:
    """Delete a consumer that would skip new messages, and return whether it was one.

    After a full disk, nats-server may number a stream from 1 again, and keep its consumers' places.
    """
    if not (consumer := await call_if_found(bus, f"CONSUMER.INFO.{stream}.{name}")):
        return False
    state = (await call(bus, f"STREAM.INFO.{stream}"))["state"]
    if consumer["delivered"]["stream_seq"] <= state["last_seq"]:
        return False
    await call_if_found(bus, f"CONSUMER.DELETE.{stream}.{name}")
    return True


async def backlog_subjects(bus: Connection, stream: str) -> list[str]:
    """The subjects of a work queue that hold a message which is not yet acknowledged."""
    info = await call(bus, f"STREAM.INFO.{stream}", {"subjects_filter": SUBJECTS[stream]})
    return list(info["state"].get("subjects") or ())


def oldest_age_s(state: dict[str, Any]) -> float:
    """The age of a stream's first message, from the `state` of its info; 0 if it has none."""
    first = datetime.fromisoformat(state["first_ts"])
    # Go's zero time stands for one that the server has not looked up.
    if not state["messages"] or first.year <= 1970:
        return 0
    return max(0, (datetime.now(UTC) - first).total_seconds())
