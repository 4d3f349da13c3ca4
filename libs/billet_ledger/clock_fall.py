"""Notices that Postgres's clock was set back, and brings a pool's stored times back with it.

A pool's row keeps the latest time at which the pool was written. Whoever takes the lock and finds
that time in the future mends the pool first. So every rule that writes sees a mended pool.
"""

import logging
from typing import Any

import msgspec

from billet_ledger.database import NOW, Database, Session
from billet_ledger.records import Head, load_rows
from billet_ledger.storing import Statement, store_records
from billet_scheduling.facts.clock_fall import bring_times_back
from billet_scheduling.facts.timers import due_at
from billet_scheduling.model.time import SECOND
from billet_scheduling.state.pool import Pool

_NOTICEABLE_US = SECOND
"""A smaller fall delays nothing by more than itself, which is not worth reading a whole pool."""
_ROWS_AT_A_TIME = 500

_FALLEN = f"SELECT pool FROM pools WHERE written_at > (SELECT {NOW}) + {_NOTICEABLE_US}"
_PAGES = [
    f"""
    SELECT '{kind}', {kind}, document, {due} FROM {kind}s
    WHERE pool = $1 AND {kind} > $2 ORDER BY {kind} LIMIT $3"""
    for kind, due in (("target", "NULL"), ("gang", "NULL"), ("workload", "due_at"))
]
# Raising `pruned_revision` has every cache load the pool again, which also resets the times that
# it keeps in its index and its alarms. No cache needs the tombstones after that.
_FINISH = """
WITH pruned AS (DELETE FROM tombstones WHERE pool = $1),
stayed AS (
    UPDATE stays SET began_at = least(began_at, $3),
        ready_at = CASE WHEN ready_at > $3 THEN $3 ELSE ready_at END,
        ended_at = CASE WHEN ended_by IS NULL THEN ended_at ELSE $3 END
    WHERE pool = $1 AND ended_at > $3
        AND (ended_by IS NOT NULL OR greatest(began_at, ready_at) > $3)),
kept AS (UPDATE workloads SET kept_since = $3 WHERE pool = $1 AND kept_since > $3)
UPDATE pools SET revision = $2, pruned_revision = $2, written_at = $3, next_round_at = $3,
    history_since = CASE WHEN history_since > $3 THEN $3 ELSE history_since END
WHERE pool = $1
"""

_log = logging.getLogger(__name__)


class _LatestEvent(msgspec.Struct, gc=False):
    phase: str = ""
    changed_at: int = 0


_decode_latest_event = msgspec.json.Decoder(_LatestEvent).decode


def has_fallen(head: Head) -> bool:
    return head.written_at > head.now + _NOTICEABLE_US


async def pools_written_in_the_future(database: Database) -> list[str]:
    return [row[0] for row in await database.fetch(_FALLEN)]


async def bring_pool_back(session: Session, name: str, head: Head) -> None:
    """Rewrite the records that hold a future time, and commit. The caller has the pool's lock."""
    revision = head.revision + 1

    async def mend(rows: list[Any]) -> None:
        head.apply_to(pool := Pool(name))
        load_rows(pool, (row[:3] for row in rows))
        bring_times_back(pool, head.written_at)
        for _, key, _, due in rows:
            # A timer that failed was put off in its row, and not in its document.
            if due and due > max(head.now, due_at(pool.workloads[key], pool.policy) or 0):
                pool.put_workload(key, pool.workloads[key])
        if pool.changes.has_records:
            statement = Statement(pool, revision, (), pool.now)
            store_records(statement, pool)
            await statement.run(session)

    await mend([])  # The pool's own state.
    for page in _PAGES:
        after = ""
        while rows := await session.fetch(page, name, after, _ROWS_AT_A_TIME):
            after = rows[-1][1]
            await mend([row for row in rows if not _was_released_before(row[2], head.now)])
    await session.execute(_FINISH, name, revision, head.now)
    await session.execute("COMMIT")
    _log.warning(
        "Postgres's clock was set back by %d s or more, so stored times were brought back",
        (head.written_at - head.now) // SECOND,
        extra={"pool": name},
    )


def _was_released_before(document: str, now: int) -> bool:
    """Most rows are released workloads, which hold no time after that of their latest event."""
    try:
        latest = _decode_latest_event(document)
    except msgspec.MsgspecError:
        return False  # Loading it says which record is damaged.
    return latest.phase == "released" and latest.changed_at <= now
