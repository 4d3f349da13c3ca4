"""`restart` for many losses at once. It counts exactly as that does, and is far quicker.

Each turn places the next workload of every case, on arrays with one row for each case. It knows
fitting by totals, and the criteria that read free room or guests. Groups, bundles and preferences
are left to the real filters and criteria. A case with anything else is not for this module.
"""

from collections import defaultdict

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Floats, Ints, Mask
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.choose import ranking_of
from billet_scheduling.select.failover.outlook import Case
from billet_scheduling.select.failover.restarts import leave_out
from billet_scheduling.select.failover.room_by_case import RoomByCase
from billet_scheduling.select.failover.shape_table import ShapeTable
from billet_scheduling.select.filters.bundle import BUNDLE
from billet_scheduling.select.filters.domains import GROUP_LABEL, GROUP_SPREAD
from billet_scheduling.select.filters.filter import Terms
from billet_scheduling.select.ranking.balance import BALANCE
from billet_scheduling.select.ranking.criterion import TIE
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
        rooms = [(case.outlook.base or case.outlook).trial.room for case in cases]
        self._rooms = [RoomByCase(table, rooms, basis) for basis in targets.bases_to_try]
        self._guests = np.array([room.guests() for room in rooms])
        self._is_left = ~np.array([targets.named(case.lost) for case in cases]) & table.masks.any(0)
        self._numbers = np.arange(len(cases))
        self._members: dict[int, Availability] = {}
        self._take_arrivals()

    def without_place(self) -> list[int]:
        table, lengths = self._table, [len(case.line.restarts) for case in self._cases]
        lines = np.zeros((lengths[0], len(lengths)), np.int64)
        for at, case in enumerate(self._cases):
            lines[:, at] = np.resize(case.line.shapes, lengths[0])
        # A turn is short, so each call to NumPy counts. What holds for all of them is found first.
        uses = table.uses[lines]
        steps = [(at, uses[:, :, at].all()) for at in np.flatnonzero(uses.any((0, 1))).tolist()]
        special: defaultdict[int, list[int]] = defaultdict(list)
        for turn, at in np.argwhere(table.has_own_rules[lines]).tolist():
            special[turn] += [at] if turn < lengths[at] else []
        placed, going_on = np.zeros(len(lengths), np.int64), len(lengths)
        for turn, numbers in enumerate(lines):
            while lengths[going_on - 1] <= turn:
                going_on -= 1
            placed[:going_on] += self._place(turn, numbers[:going_on], special[turn], steps)
        return [length - int(count) for length, count in zip(lengths, placed, strict=True)]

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
            self._take(np.array(cases), np.array(rows), np.array(needs, np.int64), 1)

    def _place(
        self, turn: int, numbers: Ints, special: list[int], steps: list[tuple[int, np.bool_]]
    ) -> Mask:
        """Place one workload in each case, and tell in which it found a place.

        `numbers` has their shapes, and `special` the cases in which the shape has its own rules.
        `steps` has the criteria that any workload uses, each with whether all of them do.
        """
        table, cases = self._table, self._numbers[: len(numbers)]
        eligible = self._is_left[: len(numbers)]
        if len(table.masks) > 1 or special:
            eligible = eligible & table.masks.take(table.mask_of.take(numbers), 0)
        for at in special:
            terms = Terms(table.shapes[numbers[at]].constraints, ANYWHERE)
            for one in (one for one in _BY_MEMBERS if one.applies(terms)):
                eligible[at] &= ~one.rules_out(self._members_in(at), terms)
        rows: Ints
        is_placed: Mask
        for room in self._rooms:
            best = room.fitting(numbers, eligible)
            for at in special:
                self._narrow_one(at, int(numbers[at]), best[at], room.basis)
            for step, is_for_all in steps:
                is_best = self._best_by(table.steps[step], room, numbers, best)
                best &= is_best if is_for_all else is_best | ~table.uses[numbers, step, None]
            first = best.argmax(1)
            if room is self._rooms[0]:
                rows, is_placed = first, best[cases, first]
            else:
                rows, is_placed = np.where(is_placed, rows, first), is_placed | best[cases, first]
        self._take(cases, rows, table.needs.take(numbers, 0) * is_placed[:, None], is_placed)
        for at in (at for at in special if is_placed[at]):
            self._count_member(at, self._cases[at].line.restarts[turn].workload, int(rows[at]))
        return is_placed

    def _narrow_one(self, at: int, number: int, best: Mask, basis: Basis) -> None:
        shape = self._table.shapes[number]
        for criterion in self._table.own_criteria[number]:
            if len(rows := np.flatnonzero(best)):
                ranking = ranking_of(self._members_in(at), shape.constraints, shape.needs, basis)
                values = criterion.ranker(ranking)(rows)
                best[rows[values > values.min()]] = False

    def _best_by(self, step: str, room: RoomByCase, numbers: Ints, among: Mask) -> Mask:
        """The targets that rank as well by one criterion as the best `among` some."""
        is_pack = self._targets.pool.policy.strategy == "pack"
        if step in (SPREAD.step, PACK.step):
            loads = -room.loads(numbers) if is_pack else room.loads(numbers)
            return loads <= _lowest(loads, among) + TIE
        if step == BALANCE.step:
            scores = room.imbalances(numbers, self._guests[: len(numbers)])
            return scores <= _lowest(scores, among) + TIE
        if step == FEWER_GUESTS.step:
            return (guests := self._guests[: len(numbers)]) <= _lowest(guests, among)
        free = room.available[self._table.resources.index(step.partition(":")[2]), : len(numbers)]
        # A target that does not check the resource ties with the best that does.
        values, is_unchecked = free if is_pack else -free, free >= UNCHECKED
        is_best: Mask = (values <= _lowest(values, among & ~is_unchecked)) | is_unchecked
        return is_best

    def _take(self, cases: Ints, rows: Ints, needs: Ints, guests: Mask | int) -> None:
        policy = self._targets.pool.policy
        if policy.prefer_fewer_guests or policy.strategy == "balance":
            self._guests[cases, rows] += guests
        for room in self._rooms:
            room.take(cases, rows, needs)

    def _members_in(self, at: int) -> Availability:
        """A view in which only the case's groups and bundles are kept up to date."""
        if at not in self._members:
            outlook, lost, line = self._cases[at]
            trial = outlook.trial.fork()
            members = (one for one in line.restarts if self._table.has_own_rules[one.shape])
            leave_out(trial, [one.workload for one in members], trial.assignments, lost)
            self._members[at] = trial.room
        return self._members[at]

    def _count_member(self, at: int, workload: Workload, row: int) -> None:
        room, name = self._members_in(at), self._targets.names[row]
        room.count_guest(name, workload.request.constraints.group, 1)
        room.set_home(workload, name)


def _lowest(values: Ints | Floats, among: Mask) -> Ints | Floats:
    lowest: Ints | Floats = np.minimum.reduce(np.where(among, values, UNCHECKED), 1, keepdims=True)
    return lowest
