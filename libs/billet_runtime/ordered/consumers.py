"""A pool's consumer in NATS. No name is used twice, so a former owner cannot read from it."""

from datetime import datetime

from billet import subjects
from billet._transport.jetstream import FILTER_IN_USE, Refused, call, call_if_found
from billet.connection import Connection
from billet.errors import Unavailable
from billet_ledger.transaction import Lease
from billet_runtime.bus import streams

_NEVER_NS = 24 * 3600 * 10**9
_ORPHANED_AFTER_NS = 120 * 10**9


def _filter_of(stream: str, pool: str) -> str:
    if stream == subjects.PROVISIONING_STREAM:
        return subjects.provisioning(pool)
    return f"{subjects.PREFIX}.intent.{pool}.>"


def pool_reading(stream: str, subject: str) -> str | None:
    """The pool whose consumer would deliver this subject, if any would."""
    tokens = subject.split(".", 4)
    length = 4 if stream == subjects.PROVISIONING_STREAM else 5
    return tokens[3] if len(tokens) == length and subjects.is_pool_name(tokens[3]) else None


def name_of(lease: Lease) -> str:
    return f"{lease.pool}-{lease.epoch}"


async def create(bus: Connection, lease: Lease) -> datetime:
    """Replace the pool's consumers of lower epochs. What they left is redelivered in order.

    Returns the time by NATS's clock.
    """
    for name in await _names(bus, lease.stream):
        pool, _, epoch = name.rpartition("-")
        if pool == lease.pool and epoch.isdecimal() and int(epoch) < lease.epoch:
            await delete(bus, lease.stream, name)
    try:
        return await streams.create_consumer(
            bus,
            lease.stream,
            name_of(lease),
            filter_subject=_filter_of(lease.stream, lease.pool),
            ack_wait=_NEVER_NS,  # A message that NATS redelivered would be out of order.
            mem_storage=True,
            inactive_threshold=_ORPHANED_AFTER_NS,
        )
    except Refused as refusal:
        if refusal.code != FILTER_IN_USE:
            raise
        # A cluster that lost track of a consumer neither lists it nor lets it be deleted.
        raise Unavailable(
            f"another consumer of {lease.stream} reads pool {lease.pool}; if this lasts, delete "
            "it, or if NATS lists none, delete the stream and have senders resend"
        ) from None


async def delete(bus: Connection, stream: str, name: str) -> None:
    await call_if_found(bus, f"CONSUMER.DELETE.{stream}.{name}")


async def _names(bus: Connection, stream: str) -> list[str]:
    names: list[str] = []
    while True:
        page = await call(bus, f"CONSUMER.NAMES.{stream}", {"offset": len(names)})
        names += page["consumers"] or ()
        if not page["consumers"] or len(names) >= page["total"]:
            return names
