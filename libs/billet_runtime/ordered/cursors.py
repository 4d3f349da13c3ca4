"""Keeps a cursor from skipping new messages after NATS's clock was set back.

A cursor tells a stream that was wiped from the old one by the later times of its messages. That
fails while the cursor's own time lies in the future.
"""

from datetime import datetime

from billet._transport.jetstream import call_if_found
from billet.connection import Connection
from billet_ledger import leases
from billet_ledger.database import Database
from billet_ledger.transaction import Lease
from billet_scheduling.model.time import to_microseconds


async def forget_if_obsolete(
    database: Database, bus: Connection, lease: Lease, nats_time: datetime
) -> None:
    """Forget a cursor that is dated after NATS's present time, unless it has something to skip."""
    cursor = await leases.cursor_of(database, lease)
    if cursor is None or (cursor_us := cursor.time_ns // 1000) <= to_microseconds(nats_time):
        return
    # Messages are acknowledged in order. So once the cursor's own is gone, none can come again.
    found = await call_if_found(bus, f"STREAM.MSG.GET.{lease.stream}", {"seq": cursor.sequence})
    if not found or to_microseconds(datetime.fromisoformat(found["message"]["time"])) != cursor_us:
        await leases.forget_cursor(database, lease)
