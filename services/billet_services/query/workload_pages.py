"""The contract's `workloads` query. A page is one range of an index, whatever the pool's size."""

from functools import partial

import msgspec
from msgspec.structs import replace

from billet import limits, queries
from billet._transport import query_parts
from billet.errors import invalid
from billet.subjects import workload_key
from billet_ledger.records import decode
from billet_scheduling.messages import fields
from billet_scheduling.model.workload import Workload
from billet_scheduling.state.events import event_for_phase
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.current_waits import has_figures
from billet_services.query.snapshots import Snapshot, Snapshots

_PAGE = """
SELECT workload, document FROM workloads
WHERE pool = $1 AND workload > $2 ORDER BY workload LIMIT $3
"""
_ONE = "SELECT workload, document FROM workloads WHERE pool = $1 AND workload = $2"
_PAGE_BYTES = query_parts.PART_BYTES - 8 * 1024
"""Leaves room for `next`, so that a page is always one message."""


async def page(snapshots: Snapshots, pool: str, request: queries.WorkloadsRequest) -> bytes:
    after, limit = request.after or "", min(request.limit, limits.PAGE_SIZE)
    if "\0" in after:
        raise invalid("after: give the `next` of the page before")
    if request.workload is None:
        rows = await snapshots.database.fetch(_PAGE, pool, after, limit + 1)
    else:
        key = workload_key(fields.name("workload", request.workload))
        rows = await snapshots.database.fetch(_ONE, pool, key)
    workloads: list[Workload] = [decode("workload", *row) for row in rows[:limit]]
    if any(map(has_figures, workloads)):
        workloads = await snapshots.read(pool, partial(_with_fresh_waits, workloads))

    named, room = Pool(pool), _PAGE_BYTES
    events: list[msgspec.Raw] = []
    for workload in workloads:
        event = msgspec.json.encode(event_for_phase(named, workload))
        if (room := room - len(event) - 1) < 0 and events:
            break
        events.append(msgspec.Raw(event))
    last = workloads[len(events) - 1].key if len(events) < len(rows) else None
    return msgspec.json.encode({"workloads": events, "next": last})


def _with_fresh_waits(workloads: list[Workload], snapshot: Snapshot) -> list[Workload]:
    waits = snapshot.waits()
    return [replace(w, wait=waits.of(w)) if has_figures(w) else w for w in workloads]
