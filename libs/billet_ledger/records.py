"""Reads a pool's head, and decodes stored rows into its records."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.json import Decoder

from billet.errors import quoted
from billet_ledger.database import NOW, Outage, Session, storable
from billet_scheduling.messages.recall import NO_RECALL, Recall
from billet_scheduling.model.gang import PlacedGang
from billet_scheduling.model.pool import PoolState
from billet_scheduling.model.queue import Queue
from billet_scheduling.model.target import Target
from billet_scheduling.model.workload import Workload
from billet_scheduling.state.pool import Pool

Row = tuple[str, str, str | None]
"""A record's kind, its name, and its document, or None if it was removed."""

MOST_DEPARTURES = 10_000
"""How many archived workloads that are leaving one target a message loads, unless it names them.

A departure that stays only keeps that ID off that target until a later report ends it.
"""

_DECODERS: dict[str, Decoder[Any]] = {
    "pool": Decoder(PoolState),
    "target": Decoder(Target),
    "workload": Decoder(Workload),
    "queue": Decoder(Queue),
    "gang": Decoder(PlacedGang),
}

# OFFSET 0 keeps each key a lookup of its own. As a join, it may read all of the pool's rows.
_RECALLED = """
    SELECT ARRAY[key, document::text] FROM (
        SELECT unnest($3::text[])
        UNION ALL SELECT workload FROM unnest($4::text[]) AS given, LATERAL (
            SELECT workload FROM watches WHERE pool = $1 AND target = given LIMIT $5) AS leaving
    ) AS wanted (key), LATERAL (
        SELECT archived, document FROM workloads WHERE pool = $1 AND workload = key OFFSET 0
    ) AS found
    WHERE archived"""
_HEAD = f"""
SELECT {NOW},
    concat_ws(' ', date_part('epoch', pg_postmaster_start_time()), 'pools'::regclass::oid,
        removed_at),
    coalesce(revision, 0), coalesce(pruned_revision, 0), coalesce(seq, 0), next_round_at,
    state, coalesce(state_revision, 0),
    (SELECT o.seq FROM outbox o WHERE o.pool = $1 AND o.seq = last_event_seq),
    epoch, cursor_sequence, cursor_time_ns, coalesce(written_at, 0),
    coalesce(archived_workloads, 0),
    CASE WHEN archived_workloads > 0 THEN ARRAY({_RECALLED}) ELSE '{{}}' END
FROM (SELECT) AS always
LEFT JOIN pools ON pools.pool = $1
LEFT JOIN leases ON leases.pool = $1 AND stream = $2
"""


class Head(Struct, frozen=True, gc=False):
    """A pool's own row and lease, and the time. A pool that was never written has revision 0."""

    now: int
    incarnation: str
    """Changes when Postgres restarts or is restored, or the pool is removed. After any of these,
    a revision may be used again."""
    revision: int
    pruned_revision: int
    seq: int
    next_round_at: int | None
    state: str | None
    state_revision: int
    unrelayed_seq: int | None
    """The `seq` of the pool's latest event, if that is still in the outbox."""
    epoch: int | None
    cursor_sequence: int | None
    cursor_time_ns: int | None
    written_at: int
    """The latest time at which the pool was written. It is after `now` if the clock fell."""
    archived_workloads: int
    recalled: list[tuple[str, str]]
    """The keys and documents of the archived workloads that were asked for."""

    def apply_to(self, pool: Pool, since_revision: int = 0) -> None:
        """Set the time and `seq` of a pool, and its state if that changed after this revision."""
        pool.begin(self.now)
        pool.seq = self.seq
        if self.state is not None and self.state_revision > since_revision:
            pool.load_state(decode("pool", pool.name, self.state))


async def read_head(
    session: Session, pool: str, stream: str | None = None, recall: Recall = NO_RECALL
) -> Head:
    """The pool's head, with its lease on that stream and some archived workloads, in one trip."""
    keys = storable(recall.keys)
    [row] = await session.fetch(_HEAD, pool, stream, keys, recall.targets, MOST_DEPARTURES)
    return Head(*row)


def decode(kind: str, name: str, document: str) -> Any:
    try:
        return _DECODERS[kind].decode(document)
    except msgspec.MsgspecError as error:
        # This is not the fault of the message being applied, so it must not be rejected.
        raise Outage(f"the stored {kind} {quoted(name)} is damaged ({error}); restore it") from None


def load_rows(pool: Pool, rows: Iterable[Row]) -> None:
    for kind, name, document in rows:
        record: Any = None if document is None else decode(kind, name, document)
        if kind == "workload":
            if record or name in pool.workloads:
                pool.load_workload(record.key if record else name, record)
        elif kind == "target":
            pool.load_target(record)
        elif kind == "queue":
            pool.load_queue(name, record)
        else:
            pool.load_gang(name, record)
