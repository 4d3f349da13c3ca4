"""The schema, as the migrations leave it.

A record is a JSON document, beside the columns that constraints and indexes need. Times are
microseconds since 1970 by Postgres's clock. SQLAlchemy takes time and memory to import, so
the services that apply messages use plain SQL instead of this module.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Identity,
    Index,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from billet_scheduling.model.stay import INTERRUPTED

metadata = MetaData(
    naming_convention={"pk": "%(table_name)s_key", "ck": "%(table_name)s_%(constraint_name)s"}
)
Name = Text(collation="C")
IS_STAMPED = text("revision > 0")
"""True of every row. A statement must include it to use a table's index on `revision`."""


def _key(*names: str) -> list[Column[str]]:
    return [Column(name, Name, primary_key=True) for name in names]


def _number(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _stamped(table: str) -> list[Any]:
    """The revision that last changed a row, by which a cache finds what it has not seen."""
    # The index is partial so that the planner uses it only when asked. Otherwise, in a table
    # without statistics, it would choose it for lookups by key and read the whole pool.
    return [
        Column("revision", BigInteger, nullable=False),
        CheckConstraint(IS_STAMPED.text, name="stamped"),
        Index(f"{table}_changed", "pool", "revision", postgresql_where=IS_STAMPED),
    ]


def _record(table: str) -> list[Any]:
    return [*_stamped(table), Column("document", JSON, nullable=False)]


pools = Table(
    "pools",
    metadata,
    *_key("pool"),
    _number("revision"),
    _number("pruned_revision"),
    _number("seq"),
    _number("last_event_seq"),
    Column("next_round_at", BigInteger),
    Column("state", JSON),
    _number("state_revision"),
    _number("written_at"),
    _number("archived_workloads"),
    Column("removed", Boolean, nullable=False, server_default=text("false")),
    Column("removed_at", BigInteger, comment="When a pool of this name was last removed"),
    Column("history_since", BigInteger, comment="When an upgrade began to record its stays"),
    CheckConstraint("revision >= greatest(pruned_revision, state_revision)", name="revisions"),
    CheckConstraint("last_event_seq <= seq AND seq < 9007199254740992", name="seq_in_range"),
    Index("pools_due", "next_round_at", postgresql_where=text("next_round_at IS NOT NULL")),
)

targets = Table(
    "targets",
    metadata,
    *_key("pool", "target"),
    Column("shard", Name, comment="Null once the target is removed"),
    *_record("targets"),
    # Deferred, since one batch may hand a shard from one target to another. The shard comes first
    # so that the planner cannot choose this index for a lookup by name.
    UniqueConstraint("shard", "pool", name="targets_shard", deferrable=True, initially="DEFERRED"),
)

workloads = Table(
    "workloads",
    metadata,
    *_key("pool", "workload"),
    Column("phase", Name, nullable=False),
    Column("target", Name),
    Column("due_at", BigInteger),
    *_record("workloads"),
    Column("archived", Boolean, nullable=False, server_default=text("false")),
    Column("kept_since", BigInteger, comment="When the retention of a released workload began"),
    CheckConstraint(
        "CASE WHEN phase IN ('waiting', 'released') THEN target IS NULL"
        " WHEN phase IN ('probing', 'nominated', 'placed', 'running', 'evicting')"
        " THEN target IS NOT NULL ELSE phase = 'lost' END",
        name="target_suits_phase",
    ),
    Index("workloads_due", "due_at", "pool", postgresql_where=text("due_at IS NOT NULL")),
    Index("workloads_kept", "pool", "kept_since", postgresql_where=text("kept_since IS NOT NULL")),
)

queues = Table("queues", metadata, *_key("pool", "queue"), *_record("queues"))
gangs = Table("gangs", metadata, *_key("pool", "gang"), *_record("gangs"))

tombstones = Table(
    "tombstones",
    metadata,
    *_key("pool", "kind", "name"),
    Column("removed_at", BigInteger, nullable=False),
    *_stamped("tombstones"),
    CheckConstraint("kind IN ('workload', 'queue', 'gang')", name="kind"),
    Index("tombstones_age", "removed_at"),
)

# These three repeat what the documents say, so that a writer can find the few that it must load.
reservations = Table(
    "reservations",
    metadata,
    *_key("pool", "target", "workload"),
    Column("size", JSON, nullable=False, comment="Thousandths of each resource"),
)
watches = Table("watches", metadata, *_key("pool", "target", "workload"))
listings = Table("listings", metadata, *_key("pool", "workload", "target"))

IS_INTERRUPTED = text(f"ended_by IN {tuple(map(str, INTERRUPTED))}")
"""A statement must include it, as it is, to use the index of the stays that it is true of."""
IS_EVICTED = text("ended_by = 'evicted'")
"""So must this one."""

stays = Table(
    "stays",
    metadata,
    *_key("pool", "workload"),
    Column("stay", BigInteger, Identity(), primary_key=True),
    Column("arrival", BigInteger, nullable=False),
    Column("attempt", BigInteger, nullable=False),
    Column("queue", Name, nullable=False),
    Column("target", Name, nullable=False),
    Column("began_at", BigInteger, nullable=False),
    Column("began_by", Name, nullable=False),
    Column("waited", BigInteger, comment="Since the request, if this is its first placement"),
    Column("ready_at", BigInteger),
    # Not null, so that one range of an index has every stay that reaches into a period.
    Column("ended_at", BigInteger, nullable=False, comment="2^62 while the stay is open"),
    Column("ended_by", Name),
    Column("size", JSON, nullable=False, comment="Thousandths of each resource"),
    Column("models", JSON),
    Column("request", JSON, nullable=False),
    Column("ending", JSON),
    Index("stays_ended", "pool", "ended_at", "began_at", "stay"),
    Index(
        "stays_interrupted", "pool", "ended_at", "began_at", "stay", postgresql_where=IS_INTERRUPTED
    ),
    Index("stays_evicted", "pool", "workload", "attempt", postgresql_where=IS_EVICTED),
)

outbox = Table(
    "outbox",
    metadata,
    *_key("pool"),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("type", Name, nullable=False),
    Column("traceparent", Name),
    Column("body", LargeBinary, nullable=False),
    Column("written_at", BigInteger, nullable=False),
    Column("claimed_at", BigInteger, nullable=False),
)

leases = Table(
    "leases",
    metadata,
    *_key("pool", "stream"),
    Column("replica", BigInteger),
    Column("epoch", BigInteger, nullable=False),
    _number("cursor_sequence"),
    _number("cursor_time_ns"),
    CheckConstraint("epoch > 0", name="epoch"),
)

replicas = Table(
    "replicas",
    metadata,
    Column("replica", BigInteger, primary_key=True, autoincrement=False),
    Column("stream", Name, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
    prefixes=["UNLOGGED"],
)
