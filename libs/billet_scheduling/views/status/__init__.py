"""A pool at a glance, with all that needs a person."""

from collections import Counter
from collections.abc import Callable

from billet import queries
from billet.subjects import DEFAULT_POOL
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.workload import QUEUED
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.status import fleet, workloads
from billet_scheduling.views.status.check import Check, Survey
from billet_scheduling.views.targets import state_of

# What may be the cause of another comes before it: a stale target makes its workloads overdue.
CHECKS = (
    fleet.PAUSED,
    fleet.NO_TARGETS,
    fleet.ACTION_SET_ASIDE,
    fleet.STALE,
    fleet.UNHEALTHY,
    workloads.LOST,
    workloads.LISTED_TWICE,
    workloads.OVERDUE,
    workloads.EVICTION_OVERDUE,
    fleet.FAILOVER_AT_RISK,
    fleet.BROKEN_CONSTRAINT,
    fleet.DRAIN_BLOCKED,
    workloads.SET_ASIDE,
    workloads.UNKNOWN_QUEUE,
    workloads.NEVER_FITS,
)


def status(
    pool: Pool, request: queries.StatusRequest, index: Callable[[], PoolIndex]
) -> queries.Status:
    survey = Survey(pool, index)
    found = ((check, list(check.find(survey))) for check in CHECKS)
    return queries.Status(
        pool=pool.name,
        time=pool.time,
        states=Counter(state_of(pool, target) for target in survey.targets),
        phases=Counter(w.phase for w in pool.workloads.values() if w.phase != "released"),
        reasons=Counter((workload.wait or QUEUED).reason for workload in survey.waiting),
        concerns=[_concern(pool, check, them, request.limit) for check, them in found if them],
    )


def _concern(
    pool: Pool, check: Check, affected: list[queries.Affected], limit: int | None
) -> queries.Concern:
    total = len(affected)
    command = "billet" if pool.name == DEFAULT_POOL else f"billet --pool {pool.name}"
    return queries.Concern(
        code=check.code,
        message=check.one if total == 1 else f"{total:,} {check.many}",
        advice=check.advice.format(billet=command),
        kind=check.kind(pool) if callable(check.kind) else check.kind,
        total=total,
        affected=[] if check.kind == "pool" else affected[:limit],
    )
