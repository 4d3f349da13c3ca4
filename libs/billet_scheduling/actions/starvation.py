"""The starvation guard: let freed room build up for one workload that has waited too long."""

import numpy as np
from msgspec.structs import replace

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import Wait, Workload
from billet_scheduling.placing.board import Board
from billet_scheduling.placing.budget import Budget
from billet_scheduling.placing.claims import Claim, claim_of, why_over_quota
from billet_scheduling.placing.filtering import eligible_for
from billet_scheduling.placing.line import Cohort
from billet_scheduling.placing.order import in_order
from billet_scheduling.placing.reasons import distance_from_fitting
from billet_scheduling.state import lifecycle


def guard_starving(board: Board, budget: Budget) -> bool:
    """Nominate the first in line that is starving, unless one is nominated already."""
    pool = board.pool
    patience_us = pool.policy.starvation_after_us
    is_due = board.take("starvation")
    if not is_due or patience_us is None or board.nominees.starving or pool.state.paused:
        return True
    if pool.now < board.starving_at:
        board.remind(board.starving_at)
        return True
    starving = _starving(board, patience_us)
    cohorts = set(starving)
    for cohort in in_order(board, cohorts):
        cohorts.remove(cohort)
        claim = claim_of(board, cohort)
        # A gang holds nothing until all of it fits.
        if isinstance(claim, Wait) or len(claim.members) > 1 or why_over_quota(board, claim):
            continue
        if target := _closest_target(board, claim, cohort.needs):
            lifecycle.nominate(pool, starving[cohort], target, starving=True)
            board.sync()
            break
    return True


def _starving(board: Board, patience_us: int) -> dict[Cohort, Workload]:
    """The first starving member of each cohort that has one."""
    pool, found, next_at = board.pool, {}, NEVER
    for cohort in board.line.cohorts.values():
        for _, key in cohort.members:
            if (since := pool.workloads[key].short_since) is None:
                continue
            if since + patience_us <= pool.now:
                found[cohort] = pool.workloads[key]
                break
            next_at = min(next_at, since + patience_us)
    board.remind(next_at)
    board.starving_at = pool.now if found else next_at
    return found


def _closest_target(board: Board, claim: Claim, needs: Amounts) -> str | None:
    """The eligible target that is closest to fitting it, among those that could ever hold it."""
    room, fleet, basis = board.room, board.fleet, board.pool.policy.bases[-1]
    rows = np.flatnonzero(eligible_for(room, claim.first, replace(claim.scope, probes=False)))
    for resource, amount in needs.items():
        # A float test that lets a near miss through, to spare the exact one most of the fleet.
        rows = rows[fleet.column(resource).weight[basis][rows] * amount <= 1 + 1e-9]
    for row in rows[np.argsort(distance_from_fitting(room, needs, rows), kind="stable")]:
        account = fleet.accounts[fleet.names[row]]
        limits = account.limits[basis]
        if all(r in account.unchecked or limits.get(r, 0) >= need for r, need in needs.items()):
            return fleet.names[int(row)]
    return None
