"""The services' settings, from the environment. NATS's own are read by `billet.connection`."""

import os
from dataclasses import dataclass
from typing import Self

from billet.connection import setting
from billet.errors import BilletError, Rejected, quoted
from billet.quantities import parse_duration, parse_quantity

_SMALLEST_STREAM_BYTES = 4 * 1024**2
_SHORTEST_RETENTION_US = 1_000_000


@dataclass(frozen=True)
class StreamSettings:
    replicas: int
    input_bytes: int
    events_bytes: int
    events_retention_us: int
    backlog_messages: int

    @classmethod
    def from_environment(cls) -> Self:
        return cls(
            replicas=_count("BILLET_STREAM_REPLICAS", 1, between=(1, 5)),
            input_bytes=_size("BILLET_STREAM_INPUT_SIZE", "512Mi"),
            events_bytes=_size("BILLET_STREAM_EVENTS_SIZE", "1Gi"),
            events_retention_us=_retention("BILLET_STREAM_EVENTS_RETENTION", "7d"),
            backlog_messages=_count("BILLET_STREAM_BACKLOG", 100_000, between=(1, 10**9)),
        )


@dataclass(frozen=True, repr=False)
class Settings:
    database_url: str
    database_connections: int
    health_address: str | None
    released_retention_us: int
    history_kept_us: int
    streams: StreamSettings

    @classmethod
    def from_environment(cls) -> Self:
        """Raises `BilletError` for a setting that is missing or cannot be used."""
        return cls(
            database_url=database_url(),
            database_connections=_count("BILLET_DATABASE_CONNECTIONS", 6, between=(3, 1000)),
            health_address=os.environ.get("BILLET_HEALTH_ADDRESS") or None,
            released_retention_us=_retention("BILLET_RELEASED_RETENTION", "7d"),
            history_kept_us=_retention("BILLET_HISTORY_KEPT", "400d"),
            streams=StreamSettings.from_environment(),
        )


def database_url() -> str:
    if url := (setting("BILLET_DATABASE_URL") or "").strip():
        return url
    raise BilletError(
        "BILLET_DATABASE_URL is not set; set it like postgresql://user:password@host:5432/billet, "
        "or let `billet up` run a Postgres for you"
    )


def _count(name: str, default: int, *, between: tuple[int, int]) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    least, most = between
    if text.isdecimal() and len(text) < 20 and least <= int(text) <= most:
        return int(text)
    raise BilletError(f"{name} is {quoted(text)}; use a whole number from {least} to {most}")


def _size(name: str, default: str) -> int:
    text = os.environ.get(name, "").strip() or default
    try:
        size = parse_quantity(text) // 1000
    except Rejected as error:
        raise BilletError(f"{name}: {error}") from None
    if size < _SMALLEST_STREAM_BYTES:
        raise BilletError(f"{name} is {quoted(text)}; use a size of 4Mi or more, such as {default}")
    return size


def _retention(name: str, default: str) -> int:
    text = os.environ.get(name, "").strip() or default
    try:
        retention_us = parse_duration(text)
    except Rejected as error:
        raise BilletError(f"{name}: {error}") from None
    if retention_us < _SHORTEST_RETENTION_US:
        raise BilletError(f"{name} is {quoted(text)}; use 1s or more, such as {default}")
    return retention_us
