"""Stores a pool's changes in one SQL statement, with an array for each column."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from msgspec.json import Encoder

from billet_ledger.database import Session
from billet_ledger.outbox import OutboxEvent
from billet_scheduling.facts.timers import due_at
from billet_scheduling.model.holds import reserved_by
from billet_scheduling.model.target import NO_REPORT
from billet_scheduling.model.time import NEVER
from billet_scheduling.state.pool import Changes, Pool
from billet_scheduling.state.stays import StayChanges, stay_changes

_encode = Encoder().encode
_encode_lines = Encoder().encode_lines
_LARGEST_BIGINT = 2**63 - 1
_LINES = "string_to_array({}, chr(10))"
_JSON_LINES = "string_to_array({}, chr(10), 'null')"


def _json(column: str) -> str:
    return f"convert_from({column}, 'UTF8')::json"


def _delete_by_key(table: str, *key: str) -> str:
    """SQL that deletes rows of pool `$1`, given an array for each other column of their key."""
    arrays = ", ".join("{}::text[]" for _ in key)
    matches = " AND ".join(f"{column} = given.{column}" for column in key)
    # If this were a join, the planner might read all of the pool's rows.
    return f"""
        DELETE FROM {table} WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM {table} WHERE pool = $1 AND {matches})
            FROM unnest({arrays}) AS given ({", ".join(key)})))"""


# In every part, $1 is the pool, $2 its new revision and $3 the time. Each {} is an argument.
_POOL = f"""
    INSERT INTO pools AS old (pool, revision, seq, last_event_seq, next_round_at, state,
        state_revision, written_at, archived_workloads, removed, removed_at)
    SELECT $1::text, $2::bigint, $4, $5, $6, {_json("$7")}, CASE WHEN $7 IS NULL THEN 0 ELSE $2 END,
        $3::bigint, $9, coalesce($8, false), CASE WHEN $8 THEN $3 END
    ON CONFLICT (pool) DO UPDATE SET revision = $2, seq = $4, next_round_at = $6,
        last_event_seq = greatest(old.last_event_seq, $5),
        written_at = greatest(old.written_at, $3),
        state = coalesce(excluded.state, old.state),
        state_revision = greatest(old.state_revision, excluded.state_revision),
        archived_workloads = old.archived_workloads + $9,
        removed = coalesce($8, old.removed),
        removed_at = coalesce(excluded.removed_at, old.removed_at)"""
_CURSOR = """
    UPDATE leases SET cursor_sequence = {}, cursor_time_ns = {} WHERE pool = $1 AND stream = {}"""
_EVENTS = """
    INSERT INTO outbox (pool, seq, type, traceparent, body, written_at, claimed_at)
    SELECT $1, *, $3, $3 FROM unnest({}::bigint[], {}::text[], {}::text[], {}::bytea[])"""
_TARGETS = f"""
    INSERT INTO targets (pool, revision, target, shard, document)
    SELECT $1, $2, target, shard, {_json("document")}
    FROM unnest({{}}::text[], {{}}::text[], {{}}::bytea[]) AS given (target, shard, document)
    ON CONFLICT (pool, target) DO UPDATE
    SET revision = $2, shard = excluded.shard, document = excluded.document"""
_NEW_WORKLOADS = f"""
    INSERT INTO workloads (pool, revision, workload, phase, target, due_at, document)
    SELECT $1, $2, workload, phase, target, due_at, {_json("document")}
    FROM unnest({{}}::text[], {{}}::text[], {{}}::text[], {{}}::bigint[], {{}}::bytea[])
        AS given (workload, phase, target, due_at, document)"""
_CHANGED_WORKLOADS = f"""{_NEW_WORKLOADS}
    ON CONFLICT (pool, workload) DO UPDATE SET revision = $2, phase = excluded.phase,
        target = excluded.target, due_at = excluded.due_at, document = excluded.document,
        archived = false, kept_since = NULL"""
_RELEASED_WORKLOADS = f"""
    INSERT INTO workloads (pool, revision, workload, phase, archived, kept_since, document)
    SELECT $1, $2, workload, 'released', archived, kept_since, {_json("document")}
    FROM unnest({{}}::text[], {{}}::boolean[], {{}}::bigint[], {{}}::bytea[])
        AS given (workload, archived, kept_since, document)
    ON CONFLICT (pool, workload) DO UPDATE SET revision = $2, phase = 'released', target = NULL,
        due_at = NULL, document = excluded.document,
        archived = excluded.archived, kept_since = excluded.kept_since"""
_DOCUMENTS = {
    kind: f"""
    INSERT INTO {kind}s (pool, revision, {kind}, document)
    SELECT $1, $2, name, {_json("document")}
    FROM unnest({{}}::text[], {{}}::bytea[]) AS given (name, document)
    ON CONFLICT (pool, {kind}) DO UPDATE SET revision = $2, document = excluded.document"""
    for kind in ("queue", "gang")
}
_REMOVED = {kind: _delete_by_key(f"{kind}s", kind) for kind in ("workload", "queue", "gang")}
_TOMBSTONES = """
    INSERT INTO tombstones (pool, revision, removed_at, kind, name)
    SELECT $1, $2, $3, * FROM unnest({}::text[], {}::text[])
    ON CONFLICT (pool, kind, name) DO UPDATE SET revision = $2, removed_at = $3"""
_RESERVATIONS = f"""
    INSERT INTO reservations (pool, target, workload, size)
    SELECT $1, target, workload, {_json("size")}
    FROM unnest({{}}::text[], {{}}::text[], {{}}::bytea[]) AS given (target, workload, size)
    ON CONFLICT (pool, target, workload) DO UPDATE SET size = excluded.size"""
_LINKED = {
    table: f"""
    INSERT INTO {table} (pool, target, workload)
    SELECT $1, * FROM unnest({{}}::text[], {{}}::text[])
    ON CONFLICT DO NOTHING"""
    for table in ("watches", "listings")
}
_UNLINKED = {
    table: _delete_by_key(table, "target", "workload")
    for table in ("reservations", "watches", "listings")
}
# A burst writes one of these for each request. asyncpg takes half a microsecond for each element
# of an array, so the many columns of a stay go as the lines of one text each. None has a newline.
_NEW_STAYS = f"""
    INSERT INTO stays (pool, workload, queue, target, began_by, arrival, attempt, began_at, waited,
        ready_at, ended_at, size, models, request, ending, ended_by)
    SELECT $1, workload, queue, target, began_by, arrival::bigint, attempt::bigint,
        began_at::bigint, waited::bigint, ready_at::bigint, coalesce(ended_at::bigint, {NEVER}),
        size::json, nullif(models, '{{{{}}}}')::json, request::json, ending::json,
        ending::json ->> 'cause'
    FROM unnest({", ".join([_LINES] * 4 + [_JSON_LINES] * 10)})
        AS given (workload, queue, target, began_by, arrival, attempt, began_at, waited,
            ready_at, ended_at, size, models, request, ending)"""
# It does not see the rows that its own statement adds. Only a workload's last stay can be open.
# `greatest` is for a fall of the clock that is too small to be mended.
_UPDATED_STAYS = f"""
    UPDATE stays SET ready_at = coalesce(stays.ready_at, given.ready_at),
        ended_at = greatest(began_at, given.ended_at), ended_by = given.ended_by,
        ending = {_json("given.ending")}
    FROM unnest({{}}::text[], {{}}::bigint[], {{}}::bigint[], {{}}::text[], {{}}::bytea[])
        AS given (key, ready_at, ended_at, ended_by, ending)
    WHERE stays.ended_by IS NULL AND stays.ctid = (
        SELECT ctid FROM stays WHERE pool = $1 AND workload = key ORDER BY stay DESC LIMIT 1)"""

_names_in = attrgetter("key", "request.queue", "target", "began_by")
_values_in = attrgetter(
    *("arrival", "attempt", "began_at", "waited_us", "ready_at", "ended_at"),
    *("size", "models", "request", "ending"),
)


class Statement:
    """Writes the pool's own row, and has one more part for each kind of change that is added."""

    def __init__(
        self, pool: Pool, revision: int, events: Sequence[OutboxEvent], next_round_at: int | None
    ) -> None:
        self._parts: dict[str, list[tuple[Any, ...]]] = {}
        self._whole_parts: dict[str, tuple[object, ...]] = {}
        state = _encode(pool.state) if pool.changes.state else None
        last_event_seq = events[-1][0] if events else 0
        self._arguments: list[Any] = [pool.name, revision, pool.now, pool.seq, last_event_seq]
        self._arguments += [_clamped(next_round_at), state, _is_removed(pool.changes)]
        self.more_archived = 0
        """How many more workloads are archived than before. It may be negative."""
        if events:
            self._parts[_EVENTS] = list(events)

    def add(self, part: str, *row: object) -> None:
        self._parts.setdefault(part, []).append(row)

    def add_whole(self, part: str, *arguments: object) -> None:
        """Add a part whose arguments are not arrays of rows."""
        self._whole_parts[part] = arguments

    def remove(self, kind: str, name: str) -> None:
        self.add(_REMOVED[kind], name)
        self.add(_TOMBSTONES, kind, name)

    def move_cursor(self, stream: str, sequence: int, time_ns: int) -> None:
        self.add_whole(_CURSOR, sequence, time_ns, stream)

    async def run(self, session: Session) -> None:
        parts = sorted(self._parts)
        arguments = [*self._arguments, self.more_archived]
        arguments_taken = len(arguments)
        for part in parts:
            arguments += zip(*self._parts[part], strict=True)
        for part, own in self._whole_parts.items():
            parts.append(part)
            arguments += own
        await session.execute(_compose(tuple(parts), arguments_taken), *arguments)


def _is_removed(changes: Changes) -> bool | None:
    """None if that stays as it is. A message that changes nothing does not make the pool anew."""
    if changes.removes_pool:
        return True
    return False if changes.has_records else None


@lru_cache(maxsize=256)
def _compose(parts: tuple[str, ...], arguments_taken: int) -> str:
    text = ",".join(f"part_{number} AS ({part})" for number, part in enumerate(parts))
    numbers = range(arguments_taken + 1, arguments_taken + 1 + text.count("{}"))
    numbered = text.format(*(f"${number}" for number in numbers))
    return f"WITH pool AS ({_POOL}){',' if parts else ''} {numbered} SELECT"


def store_records(statement: Statement, pool: Pool) -> None:
    _store_targets(statement, pool)
    _store_workloads(statement, pool)
    store_stays(statement, stay_changes(pool))
    _store_documents(statement, "queue", pool.changes.queues, pool.queues)
    _store_documents(statement, "gang", pool.changes.gangs, pool.gangs)


def _store_targets(statement: Statement, pool: Pool) -> None:
    for name, old in pool.changes.targets.items():
        target = pool.targets[name]
        shard = None if target.removed else target.config.shard
        statement.add(_TARGETS, name, shard, _encode(target))
        gone, come = (old.report if old else NO_REPORT).listing_changes(target.report)
        for key in come:
            statement.add(_LINKED["listings"], name, key)
        for key in gone:
            statement.add(_UNLINKED["listings"], name, key)


def _store_workloads(statement: Statement, pool: Pool) -> None:
    for key, old in pool.changes.workloads.items():
        new = pool.workloads.get(key)
        before, after = reserved_by(old), reserved_by(new)
        if new:
            if new.phase == "released":
                statement.add(_RELEASED_WORKLOADS, key, new.is_archived, new.since, _encode(new))
                statement.more_archived += new.is_archived
            else:
                part = _CHANGED_WORKLOADS if old else _NEW_WORKLOADS
                due = _clamped(due_at(new, pool.policy))
                statement.add(part, key, new.phase, new.target, due, _encode(new))
            for target, size in after.items():
                if before.get(target) != size:
                    statement.add(_RESERVATIONS, target, key, _encode(size))
            for target in new.watched:
                if not old or target not in old.watched:
                    statement.add(_LINKED["watches"], target, key)
        elif old:
            statement.remove("workload", key)
        if old:
            statement.more_archived -= old.is_archived
            for target in before.keys() - after.keys():
                statement.add(_UNLINKED["reservations"], target, key)
            for target in old.watched:
                if not new or target not in new.watched:
                    statement.add(_UNLINKED["watches"], target, key)


def store_stays(statement: Statement, changes: StayChanges) -> None:
    for key, update in changes.updates.items():
        ending = update.ending
        end = (update.ended_at, ending.cause, _encode(ending)) if ending else (NEVER, None, None)
        statement.add(_UPDATED_STAYS, key, update.ready_at, *end)
    if begun := changes.begun:
        names = ("\n".join(column) for column in zip(*map(_names_in, begun), strict=True))
        values = (_encode_lines(c)[:-1].decode() for c in zip(*map(_values_in, begun), strict=True))
        statement.add_whole(_NEW_STAYS, *names, *values)


def _store_documents(
    statement: Statement, kind: str, changed: Mapping[str, object], records: Mapping[str, object]
) -> None:
    for name, old in changed.items():
        if name in records:
            statement.add(_DOCUMENTS[kind], name, _encode(records[name]))
        elif old:
            statement.remove(kind, name)


def _clamped(time_us: int | None) -> int | None:
    return time_us if time_us is None or time_us < _LARGEST_BIGINT else _LARGEST_BIGINT
