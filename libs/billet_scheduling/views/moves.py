"""The moves that are under way, and the constraints that are broken."""

from billet import limits, queries
from billet.quantities import format_resources
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.sizes import size_after_resize
from billet_scheduling.model.time import to_datetime
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.rebalancing.breaches import breaches
from billet_scheduling.state.pool import Pool

_WORKLOADS_NAMED = 8


def move_shown(mover: Workload, follows: str | None = None) -> queries.Move:
    assert mover.eviction and mover.target and mover.moving_to
    return queries.Move(
        workload=mover.id,
        source=mover.target,
        to=mover.moving_to,
        reason=mover.eviction.reason,
        rule=mover.eviction.rule,
        resources=format_resources(size_after_resize(mover)),
        since=to_datetime(mover.eviction.since),
        follows=follows,
    )


def moves_under_way(pool: Pool) -> list[queries.Move]:
    movers = (w for w in pool.workloads.values() if w.phase == "evicting" and w.moving_to)
    return sorted(map(move_shown, movers), key=lambda m: (m.since, m.workload))[: limits.PAGE_SIZE]


def broken_shown(index: PoolIndex) -> list[queries.Broken]:
    return [
        queries.Broken(
            constraint=breach.constraint,
            workloads=[workload.id for workload in breach.workloads[:_WORKLOADS_NAMED]],
            message=breach.words,
        )
        for breach in breaches(index)[: limits.PAGE_SIZE]
    ]
