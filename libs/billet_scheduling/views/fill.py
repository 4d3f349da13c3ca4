"""How many more workloads of one shape fit. It is arithmetic, so a huge answer costs no more."""

from collections import Counter, defaultdict

import msgspec
import numpy as np

from billet import queries, subjects
from billet.errors import invalid
from billet.messages import WorkloadRequested
from billet.quantities import format_resources
from billet_scheduling.messages import read_message
from billet_scheduling.model.amounts import Amounts, needs_of
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.workload import Constraints, Request, Workload
from billet_scheduling.placing.board import Board
from billet_scheduling.placing.filtering import ANYWHERE
from billet_scheduling.placing.queues import Excess
from billet_scheduling.placing.reasons import count_rule_outs
from billet_scheduling.placing.room import Room
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.dry_run import Checkpoint, DryRun
from billet_scheduling.views.plan import outcomes, touched
from billet_scheduling.views.queues import quota_stop

_ENDLESS = 2**200
"""More than any pool has room for, and more than any quota allows."""


def fill_after(pool: Pool, request: queries.FillRequest, checkpoint: Checkpoint) -> queries.Fill:
    """As `fill`, once the request's messages are applied. The pool is changed: give it a copy."""
    before = dict(pool.workloads)
    rehearsal = DryRun(pool, checkpoint)
    rehearsal.play(request.messages)
    return msgspec.structs.replace(
        fill(rehearsal.board, request),
        workloads=outcomes(before, rehearsal, touched(before, rehearsal)),
        rejected=rehearsal.rejected,
    )


def fill(board: Board, request: queries.FillRequest) -> queries.Fill:
    pool, workload = board.pool, _specimen(board.pool, request)
    needs = needs_of(pool.size_of(workload))
    if not needs:
        raise invalid("resources: give a size, such as cpu=2; the pool has no default one")
    causes, eligible = count_rule_outs(board.room, workload, ANYWHERE)
    rows = np.flatnonzero(eligible).tolist()
    quota = _tightest_quota(board, workload.request, needs) if request.queue else None
    now, at_ceiling = (
        _room(board.room, workload.request.constraints, needs, rows, basis, quota)
        for basis in Basis
    )
    return queries.Fill(
        resources=format_resources(needs),
        now=now,
        at_ceiling=at_ceiling,
        fit_against=pool.policy.fit_against,
        paused=pool.state.paused,
        quota=quota_stop(quota) if quota else None,
        eligible=len(rows),
        causes=causes,
        workloads=[],
        rejected=[],
    )


def _specimen(pool: Pool, request: queries.FillRequest) -> Workload:
    fields = msgspec.structs.asdict(request)
    fields["queue"] = request.queue or "default"
    del fields["messages"]
    message = msgspec.json.encode(WorkloadRequested(workload="specimen", **fields))
    asked = read_message(subjects.workload(pool.name), message)
    assert isinstance(asked, Request)
    return Workload(key="", request=asked, arrival=0, phase="waiting")


def _tightest_quota(board: Board, request: Request, needs: Amounts) -> Excess | None:
    tree = board.tree
    if tree is None:
        return None
    if unknown := tree.why_unknown(request.queue):
        raise invalid(unknown.message)
    # Needs that pass every bound bring out all of them.
    endless = dict.fromkeys(needs, _ENDLESS)
    bounds = tree.over_limit(request.queue, endless)
    bounds += [] if request.preemptible else tree.over_quota(request.queue, endless)
    stops = (msgspec.structs.replace(bound, needed=needs[bound.resource]) for bound in bounds)
    return min(stops, key=_allowed_by, default=None)


def _allowed_by(quota: Excess) -> int:
    return max(0, quota.bound - quota.held) // quota.needed


def _room(
    room: Room,
    constraints: Constraints,
    needs: Amounts,
    rows: list[int],
    basis: Basis,
    quota: Excess | None,
) -> queries.Room:
    alone: Counter[str] = Counter()
    stops: Counter[str] = Counter()
    slots: dict[int, int] = {}
    for row in rows:
        copies = {r: _copies(room, row, r, amount, basis) for r, amount in needs.items()}
        slots[row] = fewest = min(copies.values())
        alone.update(copies)
        stops.update(resource for resource, count in copies.items() if count == fewest < _ENDLESS)
    count = sum(slots.values())
    limited_by = max(stops, key=lambda resource: (stops[resource], -alone[resource]), default=None)
    if (capped := _capped(room, constraints, slots)) < count:
        count, limited_by = capped, "max_per_domain"
    if quota and _allowed_by(quota) < count:
        count, limited_by = _allowed_by(quota), "quota"
    return queries.Room(
        count=count if count < _ENDLESS else None,
        limited_by=limited_by if count < _ENDLESS else None,
        by_resource={resource: most for resource, most in alone.items() if most < _ENDLESS},
        targets=sum(map(bool, slots.values())),
    )


def _copies(room: Room, row: int, resource: str, amount: int, basis: Basis) -> int:
    free = room.amount(room.fleet.names[row], resource, basis)
    return _ENDLESS if free is None else max(0, free) // amount


def _capped(room: Room, constraints: Constraints, slots: dict[int, int]) -> int:
    """The sum of the slots, with each domain held to what its cap leaves."""
    if constraints.max_per_domain is None:
        return sum(slots.values())
    members = room.guests(constraints.group)
    codes = np.arange(len(members))
    if constraints.spread_by is not None:
        domains = room.fleet.labels.domains(constraints.spread_by)
        codes, members = domains.codes, domains.sum_per_domain(members)
    taken: defaultdict[int, int] = defaultdict(int)
    for row, count in slots.items():
        left = constraints.max_per_domain - int(members[row])
        taken[int(codes[row])] = min(left, taken[int(codes[row])] + count)
    return sum(taken.values())
