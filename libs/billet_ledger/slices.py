"""Loading only the records that a batch touches, as `billet_scheduling.facts.slices` lays out."""

from collections.abc import Iterator, Sequence

from billet_ledger.large_targets import LargeTargets
from billet_ledger.records import MOST_DEPARTURES, load_rows
from billet_ledger.transaction import Transaction
from billet_scheduling.facts.slices import (
    Lookup,
    ReferenceLookup,
    TargetLookup,
    WorkloadLookup,
    lookups_for_facts,
    lookups_for_references,
)
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.model.target import Observation
from billet_scheduling.state.pool import Pool


def _by_name(kind: str, names: str, stamps: str = "'{}'") -> str:
    """SQL for these records. A document is left out if its stamp is given: see `LargeTargets`."""
    # OFFSET 0 keeps each name a lookup of its own. As a join, it may read all of the pool's rows.
    return f"""
        SELECT '{kind}', name, document, revision FROM ({names}) AS wanted (name), LATERAL (
            SELECT revision, CASE WHEN name || ' ' || revision <> ALL ({stamps}::text[])
                THEN document END AS document
            FROM {kind}s WHERE pool = $1 AND {kind} = name OFFSET 0) AS found"""


def _linked(table: str, column: str, by: str, names: str) -> str:
    return f"""
        SELECT {column} FROM unnest({names}::text[]) AS given, LATERAL (
            SELECT {column} FROM {table} WHERE pool = $1 AND {by} = given OFFSET 0) AS found"""


# Only the index on shards can serve this. Given `pool = $1`, the planner may read the whole pool.
_OWNERS_OF_SHARDS = """
    SELECT target FROM unnest($3::text[]) AS given, LATERAL (
        SELECT target FROM targets
        WHERE shard = given AND (shard, pool) BETWEEN (given, $1) AND (given, $1)
        LIMIT 1) AS found"""
# A target that does not report for long may have been left by any number of archived workloads.
# A report then ends only some of those departures, and leaves the rest to the next reports.
_WATCHERS = """
    SELECT workload FROM unnest($3::text[]) AS given, LATERAL (
        SELECT workload, archived, count(*) OVER () AS total,
            count(*) FILTER (WHERE archived) OVER (ROWS UNBOUNDED PRECEDING) AS archived_so_far
        FROM (
            SELECT workload, (
                SELECT archived FROM workloads WHERE pool = $1 AND workload = watches.workload)
            FROM watches WHERE pool = $1 AND target = given OFFSET 0) AS watchers) AS found
    WHERE NOT archived OR archived_so_far <= greatest($4::bigint, total / 20)"""
_TARGETS = _by_name("target", f"SELECT unnest($2::text[]) UNION {_OWNERS_OF_SHARDS}", "$4")
_WORKLOADS = _by_name(
    "workload",
    f"""SELECT unnest($2::text[])
    UNION {_linked("reservations", "workload", "target", "$3")}
    UNION {_WATCHERS}""",
)
_LISTING_OR_NAMED = f"""
    SELECT unnest($2::text[]) UNION {_linked("listings", "target", "workload", "$3")}
    EXCEPT SELECT unnest($4::text[])"""
_REFERRED_TO = f"""
    {_by_name("target", _LISTING_OR_NAMED, "$7")}
    UNION ALL {_by_name("gang", "SELECT unnest($5::text[])")}
    UNION ALL {_by_name("workload", "SELECT unnest($6::text[])")}"""
_DUE = """
    SELECT 'workload', workload, document FROM workloads
    WHERE pool = $1 AND due_at <= $2 ORDER BY due_at LIMIT $3"""
_EXPIRED = """
    SELECT 'workload', workload, document FROM workloads
    WHERE pool = $1 AND kept_since <= $2 ORDER BY kept_since LIMIT $3"""


async def load_for_facts(
    transaction: Transaction, messages: Sequence[ParsedMessage], large: LargeTargets | None = None
) -> Pool:
    """The slice to which these reports or provisioning messages can be applied."""
    pool = transaction.empty_slice()
    changes_targets = any(isinstance(message.command, Observation) for message in messages)
    lookups = lookups_for_facts(pool, messages)
    await _load(transaction, pool, lookups, None if changes_targets else large)
    return pool


async def load_due(
    transaction: Transaction, limit: int, large: LargeTargets | None = None
) -> tuple[Pool, list[str]]:
    """The keys of the workloads whose timers have run out, earliest first, and their slice."""
    return await _load_up_to(transaction, _DUE, transaction.head.now, limit, large)


async def load_expired(
    transaction: Transaction, retention_us: int, limit: int
) -> tuple[Pool, list[str]]:
    """The keys of the released workloads that have been kept for this long, and their slice."""
    return await _load_up_to(
        transaction, _EXPIRED, transaction.head.now - retention_us, limit, None
    )


async def _load_up_to(
    transaction: Transaction, statement: str, time_us: int, limit: int, large: LargeTargets | None
) -> tuple[Pool, list[str]]:
    pool = transaction.empty_slice()
    load_rows(pool, await transaction.session.fetch(statement, pool.name, time_us, limit))
    keys = list(pool.workloads)
    await _load(transaction, pool, lookups_for_references(pool), large)
    return pool, keys


async def _load(
    transaction: Transaction, pool: Pool, lookups: Iterator[Lookup], large: LargeTargets | None
) -> None:
    fetch = transaction.session.fetch
    for lookup in lookups:
        stamps = large.stamps if large else []
        match lookup:
            case TargetLookup(names, shards):
                rows = await fetch(_TARGETS, pool.name, names, shards, stamps)
            case WorkloadLookup(keys, targets):
                rows = await fetch(_WORKLOADS, pool.name, keys, targets, MOST_DEPARTURES)
            case ReferenceLookup(listed, targets, gangs, keys):
                loaded = list(pool.targets)
                rows = await fetch(
                    _REFERRED_TO, pool.name, targets, listed, loaded, gangs, keys, stamps
                )
        for kind, name, document, revision in rows:
            if large and kind == "target":
                large.load(pool, name, document, revision)
            else:
                load_rows(pool, [(kind, name, document)])
