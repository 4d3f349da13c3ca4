"""Finds a workload by its ID, or by the end of it. It reads Postgres, and no copy of the pool."""

from billet import queries
from billet.subjects import workload_key
from billet_ledger.records import decode
from billet_services.query.snapshots import Snapshots

_MOST_LISTED = 10
_EXACT = "SELECT workload, document, 1 FROM workloads WHERE pool = $1 AND workload = $2"
_ENDING_WITH = f"""
SELECT workload, document, count(*) OVER () FROM workloads
WHERE pool = $1 AND right(workload, length($2)) = $2
ORDER BY phase = 'released', workload LIMIT {_MOST_LISTED}
"""


async def match(snapshots: Snapshots, pool: str, request: queries.MatchRequest) -> queries.Matches:
    end = workload_key(request.workload)
    # No ID is empty or has a NUL, and Postgres refuses text with one.
    if not end or "\0" in end:
        return queries.Matches(total=0, workloads=[])
    if not (rows := await snapshots.database.fetch(_EXACT, pool, end)):
        async with snapshots.searching(pool) as session:
            rows = await session.fetch(_ENDING_WITH, pool, end)
    return queries.Matches(
        total=rows[0][2] if rows else 0,
        workloads=[decode("workload", key, document).id for key, document, _ in rows],
    )
