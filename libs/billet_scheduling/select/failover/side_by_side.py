"""`restart` for many losses at once. It counts exactly as that does, and is far quicker.

Each step places the next workload of every case, on arrays with one row for each case. It knows
fitting by totals, and the criteria that read free room or guests. Groups, bundles and preferences
are left to the real filters and criteria. A case with anything else is not for this module.
"""

import numpy as np

from billet_scheduling.index.changes import Change
from billet_scheduling.index.columns import UNCHECKED, Floats, Ints, Mask
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.choose import ranking_of
from billet_scheduling.select.failover.catalogue import Catalogue, Shape
from billet_scheduling.select.failover.outlook import Case
from billet_scheduling.select.failover.restarts import leave_out
from billet_scheduling.select.filters import eligible_under, topics_of
from billet_scheduling.select.filters.filter import Terms
from billet_scheduling.select.ranking import criteria_for
from billet_scheduling.select.ranking.criterion import TIE, TINY, Criterion
from billet_scheduling.select.ranking.prefer import PREFER
from billet_scheduling.select.ranking.spread_and_pack import PACK, SPREAD
from billet_scheduling.select.ranking.spread_by_and_guests import FEWER_GUESTS, SPREAD_BY
from billet_scheduling.select.scope import ANYWHERE

_KNOWN_TOPICS = frozenset({Change.ELIGIBILITY, Change.GROUP_MOVED, Change.BUNDLE_MOVED})


class Shapes:
    """The catalogue's shapes as arrays, each with one row for each shape."""

    def __init__(self, catalogue: Catalogue, room: Availability) -> None:
        shapes, policy = catalogue.shapes, room.pool.policy
        self.list = list(shapes)
        self.resources = sorted({r for s in shapes for r in s.needs}.union(policy.rank_by))
        self.needs = np.zeros((len(shapes), len(self.resources)), np.int64)
        self.steps = [FEWER_GUESTS.step, SPREAD.step, PACK.step]
        self.steps += [f"rank_by:{resource}" for resource in policy.rank_by]
        self.uses = np.zeros((len(shapes), len(self.steps)), np.bool_)
        """Which of the `steps` rank its targets."""
        self.own_criteria: list[list[Criterion]] = []
        """Those that come before them, and are asked one workload at a time."""
        self.is_known = np.zeros(len(shapes), np.bool_)
        self.is_special = np.zeros(len(shapes), np.bool_)
        masks = {id(shape.eligible): shape.eligible for shape in shapes}
        self.masks = np.array(list(masks.values()))
        places = {key: at for at, key in enumerate(masks)}
        self.mask_of = np.array([places[id(shape.eligible)] for shape in shapes], np.int64)
        for number, shape in enumerate(shapes):
            self._describe(number, shape, criteria_for(policy, shape.constraints, shape.needs))

    def _describe(self, number: int, shape: Shape, criteria: list[Criterion]) -> None:
        asked = shape.constraints
        own = [PREFER, SPREAD_BY] + [FEWER_GUESTS] * (asked.group is not None)
        steps = [criterion.step for criterion in criteria if criterion not in own]
        kinds = {t if isinstance(t, Change) else t[0] for t in topics_of(Terms(asked, ANYWHERE))}
        self.needs[number] = [shape.needs.get(resource, 0) for resource in self.resources]
        self.uses[number] = [step in steps for step in self.steps]
        self.own_criteria.append([criterion for criterion in criteria if criterion in own])
        self.is_known[number] = (
            shape.is_plain and kinds <= _KNOWN_TOPICS and set(steps) <= set(self.steps)
        )
        self.is_special[number] = bool(asked.group or asked.bundle or asked.prefer)


class SideBySide:
    """The cases must come longest first, so that those which go on are always the first few."""

    def __init__(self, shapes: Shapes, cases: list[Case]) -> None:
        self._shapes, self._cases = shapes, cases
        self._targets = targets = cases[0].outlook.index.targets
        bases, resources = targets.pool.policy.bases, shapes.resources
        # Where no target can grow, the ceiling has nothing to add.
        self._bases = bases[:1] if targets.totals[0] == targets.totals[1] else bases
        self._columns = [targets.column(resource) for resource in resources]
        rooms = [case.outlook.trial.room for case in cases]
        self._available = {
            basis: np.array(
                [[room.available(r, basis) for room in rooms] for r in resources], np.int64
            ).reshape(len(resources), len(cases), len(targets.names))
            for basis in self._bases
        }
        self._guests = np.array([room.guests() for room in rooms])
        self._is_left = ~np.array([targets.named(case.lost) for case in cases])
        self._members: dict[int, Availability] = {}

    def without_place(self) -> list[int]:
        lengths = np.array([len(case.line.restarts) for case in self._cases])
        lines = np.zeros((lengths[0], len(lengths)), np.int64)
        for at, case in enumerate(self._cases):
            lines[: lengths[at], at] = case.line.shapes
        counts = np.zeros(len(lengths), np.int64)
        for turn, numbers in enumerate(lines):
            going_on = np.count_nonzero(lengths > turn)
            counts[:going_on] += self._place(turn, numbers[:going_on])
        return list(map(int, counts))

    def _place(self, turn: int, numbers: Ints) -> Mask:
        """Place one workload in each case, and tell in which it found no place."""
        shapes, count = self._shapes, len(numbers)
        needs, special = shapes.needs[numbers], np.flatnonzero(shapes.is_special[numbers]).tolist()
        eligible = shapes.masks[shapes.mask_of[numbers]] & self._is_left[:count]
        for at in special:
            asked = shapes.list[numbers[at]].constraints
            eligible[at] &= eligible_under(self._members_in(at), Terms(asked, ANYWHERE))
        chosen = np.full(count, -1)
        for basis in self._bases:
            best = self._fitting(needs, eligible, basis)
            for at in special:
                self._narrow_one(at, int(numbers[at]), best[at], basis)
            self._narrow_all(needs, shapes.uses[numbers], best, basis)
            chosen = np.where((chosen < 0) & best.any(1), best.argmax(1), chosen)
        placed = np.flatnonzero(chosen >= 0)
        self._take(placed, chosen[placed], needs[placed])
        for at in special:
            if chosen[at] >= 0:
                self._count_member(
                    at, self._cases[at].line.restarts[turn].workload, int(chosen[at])
                )
        return chosen < 0

    def _fitting(self, needs: Ints, eligible: Mask, basis: Basis) -> Mask:
        fitting, largest = eligible.copy(), self._targets.columns.largest[basis]
        least = np.where(needs > 0, needs, -UNCHECKED)
        for at, column in enumerate(self._columns):
            need = least[:, at, None]
            fitting &= self._available[basis][at, : len(needs)] >= need
            if need.max() > self._targets.least_largest(self._shapes.resources[at], basis):
                fitting &= largest[column] >= need
        return fitting

    def _narrow_one(self, at: int, number: int, best: Mask, basis: Basis) -> None:
        shape = self._shapes.list[number]
        for criterion in self._shapes.own_criteria[number]:
            if len(rows := np.flatnonzero(best)):
                ranking = ranking_of(self._members_in(at), shape.constraints, shape.needs, basis)
                values = criterion.ranker(ranking)(rows)
                best[rows[values > values.min()]] = False

    def _narrow_all(self, needs: Ints, uses: Mask, best: Mask, basis: Basis) -> None:
        for at in np.flatnonzero(uses.any(0)).tolist():
            step, is_spared = self._shapes.steps[at], ~uses[:, at, None]
            if step == FEWER_GUESTS.step:
                values: Ints | Floats = self._guests[: len(needs)]
            elif step in (SPREAD.step, PACK.step):
                values = self._loads(needs, basis) * (1 if step == SPREAD.step else -1)
            else:
                resource = self._shapes.resources.index(step.partition(":")[2])
                free = self._available[basis][resource, : len(needs)]
                is_unchecked = free >= UNCHECKED  # Such a target ties with the best of the rest.
                values = free if self._targets.pool.policy.strategy == "pack" else -free
                values, is_spared = (
                    np.where(is_unchecked, UNCHECKED, values),
                    is_spared | is_unchecked,
                )
            lowest = np.where(best, values, UNCHECKED).min(1, keepdims=True)
            best &= (values <= (lowest + TIE if values.dtype.kind == "f" else lowest)) | is_spared

    def _loads(self, needs: Ints, basis: Basis) -> Floats:
        weights, is_needed = self._targets.columns.weight[basis, self._columns], np.sign(needs)
        checked = is_needed @ np.sign(weights)
        spare = np.zeros(checked.shape)
        for at, weight in enumerate(weights):
            left = self._available[basis][at, : len(needs)] - needs[:, at, None]
            spare += left * (weight if is_needed[:, at].all() else is_needed[:, at, None] * weight)
        loads: Floats = (checked - spare) / (checked + TINY)
        return loads

    def _take(self, cases: Ints, rows: Ints, needs: Ints) -> None:
        self._guests[cases, rows] += 1
        for available in self._available.values():
            had = available[:, cases, rows]
            available[:, cases, rows] = np.where(had >= UNCHECKED, had, had - needs.T)

    def _members_in(self, at: int) -> Availability:
        """A view in which only the case's groups and bundles are kept up to date."""
        if at not in self._members:
            outlook, lost, line = self._cases[at]
            trial = outlook.trial.fork()
            special = (one for one in line.restarts if self._shapes.is_special[one.shape])
            leave_out(trial, [one.workload for one in special], trial.assignments, lost)
            self._members[at] = trial.room
        return self._members[at]

    def _count_member(self, at: int, workload: Workload, row: int) -> None:
        room, name = self._members_in(at), self._targets.names[row]
        room.take(name, {}, workload.request.constraints.group)
        room.set_home(workload, name)
