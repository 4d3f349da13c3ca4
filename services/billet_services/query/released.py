"""`find`, when it asks for released workloads: most of those are in Postgres, and not in memory."""

import io
from collections import Counter
from functools import partial

import msgspec
from msgspec.structs import replace

from billet import queries
from billet._transport.query_parts import BODY_BYTES
from billet.errors import too_large
from billet.subjects import workload_key
from billet_ledger.archive import Search
from billet_scheduling.state.pool import Pool
from billet_scheduling.views import workloads
from billet_services.query.snapshots import Snapshot, Snapshots

_encode = msgspec.json.Encoder().encode


def reaches_the_archive(request: queries.FindRequest) -> bool:
    # An archived workload has no target and no problem, and no ID has a NUL.
    could_match = not request.target and not request.problems and "\0" not in request.name
    return "released" in request.phases and could_match


async def find(snapshots: Snapshots, pool: str, request: queries.FindRequest) -> bytes:
    """Memory is read first, then Postgres. An ID that is requested again in between is missed."""
    found, search = await snapshots.read(pool, partial(_find_in_memory, request))
    rows = dict(zip(search.in_memory, found.workloads, strict=True))
    # A released workload's row needs nothing of its pool.
    empty = Snapshot(Pool(pool))
    reply = io.BytesIO()
    async with snapshots.searching(pool) as session:
        await session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        archived = await search.count(session)
        total = found.total + archived
        phases = Counter(found.phases) + Counter(released=archived)
        summary = replace(found, total=total, phases=phases, workloads=[])
        before, after = _encode(summary).split(b'"workloads":[')
        # Each row is written as it is read, so that a long list is in memory only once.
        reply.write(before + b'"workloads":[')
        limit = total if request.limit is None else min(request.limit, total)
        separator = b""
        async for key, workload in search.page(session, min(request.offset, total), limit):
            if workload:
                row = queries.WorkloadView(**workloads.row_of(empty.pool, workload, empty.waits()))
            else:
                row = rows[key]
            reply.write(separator + _encode(row))
            separator = b","
            if reply.tell() > BODY_BYTES:
                raise too_large(f"{total:,} workloads are too many for one reply; give a `limit`")
        await session.execute("COMMIT")
    reply.write(after)
    return reply.getvalue()


def _find_in_memory(request: queries.FindRequest, at: Snapshot) -> tuple[queries.Found, Search]:
    """Find all up to the end of the page, since archived rows shift which of them are on it."""
    end = None if request.limit is None else request.offset + request.limit
    found = workloads.find(at.pool, replace(request, offset=0, limit=end), at.waits())
    queue = request.queue and request.queue.lower()
    return found, Search(
        pool=at.pool.name,
        part=workload_key(request.name),
        keys=[workload_key(id_) for id_ in request.workloads] or None,
        queues=list(workloads.with_descendants(at.pool, queue)) if queue else None,
        in_memory=[workload_key(row.workload) for row in found.workloads],
    )
