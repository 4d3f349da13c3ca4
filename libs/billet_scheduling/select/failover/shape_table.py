"""The catalogue's shapes as arrays, for `side_by_side`."""

from typing import NamedTuple

import numpy as np

from billet_scheduling.index.changes import Change
from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.policy import Policy
from billet_scheduling.select.failover.catalogue import Shape
from billet_scheduling.select.filters import topics_of
from billet_scheduling.select.filters.filter import Terms
from billet_scheduling.select.ranking import criteria_for
from billet_scheduling.select.ranking.criterion import Criterion
from billet_scheduling.select.ranking.prefer import PREFER
from billet_scheduling.select.ranking.spread_and_pack import PACK, SPREAD
from billet_scheduling.select.ranking.spread_by_and_guests import FEWER_GUESTS, SPREAD_BY
from billet_scheduling.select.scope import ANYWHERE

_KNOWN_TOPICS = frozenset({Change.ELIGIBILITY, Change.GROUP_MOVED, Change.BUNDLE_MOVED})


class _Row(NamedTuple):
    steps: list[bool]
    own_criteria: list[Criterion]
    is_known: bool
    is_special: bool


class ShapeTable:
    """Each array has one row for each shape."""

    def __init__(self, policy: Policy, shapes: list[Shape], earlier: "ShapeTable | None") -> None:
        """An `earlier` table, of the first few of these shapes, saves describing those again."""
        self.shapes = list(shapes)
        self.resources = sorted({r for shape in shapes for r in shape.needs}.union(policy.rank_by))
        self.steps = [FEWER_GUESTS.step, SPREAD.step, PACK.step]
        """The criteria that can be applied to all cases at once, in order."""
        self.steps += [f"rank_by:{resource}" for resource in policy.rank_by]
        self._rows: list[_Row] = list(earlier._rows) if earlier else []
        self._rows += (self._row_of(policy, shape) for shape in shapes[len(self._rows) :])
        needs = [[shape.needs.get(r, 0) for r in self.resources] for shape in shapes]
        self.needs: Ints = np.array(needs, np.int64)
        self.uses: Mask = np.array([row.steps for row in self._rows])
        """Which of the `steps` rank its targets."""
        self.is_known: Mask = np.array([row.is_known for row in self._rows])
        """`side_by_side` can place it."""
        self.is_special: Mask = np.array([row.is_special for row in self._rows])
        """It has filters or criteria that are asked one workload at a time."""
        masks = {id(shape.eligible): shape.eligible for shape in shapes}
        places = {key: at for at, key in enumerate(masks)}
        self.masks: Mask = np.array(list(masks.values()))
        self.mask_of: Ints = np.array([places[id(shape.eligible)] for shape in shapes], np.int64)

    def own_criteria(self, number: int) -> list[Criterion]:
        """Those of a special shape that come before the `steps`."""
        return self._rows[number].own_criteria

    def _row_of(self, policy: Policy, shape: Shape) -> _Row:
        asked = shape.constraints
        criteria = criteria_for(policy, asked, shape.needs)
        own = {PREFER.step, SPREAD_BY.step, FEWER_GUESTS.step if asked.group else None}
        steps = {criterion.step for criterion in criteria} - own
        kinds = {t if isinstance(t, Change) else t[0] for t in topics_of(Terms(asked, ANYWHERE))}
        return _Row(
            steps=[step in steps for step in self.steps],
            own_criteria=[criterion for criterion in criteria if criterion.step in own],
            is_known=shape.is_plain and kinds <= _KNOWN_TOPICS and steps.issubset(self.steps),
            is_special=bool(asked.group or asked.bundle or asked.prefer),
        )
