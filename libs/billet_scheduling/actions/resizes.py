"""The resizes that wait. `allocate` serves them in one line with the waiting workloads."""

from itertools import count

from msgspec.structs import replace

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import MAY_GIVE_ROOM, Action, Context
from billet_scheduling.index.changes import Change, Topic
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.amounts import beyond
from billet_scheduling.model.workload import PRESENT, QUEUED, Wait, Workload
from billet_scheduling.select.movers import MoveTerms, may_move_at, with_its_bundle, with_their_gang
from billet_scheduling.select.resizes import decide_resize, given_up_at
from billet_scheduling.state import resizing


class Resizes(Action):
    """Each stands in line as a group of one. Few wait at a time, so any change wakes them all."""

    name = "resizes"
    follows = (*PRESENT, "lost")
    wakes_on = MAY_GIVE_ROOM | {Change.COVER}

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.untried: set[ShapeGroup] = set()
        self._groups: dict[str, ShapeGroup] = {}
        self._numbers = count(-1, -1)  # The waiting workloads' groups count up from 0.

    def run(self) -> bool:
        """Answer those that `allocate` has not had the steps to reach."""
        for key in sorted(group.first_key for group in self.untried):
            workload = self.pool.workloads[key]
            if workload.next_resize and workload.next_resize.wait is None:
                resizing.keep_waiting(self.pool, workload, QUEUED)
        return True

    def serve(self, group: ShapeGroup) -> None:
        workload = self.index.waiting.head(group)
        assert workload.next_resize
        outcome = decide_resize(self.index, workload)
        if not isinstance(outcome, Wait):
            commit.resize(self.index, outcome.workload, outcome.moves)
            return
        told = workload.next_resize.wait
        if told == QUEUED or not outcome.has_same_causes(told):
            resizing.keep_waiting(self.pool, workload, outcome)
        self.untried.discard(self._groups[workload.key])  # Storing it has made its group anew.
        self._set_alarms(workload)

    def _set_alarms(self, workload: Workload) -> None:
        self.is_time(given_up_at(self.pool, workload))
        if workload.is_staying:
            movers = with_its_bundle(self.index, workload)
            for mover in with_their_gang(self.index, movers):
                self.is_time(may_move_at(self.pool, mover, MoveTerms()))
            self.watch_filters(workload)

    @property
    def is_waiting(self) -> bool:
        return bool(self._groups)

    def notice(self, topics: set[Topic]) -> None:
        if self._groups and not self.wakes_on.isdisjoint(topics):
            self.untried.update(self._groups.values())

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old and (group := self._groups.pop(old.key, None)):
            self.untried.discard(group)
            group.members.clear()
        if new is None or new.phase not in self.follows:
            return  # A restart keeps its resize, which rejoins the line once it has a place.
        if (resize := new.next_resize) and not resize.is_set_aside:
            request, needs = replace(new.request, gang=None), beyond(resize.resources, new.size)
            members = [(resize.arrival, new.key)]
            group = ShapeGroup(next(self._numbers), new.key, request, needs, members)
            self._groups[new.key] = group
            self.untried.add(group)
