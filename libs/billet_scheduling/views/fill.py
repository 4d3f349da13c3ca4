"""How many more workloads of one shape fit. It is worked out by division, not by placing them."""

from collections import Counter, defaultdict

import msgspec
import numpy as np

from billet import limits, queries, subjects
from billet.errors import invalid
from billet.messages import WorkloadRequested
from billet.quantities import format_resources
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.messages import read_message
from billet_scheduling.model.amounts import Amounts, needs_of
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.workload import Constraints, Request, Workload
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.domains import members_in_domain
from billet_scheduling.select.no_fit import count_causes
from billet_scheduling.select.quota import Excess, over_limit, over_quota, why_unknown
from billet_scheduling.select.scope import ANYWHERE
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.dry_run import DryRun
from billet_scheduling.views.plan import outcomes, touched
from billet_scheduling.views.queues import quota_stop
from billet_scheduling.views.ruled_out import ruled_out
from billet_scheduling.views.warnings import about_workload

_ENDLESS = 2**200
"""More than any pool has room for, and more than any quota allows."""


def fill_after(pool: Pool, request: queries.FillRequest) -> queries.Fill:
    """As `fill`, once the request's messages are applied. The pool is changed: give it a copy."""
    before = dict(pool.workloads)
    dry_run = DryRun(pool)
    dry_run.play(request.messages)
    answer = fill(dry_run.agenda.index, request)
    return msgspec.structs.replace(
        answer,
        warnings=(answer.warnings + dry_run.warnings())[: limits.WARNINGS],
        workloads=outcomes(before, dry_run, touched(before, dry_run)),
        rejected=dry_run.rejected,
    )


def fill(index: PoolIndex, request: queries.FillRequest) -> queries.Fill:
    pool, workload = index.pool, _example(index.pool, request)
    needs = needs_of(pool.size_of(workload))
    if not needs:
        raise invalid("resources: give a size, such as cpu=2; the pool has no default one")
    room = Availability(index)
    causes = count_causes(room, workload, needs, ANYWHERE)
    rows = np.flatnonzero(causes.eligible).tolist()
    quota = _tightest_quota(index, workload.request, needs) if request.queue else None
    now, at_ceiling = (
        _room(room, workload.request.constraints, needs, rows, basis, quota) for basis in Basis
    )
    return queries.Fill(
        resources=format_resources(needs),
        now=now,
        at_ceiling=at_ceiling,
        fit_against=pool.policy.fit_against,
        paused=pool.state.paused,
        quota=quota_stop(quota) if quota else None,
        eligible=len(rows),
        causes=causes.filtered,
        workloads=[],
        rejected=[],
        ruled_out=ruled_out(room, causes),
        warnings=about_workload(index, workload),
    )


def _example(pool: Pool, request: queries.FillRequest) -> Workload:
    fields = msgspec.structs.asdict(request)
    fields["queue"] = request.queue or "default"
    del fields["messages"]
    message = msgspec.json.encode(WorkloadRequested(workload="example", **fields))
    asked = read_message(subjects.workload(pool.name), message)
    assert isinstance(asked, Request)
    # With no queue, it takes a name that no queue can have, so that no quota counts.
    asked = msgspec.structs.replace(
        asked, id="to count", queue=asked.queue if request.queue else ""
    )
    return Workload(key="", request=asked, arrival=0, phase="waiting")


def _tightest_quota(index: PoolIndex, request: Request, needs: Amounts) -> Excess | None:
    tree = index.queues
    if tree is None:
        return None
    if unknown := why_unknown(tree, request.queue):
        raise invalid(unknown.message)
    # Endless needs pass every limit and quota, so asking for them lists all the bounds.
    endless = dict.fromkeys(needs, _ENDLESS)
    bounds = over_limit(tree, request.queue, endless)
    bounds += [] if request.preemptible else over_quota(tree, request.queue, endless)
    stops = (msgspec.structs.replace(bound, needed=needs[bound.resource]) for bound in bounds)
    return min(stops, key=_allowed_by, default=None)


def _allowed_by(quota: Excess) -> int:
    return max(0, quota.bound - quota.held) // quota.needed


def _room(
    room: Availability,
    constraints: Constraints,
    needs: Amounts,
    rows: list[int],
    basis: Basis,
    quota: Excess | None,
) -> queries.Room:
    alone: Counter[str] = Counter()
    stops: Counter[str] = Counter()
    counts: dict[int, int] = {}
    for row in rows:
        checked = fit.copies_on(room, room.targets.names[row], needs, basis)
        copies = dict.fromkeys(needs, _ENDLESS) | checked
        counts[row] = fewest = min(copies.values())
        alone.update(copies)
        stops.update(resource for resource, count in copies.items() if count == fewest < _ENDLESS)
    count = sum(counts.values())
    limited_by = max(stops, key=lambda resource: (stops[resource], -alone[resource]), default=None)
    if (capped := _capped(room, constraints, counts)) < count:
        count, limited_by = capped, "max_per_domain"
    if quota and _allowed_by(quota) < count:
        count, limited_by = _allowed_by(quota), "quota"
    return queries.Room(
        count=count if count < _ENDLESS else None,
        limited_by=limited_by if count < _ENDLESS else None,
        by_resource={resource: most for resource, most in alone.items() if most < _ENDLESS},
        targets=sum(map(bool, counts.values())),
    )


def _capped(room: Availability, constraints: Constraints, counts: dict[int, int]) -> int:
    """The sum of the counts, with no domain taking more than `max_per_domain` leaves it."""
    if constraints.max_per_domain is None:
        return sum(counts.values())
    members = members_in_domain(room, constraints)
    codes = np.arange(len(members))
    if constraints.spread_by is not None:
        codes = room.targets.labels.domains(constraints.spread_by).codes
    taken: defaultdict[int, int] = defaultdict(int)
    for row, count in counts.items():
        left = constraints.max_per_domain - int(members[row])
        taken[int(codes[row])] = min(left, taken[int(codes[row])] + count)
    return sum(taken.values())
