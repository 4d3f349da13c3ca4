"""`restart` for many losses at once. It counts exactly as that does, and is far quicker.

Each step places the next workload of every case, on arrays with one row for each case. It knows
fitting by totals, and the criteria that read free room or guests. Groups, bundles and preferences
are left to the real filters and criteria. A case with anything else is not for this module.
"""

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Floats, Ints, Mask
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.choose import ranking_of
from billet_scheduling.select.failover.outlook import Case
from billet_scheduling.select.failover.restarts import leave_out
from billet_scheduling.select.failover.shape_table import ShapeTable
from billet_scheduling.select.filters.bundle import BUNDLE
from billet_scheduling.select.filters.domains import GROUP_LABEL, GROUP_SPREAD
from billet_scheduling.select.filters.filter import Terms
from billet_scheduling.select.ranking.criterion import TIE, TINY
from billet_scheduling.select.ranking.spread_and_pack import PACK, SPREAD
from billet_scheduling.select.ranking.spread_by_and_guests import FEWER_GUESTS
from billet_scheduling.select.scope import ANYWHERE

_BY_MEMBERS = (GROUP_LABEL, GROUP_SPREAD, BUNDLE)
"""The filters that a shape's own mask leaves out."""


class SideBySide:
    """The cases must come longest first, so that those which go on are always the first few."""

    def __init__(self, table: ShapeTable, cases: list[Case]) -> None:
        self._table, self._cases = table, cases
        self._targets = targets = cases[0].outlook.index.targets
        bases = targets.pool.policy.bases
        # Where no target can grow, the ceiling has nothing to add.
        bases = bases[:1] if targets.totals[0] == targets.totals[1] else bases
        rooms = [(case.outlook.base or case.outlook).trial.room for case in cases]
        self._rooms = [_Room(table, rooms, basis) for basis in bases]
        self._guests = np.array([room.guests() for room in rooms])
        self._is_left = ~np.array([targets.named(case.lost) for case in cases])
        self._members: dict[int, Availability] = {}
        self._take_arrivals()

    def without_place(self) -> list[int]:
        lengths = np.array([len(case.line.restarts) for case in self._cases])
        lines = np.zeros((lengths[0], len(lengths)), np.int64)
        for at, case in enumerate(self._cases):
            lines[: lengths[at], at] = case.line.shapes
        steps = np.flatnonzero(self._table.uses[lines].any((0, 1))).tolist()
        counts = np.zeros(len(lengths), np.int64)
        for turn, numbers in enumerate(lines):
            going_on = np.count_nonzero(lengths > turn)
            counts[:going_on] += self._place(turn, numbers[:going_on], steps)
        return list(map(int, counts))

    def _take_arrivals(self) -> None:
        """Take the room of what each outlook has beyond its base."""
        pool, resources = self._targets.pool, self._table.resources
        extra = [
            case.outlook.arriving[len(case.outlook.base.arriving) :] if case.outlook.base else ()
            for case in self._cases
        ]
        for turn in range(max(map(len, extra))):
            cases = [at for at, arriving in enumerate(extra) if len(arriving) > turn]
            rows = [self._targets.rows[extra[at][turn].choice.target] for at in cases]
            sizes = (pool.size_to_place(extra[at][turn].workload) for at in cases)
            needs = [[size.get(resource, 0) for resource in resources] for size in sizes]
            self._take(np.array(cases), np.array(rows), np.array(needs, np.int64))

    def _place(self, turn: int, numbers: Ints, steps: list[int]) -> Mask:
        """Place one workload in each case, and tell in which it found no place."""
        table, cases = self._table, np.arange(len(numbers))
        needs, special = table.needs[numbers], cases[table.is_special[numbers]].tolist()
        masks = table.masks if len(table.masks) == 1 else table.masks[table.mask_of[numbers]]
        eligible = masks & self._is_left[: len(numbers)]
        for at in special:
            terms = Terms(table.shapes[numbers[at]].constraints, ANYWHERE)
            for one in (one for one in _BY_MEMBERS if one.applies(terms)):
                eligible[at] &= ~one.rules_out(self._members_in(at), terms)
        chosen = np.full(len(numbers), -1)
        for room in self._rooms:
            best = room.fitting(needs, eligible)
            for at in special:
                self._narrow_one(at, int(numbers[at]), best[at], room.basis)
            for step in steps:
                self._narrow_all(room, table.steps[step], table.uses[numbers, step], needs, best)
            first = best.argmax(1)
            np.copyto(chosen, first, where=(chosen < 0) & best[cases, first])
        placed = cases[chosen >= 0]
        self._take(placed, chosen[placed], needs[placed])
        for at in (at for at in special if chosen[at] >= 0):
            self._count_member(at, self._cases[at].line.restarts[turn].workload, int(chosen[at]))
        return chosen < 0

    def _narrow_one(self, at: int, number: int, best: Mask, basis: Basis) -> None:
        shape = self._table.shapes[number]
        for criterion in self._table.own_criteria(number):
            if len(rows := np.flatnonzero(best)):
                ranking = ranking_of(self._members_in(at), shape.constraints, shape.needs, basis)
                values = criterion.ranker(ranking)(rows)
                best[rows[values > values.min()]] = False

    def _narrow_all(self, room: "_Room", step: str, applies: Mask, needs: Ints, best: Mask) -> None:
        """Keep the targets that rank best by one criterion, in the cases where it applies."""
        is_pack, is_spared = self._targets.pool.policy.strategy == "pack", ~applies[:, None]
        if step in (SPREAD.step, PACK.step):
            loads = -room.loads(needs) if is_pack else room.loads(needs)
            np.putmask(loads, ~best, np.inf)
            is_best = loads <= loads.min(1, keepdims=True) + TIE
        else:
            values = self._guests[: len(needs)]
            if step != FEWER_GUESTS.step:
                at = self._table.resources.index(step.partition(":")[2])
                free = room.available[at, : len(needs)]
                # A target that does not check the resource ties with the best that does.
                is_spared = is_spared | (is_unchecked := free >= UNCHECKED)
                values = np.where(is_unchecked, UNCHECKED, free if is_pack else -free)
            is_best = values <= np.where(best, values, UNCHECKED).min(1, keepdims=True)
        best &= is_best | is_spared if is_spared.any() else is_best

    def _take(self, cases: Ints, rows: Ints, needs: Ints) -> None:
        self._guests[cases, rows] += 1
        for room in self._rooms:
            room.take(cases, rows, needs)

    def _members_in(self, at: int) -> Availability:
        """A view in which only the case's groups and bundles are kept up to date."""
        if at not in self._members:
            outlook, lost, line = self._cases[at]
            trial = outlook.trial.fork()
            special = (one for one in line.restarts if self._table.is_special[one.shape])
            leave_out(trial, [one.workload for one in special], trial.assignments, lost)
            self._members[at] = trial.room
        return self._members[at]

    def _count_member(self, at: int, workload: Workload, row: int) -> None:
        room, name = self._members_in(at), self._targets.names[row]
        room.count_guest(name, workload.request.constraints.group, 1)
        room.set_home(workload, name)


class _Room:
    """What is available in each case, for one basis. The axes are resource, case and target."""

    def __init__(self, table: ShapeTable, rooms: list[Availability], basis: Basis) -> None:
        targets, resources = rooms[0].targets, table.resources
        columns = [targets.column(resource) for resource in resources]
        tables = {id(room): room.table(resources, basis).available for room in rooms}
        self.basis = basis
        self.available: Ints = np.stack([tables[id(room)] for room in rooms], 1)
        self._weights: Floats = targets.columns.weight[basis, columns]
        self._is_checked = np.sign(self._weights)
        self._spare = self.available * self._weights[:, None]
        """The same, as shares of the limits."""
        largest = targets.columns.largest[basis, columns]
        is_in_doubt = table.needs.max(0, initial=0) > largest.min(1)
        self._largest = {at: largest[at] for at in np.flatnonzero(is_in_doubt).tolist()}

    def fitting(self, needs: Ints, eligible: Mask) -> Mask:
        fitting, least = eligible.copy(), np.where(needs > 0, needs, -UNCHECKED).T[:, :, None]
        for available, need in zip(self.available, least, strict=True):
            fitting &= available[: len(needs)] >= need
        for at, largest in self._largest.items():
            fitting &= largest >= least[at]
        return fitting

    def loads(self, needs: Ints) -> Floats:
        """As in `ranking.spread_and_pack`."""
        is_needed = np.sign(needs)
        loads: Floats = needs.astype(float) @ self._weights
        if is_needed.all():
            checked = self._is_checked.sum(0)
            for spare in self._spare:
                loads -= spare[: len(needs)]
        else:
            checked = is_needed @ self._is_checked
            loads -= np.einsum("cr,rct->ct", is_needed, self._spare[:, : len(needs)])
        loads += checked
        loads *= 1 / (checked + TINY)
        return loads

    def take(self, cases: Ints, rows: Ints, needs: Ints) -> None:
        had = self.available[:, cases, rows]
        self.available[:, cases, rows] = has = had - needs.T * (had < UNCHECKED)
        self._spare[:, cases, rows] = has * self._weights[:, rows]
