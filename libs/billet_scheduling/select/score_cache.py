"""A cache of each shape's scores, so that a decision need only score the targets that changed."""

from collections.abc import Callable, Collection
from functools import cached_property, lru_cache, partial

import numpy as np

from billet_scheduling.index.columns import Floats, Ints, Mask
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.workload import Workload
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability, Table
from billet_scheduling.select.choose import Choice, choice_of, choose_target, ranking_of
from billet_scheduling.select.filters import eligible_under, has_cacheable_filters
from billet_scheduling.select.filters.filter import Terms, terms_of
from billet_scheduling.select.ranking import criteria_for
from billet_scheduling.select.ranking.criterion import TIE, Criterion, Ranker, Ranking
from billet_scheduling.select.scope import Scope

_MOST_SCORES = 2**22
"""Over all shapes. Each takes 10 bytes."""
_MOST_SHAPES = 1024
_NOWHERE = np.array(np.inf)


class _LiveAvailability(Availability):
    """Its tables are views of the index's own arrays, so they stay current until the epoch ends."""

    def table(self, resources: Collection[str], basis: Basis) -> Table:
        columns = self.targets.columns
        return Table(list(columns.positions), slice(None), columns.available[basis])


class _ShapeScores:
    """One shape's score on each target, for one epoch. It is infinite where the shape cannot go."""

    def __init__(
        self, ranking: Ranking, needs: Amounts, criterion: Criterion, eligible: Mask
    ) -> None:
        self._ranking, self._needs, self._criterion = ranking, needs, criterion
        self._fits = fit.fit_test(ranking.room, needs, (), ranking.basis, eligible)
        self._journal_end = ranking.room.targets.journal_end
        self._update_all()

    @cached_property
    def _score(self) -> Ranker:
        return self._criterion.ranker(self._ranking)

    def best(self) -> Choice | None:
        targets = self._ranking.room.targets
        if (changed := targets.journal_end - self._journal_end) >= len(targets.names):
            self._update_all()
        elif changed:
            self._update(targets.journal[self._journal_end : targets.journal_end])
        scores, self._journal_end = self._scores, targets.journal_end
        if not (fitting := int(np.count_nonzero(self._is_possible))):
            return None
        best = scores.item(scores.argmin())
        tied = scores <= best + TIE
        narrowed = [("fit", fitting), (self._criterion.step, int(np.count_nonzero(tied)))]
        return choice_of(self._ranking, self._needs, int(tied.argmax()), narrowed, best)

    def _update_all(self) -> None:
        self._is_possible = self._fits(None)
        self._scores: Floats = np.full(len(self._is_possible), np.inf)
        if len(rows := self._is_possible.nonzero()[0]):
            self._scores[rows] = self._score(rows)

    def _update(self, rows: Ints) -> None:
        self._is_possible[rows] = is_possible = self._fits(rows)
        self._scores[rows] = np.where(is_possible, self._score(rows), _NOWHERE)


class ScoreCache:
    """Decides exactly as `choose_target` does, on the pool as it is.

    A shape is served from the cache only if its filters and its one criterion all say that they can
    be cached. Any other goes to `choose_target`, so a new rule is never skipped by accident.
    """

    def __init__(self, index: PoolIndex) -> None:
        self._room, self._epoch = Availability(index), -1
        self._live = _LiveAvailability(index)

    def choose(self, workload: Workload, needs: Amounts, scope: Scope) -> Choice | None:
        # Each target's nodes keep their own verdicts, and what is unsafe holds for one decision.
        if workload.pods or scope.unsafe:
            return choose_target(self._room, workload, needs, scope)
        terms, targets = terms_of(workload, scope, self._room.pool.now), self._room.targets
        for basis in targets.bases_to_try:
            if self._epoch != targets.epoch:
                self._begin_epoch()
            if (scores := self._scores_for(terms, tuple(needs.items()), basis)) is None:
                return choose_target(self._room, workload, needs, scope)
            if choice := scores.best():
                return choice
        return None

    def _begin_epoch(self) -> None:
        targets = self._room.targets
        most = min(_MOST_SHAPES, 1 + _MOST_SCORES // max(1, len(targets.names)))
        eligible = lru_cache(most)(partial(_lasting_eligible, self._live))
        self._scores_for = lru_cache(most)(partial(_new_scores, self._live, eligible))
        self._epoch = targets.epoch


def _lasting_eligible(room: Availability, terms: Terms) -> Mask | None:
    """The eligible targets, or None if they may change before the epoch ends."""
    return eligible_under(room, terms) if has_cacheable_filters(terms) else None


def _new_scores(
    room: _LiveAvailability,
    eligible_for: Callable[[Terms], Mask | None],
    terms: Terms,
    sizes: tuple[tuple[str, int], ...],
    basis: Basis,
) -> _ShapeScores | None:
    needs = dict(sizes)
    ranking = ranking_of(room, terms.constraints, needs, basis)
    criterion, *others = criteria_for(room.pool.policy, terms.constraints, ranking.needs)
    if others or not criterion.is_cacheable or (eligible := eligible_for(terms)) is None:
        return None
    for resource in (*needs, *room.targets.totals[basis]):
        room.targets.column(resource)  # A new column replaces the arrays, so add them all first.
    return _ShapeScores(ranking, needs, criterion, eligible)
