"""The shapes of the workloads that need cover, as arrays, for `bound` and `side_by_side`."""

import numpy as np
from msgspec import Struct

from billet_scheduling.index.changes import Change
from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.workload import Constraints
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters import topics_of
from billet_scheduling.select.filters.filter import Terms
from billet_scheduling.select.ranking import criteria_for
from billet_scheduling.select.ranking.balance import BALANCE, totals_to_balance
from billet_scheduling.select.ranking.criterion import Criterion
from billet_scheduling.select.ranking.prefer import PREFER
from billet_scheduling.select.ranking.spread_and_pack import PACK, SPREAD
from billet_scheduling.select.ranking.spread_by_and_guests import FEWER_GUESTS, SPREAD_BY
from billet_scheduling.select.scope import ANYWHERE

_KNOWN_TOPICS = frozenset({Change.ELIGIBILITY, Change.GROUP_MOVED, Change.BUNDLE_MOVED})


class Shape(Struct, frozen=True):
    needs: Amounts
    constraints: Constraints
    fits_by_totals: bool
    """It is in no gang, and only the totals of a target decide whether it fits."""
    eligible: Mask
    """By the filters that do not depend on where other workloads are."""


class ShapeTable:
    """Each array has one row for each shape. It grows with the catalogue."""

    def __init__(self, room: Availability) -> None:
        self._policy = policy = room.pool.policy
        self.shapes: list[Shape] = []
        balanced = policy.bases if policy.strategy == "balance" else ()
        self.resources = sorted(
            set(policy.rank_by).union(*(totals_to_balance(room, basis) for basis in balanced))
        )
        """Those that the criteria read, and then those that only the shapes need."""
        self.needs: Ints = np.zeros((0, len(self.resources)), np.int64)
        self.steps = [FEWER_GUESTS.step, SPREAD.step, PACK.step, BALANCE.step]
        """The criteria that can be applied to all cases at once, in order."""
        self.steps += [f"rank_by:{resource}" for resource in policy.rank_by]
        self.uses: Mask = np.zeros((0, len(self.steps)), np.bool_)
        """Which of the `steps` rank its targets."""
        self.own_criteria: list[list[Criterion]] = []
        """Those that come before the `steps`."""
        self.has_own_rules: Mask = np.zeros(0, np.bool_)
        """It has a group, a bundle or a preference, which are asked one workload at a time."""
        self.suits_side_by_side: Mask = np.zeros(0, np.bool_)
        """`side_by_side` can place it."""
        self.suits_bound: Mask = np.zeros(0, np.bool_)
        """`bound` can tell that it has a place."""
        self.mask_of: Ints = np.zeros(0, np.int64)
        """Which of the `masks` has the targets that it may use."""
        self.kind_of: Ints = np.zeros(0, np.int64)
        """It is the same for shapes that have the same mask and need the same resources."""
        self._kinds: dict[tuple[object, ...], int] = {}
        self.masks: Mask = np.zeros((0, 0), np.bool_)
        self._masks: dict[int, tuple[int, Mask]] = {}

    def extend(self, shapes: list[Shape]) -> None:
        self.shapes += shapes
        more = sorted({r for shape in shapes for r in shape.needs}.difference(self.resources))
        self.resources += more
        needs = [[shape.needs.get(r, 0) for r in self.resources] for shape in shapes]
        self.needs = np.concatenate(
            (np.pad(self.needs, ((0, 0), (0, len(more)))), np.array(needs, np.int64))
        )
        steps = [self._note_criteria(shape) for shape in shapes]
        self.uses = np.concatenate(
            (self.uses, [[one in own for one in self.steps] for own in steps])
        )
        suits_side_by_side = [
            _has_known_filters(shape) and own.issubset(self.steps)
            for shape, own in zip(shapes, steps, strict=True)
        ]
        self.suits_side_by_side = np.append(self.suits_side_by_side, suits_side_by_side)
        self.has_own_rules = np.append(self.has_own_rules, list(map(_has_own_rules, shapes)))
        self.suits_bound = np.append(self.suits_bound, list(map(_suits_bound, shapes)))
        self.mask_of = np.append(self.mask_of, list(map(self._number_of_mask, shapes)))
        kinds = ((id(shape.eligible), *shape.needs) for shape in shapes)
        numbers = [self._kinds.setdefault(kind, len(self._kinds)) for kind in kinds]
        self.kind_of = np.append(self.kind_of, numbers)
        if len(self.masks) < len(self._masks):
            self.masks = np.array([mask for _, mask in self._masks.values()])

    def _note_criteria(self, shape: Shape) -> set[str]:
        """Returns the steps of those that are not its own."""
        criteria = criteria_for(self._policy, shape.constraints, shape.needs)
        own = {PREFER.step, SPREAD_BY.step, FEWER_GUESTS.step if shape.constraints.group else None}
        self.own_criteria.append([criterion for criterion in criteria if criterion.step in own])
        return {criterion.step for criterion in criteria if criterion.step not in own}

    def _number_of_mask(self, shape: Shape) -> int:
        return self._masks.setdefault(id(shape.eligible), (len(self._masks), shape.eligible))[0]


def _has_known_filters(shape: Shape) -> bool:
    topics = topics_of(Terms(shape.constraints, ANYWHERE))
    changes = {topic if isinstance(topic, Change) else topic[0] for topic in topics}
    return shape.fits_by_totals and changes <= _KNOWN_TOPICS


def _has_own_rules(shape: Shape) -> bool:
    asked = shape.constraints
    return bool(asked.group or asked.bundle or asked.prefer)


def _suits_bound(shape: Shape) -> bool:
    """Each member of its group closes at most one target to it, and nothing else closes any."""
    asked = shape.constraints
    is_by_target = asked.spread_by in (None, "name") and asked.max_per_domain != 0
    return _has_known_filters(shape) and asked.bundle is None and is_by_target
