"""Choosing one workload's target: filter, keep those with room, then rank."""

import numpy as np
from msgspec import Struct

from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis, Policy
from billet_scheduling.model.resource_models import without_models
from billet_scheduling.model.workload import NO_HARDWARE, Constraints, Decision, Hardware, Workload
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters import eligible_for, eligible_under, has_cacheable_filters
from billet_scheduling.select.filters.filter import Terms, terms_of
from billet_scheduling.select.ranking import criteria_for
from billet_scheduling.select.ranking.criterion import TIE, Ranking
from billet_scheduling.select.scope import Scope


class Choice(Struct, frozen=True, gc=False):
    target: str
    decision: Decision
    hardware: Hardware = NO_HARDWARE


def choose_target(
    room: Availability,
    workload: Workload,
    needs: Amounts,
    scope: Scope,
    policy: Policy | None = None,
) -> Choice | None:
    """Pick the best eligible target with room. `policy` ranks them, in place of the pool's own."""
    return choose_among(room, workload, needs, eligible_for(room, workload, scope), policy)


class Chooser:
    """`choose_target` for many workloads in one trial. It keeps the verdicts that cannot change."""

    def __init__(self, policy: Policy | None = None) -> None:
        self._policy = policy
        self._eligible: dict[Terms, Mask] = {}

    def choose(
        self, room: Availability, workload: Workload, needs: Amounts, scope: Scope
    ) -> Choice | None:
        terms = terms_of(workload, scope, room.pool.now)
        if (eligible := self._eligible.get(terms)) is None:
            eligible = eligible_under(room, terms)
            if has_cacheable_filters(terms):
                self._eligible[terms] = eligible
        return choose_among(room, workload, needs, eligible, self._policy)


def choose_among(
    room: Availability,
    workload: Workload,
    needs: Amounts,
    eligible: Mask,
    policy: Policy | None = None,
) -> Choice | None:
    """Room today comes before room at the ceiling, whatever the criteria say."""
    for basis in room.pool.policy.bases:
        has_room = fit.fits(room, needs, (), eligible, basis)
        ranking = ranking_of(room, workload.request.constraints, needs, basis)
        if workload.pods and has_room.any():
            # Nodes are slow to check, so look at the others only if the best target's will not do.
            row, ((_, count), *narrowed), score = best_of(ranking, has_room.nonzero()[0], policy)
            if fit.fits_parts(room, room.targets.names[row], needs, workload.pods, basis):
                return choice_of(ranking, needs, row, [("totals", count), *narrowed], score)
            has_room = fit.fits(room, needs, workload.pods, has_room, basis)
        if len(rows := np.flatnonzero(has_room)):
            return choice_of(ranking, needs, *best_of(ranking, rows, policy))
    return None


def ranking_of(room: Availability, asked: Constraints, needs: Amounts, basis: Basis) -> Ranking:
    """A model is left out, or its resource would count twice."""
    return Ranking(room, asked, without_models(needs, room.pool.policy.models), basis)


def best_of(
    ranking: Ranking, rows: Ints, policy: Policy | None = None
) -> tuple[int, list[tuple[str, int]], float | None]:
    """The best of some rows with room, how many were left after each criterion, and its score."""
    narrowed, score = [("fit", len(rows))], None
    policy = policy or ranking.room.pool.policy
    for criterion in criteria_for(policy, ranking.constraints, ranking.needs):
        values = criterion.ranker(ranking)(rows)
        best = values.min().item()
        if isinstance(best, float):
            score, best = best, best + TIE
        rows = rows[values <= best]
        narrowed.append((criterion.step, len(rows)))
    return int(rows[0]), narrowed, score


def choice_of(
    ranking: Ranking, needs: Amounts, row: int, narrowed: list[tuple[str, int]], score: float | None
) -> Choice:
    """The choice of a row, with the record of why. `narrowed` starts with the targets that fit."""
    room, pods, basis = ranking.room, ranking.constraints.pods, ranking.basis
    names = room.targets.names
    steps = [("targets", len(names)), narrowed[0]]
    for step in (*narrowed[1:], ("name", 1)):
        if step[1] < steps[-1][1]:
            steps.append(step)
    grows = basis != Basis.CURRENT and not fit.fits_on(room, names[row], needs, pods, Basis.CURRENT)
    shown = None if score is None else round(abs(score), 9)
    hardware = fit.hardware_on(room, names[row], needs, pods, grows=grows)
    return Choice(names[row], Decision(basis, grows, tuple(steps), shown), hardware)
