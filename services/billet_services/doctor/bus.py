"""Checks of NATS: the server, the streams, and what waits in them."""

import contextlib
import time
import uuid
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

from billet import limits, subjects
from billet._transport import jetstream
from billet._transport.query_parts import ask
from billet.connection import Connection, redacted
from billet.errors import BilletError, Forbidden
from billet_runtime.bus import streams
from billet_runtime.bus.streams import WORK_QUEUES, oldest_age_s
from billet_runtime.settings import StreamSettings
from billet_services.doctor.clocks import offset_s
from billet_services.doctor.findings import Finding, failed, ok, warning
from billet_services.embedded.binaries import OLDEST_NATS

_OLDEST_IN_A_CLUSTER = (2, 11, 0)
_HEADER_ROOM_BYTES = 4096
_LAG_S = 30
_NO_POOL = "billet-doctor"
"""A query about a pool does not create it."""
_NEARLY_FULL = 0.8
_QUERY_TIMEOUT_S = 10
# Sizes and replicas are the operator's to choose. Billet's guarantees need these settings.
_ESSENTIAL = ("subjects", "storage", "retention", "discard", "discard_new_per_subject")


async def check_bus(bus: Connection) -> AsyncIterator[Finding]:
    server, url = bus.connected_server_version, bus.connected_url
    where = redacted(url.geturl()) if url else "an unknown address"
    version = (server.major, server.minor, server.patch)
    yield judge_server(version, bus.max_payload, where)
    settings = StreamSettings.from_environment()
    try:
        for stream in streams.SUBJECTS:
            info = await jetstream.call_if_found(bus, f"STREAM.INFO.{stream}")
            yield judge_stream(streams.configuration(stream, settings), info, version)
    except Forbidden:
        yield failed("streams", "these credentials may not see them", "use the service role's")
        return
    yield await _check_queries(bus)


async def _check_queries(bus: Connection) -> Finding:
    try:
        await ask(bus, _NO_POOL, "workloads", b'{"limit":1}', timeout_s=_QUERY_TIMEOUT_S)
    except BilletError:
        fix = "start `billet run query`, or read its log"
        return failed("queries", "they are not answered", fix)
    return ok("queries", "they are answered")


def judge_server(version: tuple[int, ...], max_payload: int, where: str) -> Finding:
    found = f"nats-server {'.'.join(map(str, version))} at {where}"
    if version < OLDEST_NATS:
        return failed("nats", f"{found} is too old", "upgrade it to 2.9 or later")
    if max_payload < limits.MESSAGE_BYTES + _HEADER_ROOM_BYTES:
        return failed("nats", f"{found} takes only {max_payload:,} bytes", "set max_payload: 1MB")
    return ok("nats", found)


def judge_stream(
    wanted: dict[str, Any], info: dict[str, Any] | None, version: tuple[int, ...]
) -> Finding:
    name = wanted["name"]
    if info is None:
        return failed("streams", f"{name} is missing", "run `billet migrate`")
    config, state = info["config"], info["state"]
    if wrong := [key for key in _ESSENTIAL if key in wanted and config.get(key) != wanted[key]]:
        fix = "run `billet migrate`"
        if {"storage", "retention"} & set(wrong):
            fix = f"NATS cannot change that, so delete the stream and {fix}"
        return failed("streams", f"{name} has the wrong {' and '.join(wrong)}", fix)
    if config.get("allow_rollup_hdrs"):
        return failed("streams", f"{name} lets any publisher erase it", "turn its rollups off")
    if not all(peer.get("current") for peer in (info.get("cluster") or {}).get("replicas", ())):
        return warning("streams", f"a replica of {name} is behind", "check the NATS cluster")
    found = f"{name} holds {state['messages']:,}"
    if (reader := WORK_QUEUES.get(name)) is None:
        return ok("streams", found)
    if (age_s := oldest_age_s(state)) > _LAG_S:
        return failed("streams", f"{found}, for up to {age_s:,.0f} s", f"read the log of {reader}")
    if config["num_replicas"] > 1 and version < _OLDEST_IN_A_CLUSTER:
        cause = f"{name} is replicated, and this nats-server can then lose its messages"
        return warning("streams", cause, "upgrade NATS to a current version")
    if 0 < config["max_bytes"] * _NEARLY_FULL < state["bytes"]:
        fix = "raise BILLET_STREAM_INPUT_SIZE, and run `billet migrate`"
        return warning("streams", f"{found}, and is nearly full", fix)
    return ok("streams", found)


async def clock_offset_s(bus: Connection) -> float:
    """How far NATS's clock is ahead of this machine's."""
    # Old servers give their time only as a creation time, so create a consumer that reads nothing.
    name, subject = f"doctor-{uuid.uuid4().hex}", subjects.event(_NO_POOL, "none")
    config = {
        "name": name,
        "filter_subject": subject,
        "deliver_policy": "new",
        "ack_policy": "explicit",
        "inactive_threshold": 5 * 10**9,
    }
    consumer = f"{subjects.EVENTS_STREAM}.{name}"
    request = {"stream_name": subjects.EVENTS_STREAM, "config": config}
    before = time.time()
    created = await jetstream.call(bus, f"CONSUMER.CREATE.{consumer}.{subject}", request)
    after = time.time()
    with contextlib.suppress(BilletError):
        await jetstream.call(bus, f"CONSUMER.DELETE.{consumer}")
    return offset_s(datetime.fromisoformat(created["created"]).timestamp(), before, after)
