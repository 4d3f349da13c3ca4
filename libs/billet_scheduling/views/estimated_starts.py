"""Adding estimated starts to the replies of `explain` and `line`.

A reply is made from the pool itself. Its estimates take longer, so they are made afterwards from
the pool's records as they were, while other queries go on.
"""

from typing import TypeVar

from msgspec.structs import replace

from billet import queries
from billet.subjects import workload_key
from billet_scheduling.forward.estimates import Estimate, Timer, Why, estimate_starts
from billet_scheduling.model.time import to_datetime
from billet_scheduling.model.workload import PLACELESS
from billet_scheduling.state.pool import Pool

Estimated = TypeVar("Estimated", queries.Explanation, queries.Line)
_Row = TypeVar("_Row", bound=queries.Upcoming)

_MOST_NAMED = 5


def keys_to_estimate(reply: queries.Explanation | queries.Line) -> list[str]:
    rows = reply.workloads if isinstance(reply, queries.Line) else [reply]
    return [workload_key(row.workload) for row in rows if row.phase in PLACELESS]


def bare_records(pool: Pool) -> Pool:
    """A pool that is good only for `with_estimates`. It is much quicker to make than a copy."""
    bare = Pool(pool.name)
    bare.begin(pool.now)
    bare.seq, bare.state = pool.seq, pool.state
    bare.targets, bare.workloads = dict(pool.targets), dict(pool.workloads)
    bare.queues, bare.gangs = dict(pool.queues), dict(pool.gangs)
    return bare


def with_estimates(reply: Estimated, pool: Pool, timer: Timer) -> Estimated:
    return _filled_in(reply, estimate_starts(pool, keys_to_estimate(reply), timer), pool.now)


def given_up_on(reply: Estimated, why: Why) -> Estimated:
    return _filled_in(reply, dict.fromkeys(keys_to_estimate(reply), Estimate(why_not=why)), 0)


def _filled_in(reply: Estimated, estimates: dict[str, Estimate], now: int) -> Estimated:
    def filled_in(row: _Row) -> _Row:
        estimate = estimates[workload_key(row.workload)]
        return replace(
            row,
            estimated_start=None if estimate.at is None else to_datetime(estimate.at),
            no_estimate=estimate.why_not,
            depends_on=[
                queries.Dependency(
                    workload=one.id,
                    queue=one.request.queue,
                    target=one.target if since == now else None,
                    overrun=one.ends_at is not None,
                )
                for one, since in estimate.depends_on[:_MOST_NAMED]
            ],
            depends_on_total=len(estimate.depends_on),
        )

    if isinstance(reply, queries.Line):
        return replace(reply, workloads=list(map(filled_in, reply.workloads)))
    return filled_in(reply)
