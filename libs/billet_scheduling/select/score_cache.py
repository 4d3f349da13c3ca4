"""A cache of each shape's scores, so that a decision need only score the targets that changed."""

from collections import OrderedDict
from collections.abc import Hashable

import numpy as np

from billet_scheduling.index.changes import Change
from billet_scheduling.index.columns import Floats, Ints, Mask
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.workload import Workload
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.choose import Choice, choice_of, choose_target
from billet_scheduling.select.filters import eligible_for, filters_for
from billet_scheduling.select.ranking import criteria_for
from billet_scheduling.select.ranking.criterion import TIE, Criterion
from billet_scheduling.select.scope import Scope

_MOST_SCORES = 2**22
"""Over all shapes. They take 8 bytes each, and a ranker keeps up to twice as much beside them."""
_MOST_SHAPES = 1024
_NOWHERE = np.array(np.inf)


class _ShapeScores:
    """One shape's score on each target, for one epoch. It is infinite where the shape cannot go."""

    def __init__(
        self, room: Availability, needs: Amounts, basis: Basis, eligible: Mask, by: Criterion
    ) -> None:
        self._targets, self._eligible = room.targets, eligible
        self._score, self._fits = by.ranker(room, needs, basis), fit.fit_test(room, needs, basis)
        self._scores: Floats = np.empty(len(eligible))
        self._journal_end = room.targets.journal_end
        self._update(np.arange(len(eligible)))

    def current(self) -> Floats:
        targets, count = self._targets, len(self._scores)
        if self._journal_end < targets.journal_end:
            rows = targets.journal[self._journal_end : targets.journal_end]
            self._update(rows if len(rows) < count else np.arange(count))
            self._journal_end = targets.journal_end
        return self._scores

    def _update(self, rows: Ints) -> None:
        is_possible = self._fits(rows) & self._eligible[rows]
        self._scores[rows] = np.where(is_possible, self._score(rows), _NOWHERE)


class ScoreCache:
    """Decides exactly as `choose_target` does, on the pool as it is.

    A workload is served from the cache only if its filters and its one criterion all say that they
    can be cached. Any other goes to `choose_target`, so a new rule is never skipped by accident.
    """

    def __init__(self, room: Availability) -> None:
        self._room = room
        self._shapes: OrderedDict[Hashable, _ShapeScores] = OrderedDict()
        self._epoch = room.targets.epoch

    def choose(self, workload: Workload, needs: Amounts, scope: Scope) -> Choice | None:
        room, policy = self._room, self._room.pool.policy
        criteria = criteria_for(policy, workload)
        if len(criteria) != 1 or not criteria[0].is_cacheable or not room.targets.names:
            return choose_target(room, workload, needs, scope)
        current, ceiling = room.targets.totals
        # Where no target can grow, the ceiling has nothing to add.
        for basis in policy.bases[:1] if current == ceiling else policy.bases:
            scores = self._scores(workload, needs, scope, basis, criteria[0])
            if scores is None:
                return choose_target(room, workload, needs, scope)
            best = scores.item(scores.argmin())
            if best != np.inf:
                tied = scores <= best + TIE
                narrowed = [
                    ("fit", int(np.count_nonzero(scores < _NOWHERE))),
                    (criteria[0].step, int(np.count_nonzero(tied))),
                ]
                return choice_of(room, needs, basis, int(tied.argmax()), narrowed, best)
        return None

    def _scores(
        self, workload: Workload, needs: Amounts, scope: Scope, basis: Basis, by: Criterion
    ) -> Floats | None:
        room, targets, shapes = self._room, self._room.targets, self._shapes
        filters = filters_for(room.pool, workload, scope)
        key = (tuple(needs.items()), basis, by, *filters)
        if self._epoch == targets.epoch and (cached := shapes.get(key)):
            shapes.move_to_end(key)
            return cached.current()
        if any(topic != Change.ELIGIBILITY for one in filters for topic in one.depends_on()):
            return None
        for resource in (*needs, *targets.totals[basis]):
            targets.column(resource)  # A new column begins a new epoch, so add them all first.
        if self._epoch != targets.epoch:
            self._epoch = targets.epoch
            shapes.clear()
        if len(shapes) >= min(_MOST_SHAPES, 1 + _MOST_SCORES // len(targets.names)):
            shapes.popitem(last=False)
        shapes[key] = _ShapeScores(room, needs, basis, eligible_for(room, workload, scope), by)
        return shapes[key].current()
