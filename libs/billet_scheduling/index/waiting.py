"""The waiting workloads, grouped by shape."""

from bisect import bisect_left, insort
from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import count

from billet_scheduling.index.changes import Listener
from billet_scheduling.index.gangs import GangIndex
from billet_scheduling.index.queues import QueueTree
from billet_scheduling.index.shapes import ShapeGroup, scheduling_key
from billet_scheduling.model.amounts import Amounts, needs_of, tally, total_of
from billet_scheduling.model.resource_models import accepted, model_name, models_among
from billet_scheduling.model.workload import Workload
from billet_scheduling.state.pool import Pool


class _Together:
    """The groups of a gang that must be placed together, in turn, and what that takes."""

    def __init__(self, groups: list[ShapeGroup], missing: int) -> None:
        self.groups, self._missing = groups, missing

    @cached_property
    def needs(self) -> Amounts:
        sizes = [group.needs for group in self.groups for _ in group.members]
        return needs_of(total_of(sizes[: self._missing]))


class WaitingIndex:
    def __init__(
        self,
        pool: Pool,
        gangs: GangIndex,
        queues: QueueTree | None,
        listeners: Sequence[Listener],
    ) -> None:
        self._pool, self._gangs, self._queues, self._listeners = pool, gangs, queues, listeners
        self.groups: dict[Hashable, ShapeGroup] = {}
        self.group_of: dict[str, ShapeGroup] = {}
        self.priorities: dict[int, int] = {}
        """How many groups have each priority."""
        self._of_gang: dict[str, set[ShapeGroup]] = {}
        self._readiness: dict[str, tuple[int, bool, int]] = {}
        self._together: dict[str, _Together] = {}
        self._numbers = count()

    def head(self, group: ShapeGroup) -> Workload:
        return self._pool.workloads[group.first_key]

    def with_its_gang(self, group: ShapeGroup) -> list[ShapeGroup]:
        """The groups whose members must be placed together with this one's, itself included."""
        together = self._together_with(group)
        return together.groups if together else [group]

    def needs_to_serve(self, group: ShapeGroup) -> Amounts:
        """What serving a group's first member takes: its own needs, or those of its gang."""
        together = self._together_with(group) if self.is_ready(group) else None
        return together.needs if together else group.needs

    def is_ready(self, group: ShapeGroup) -> bool:
        """Whether it has no gates, and is not waiting for the rest of its gang."""
        gang = group.request.gang
        return not group.request.gates and not (gang and self._gangs.is_incomplete(gang.name))

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        joining = new if new and new.phase == "waiting" else None
        key = joining and scheduling_key(joining)
        if old and old.phase == "waiting":
            group = self.group_of[old.key]
            if joining and group.key == key and old.arrival == joining.arrival:
                return
            self._leave(group, old)
        if joining:
            self._join(key, joining)

    def update_readiness(self, name: str) -> bool:
        """Count a gang's demand again. True if what its members must do together has changed."""
        if name not in self._of_gang:
            return False
        missing, is_incomplete = self._gangs.missing(name), self._gangs.is_incomplete(name)
        starting = len(self._gangs.members[name].ready) if missing and not is_incomplete else 0
        before = self._readiness.get(name)
        if before == (missing, is_incomplete, starting):
            return False
        self._readiness[name] = missing, is_incomplete, starting
        self._together.pop(name, None)
        if before is None or before[1] != is_incomplete:
            for group in self._of_gang[name]:
                self._count_demand(group)
        return True

    def default_size_changed(self) -> None:
        self._together.clear()
        for group in self.groups.values():
            needs = needs_of(self._pool.size_of(self.head(group)))
            if needs != group.needs:
                self._set_counted(group, 0)
                group.needs = needs
                self._count_demand(group)
                for listener in self._listeners:
                    listener.needs_changed(group)

    def queues_changed(self) -> None:
        """Which models are governed may have changed, and with that the demand for them."""
        for group in self.groups.values() if self._pool.policy.models else ():
            self._set_counted(group, 0)
            self._count_demand(group)

    def _together_with(self, group: ShapeGroup) -> _Together | None:
        gang = group.request.gang
        if gang is None or group.request.gates or not (missing := self._gangs.missing(gang.name)):
            return None
        if gang.name not in self._together:
            ungated = (other for other in self._of_gang[gang.name] if not other.request.gates)
            self._together[gang.name] = _Together(sorted(ungated, key=lambda g: g.turn), missing)
        return self._together[gang.name]

    def _join(self, key: Hashable, workload: Workload) -> None:
        group = self.groups.get(key)
        if group is None:
            needs = needs_of(self._pool.size_of(workload))
            group = self.groups[key] = ShapeGroup(next(self._numbers), key, workload.request, needs)
            tally(self.priorities, group.request.priority, 1)
            if gang := workload.request.gang:
                self._of_gang.setdefault(gang.name, set()).add(group)
        insort(group.members, (workload.arrival, workload.key))
        self.group_of[workload.key] = group
        self._count_demand(group)
        for listener in self._listeners:
            listener.joined_group(group, workload)

    def _leave(self, group: ShapeGroup, workload: Workload) -> None:
        del group.members[bisect_left(group.members, (workload.arrival, workload.key))]
        del self.group_of[workload.key]
        self._count_demand(group)
        if not group.members:
            del self.groups[group.key]
            tally(self.priorities, group.request.priority, -1)
            if gang := group.request.gang:
                self._of_gang[gang.name].remove(group)
                if not self._of_gang[gang.name]:
                    del self._of_gang[gang.name]
                    self._readiness.pop(gang.name, None)
        for listener in self._listeners:
            listener.left_group(group, workload)

    def _count_demand(self, group: ShapeGroup) -> None:
        if gang := group.request.gang:
            self._together.pop(gang.name, None)
        members = len(group.members)
        self._set_counted(group, members if members and self.is_ready(group) else 0)

    def _set_counted(self, group: ShapeGroup, members: int) -> None:
        if self._queues:
            if not group.counted:
                group.demand = self._demand_of(group, self._queues.governed)
            self._queues.count_demand(group.request.queue, group.demand, members - group.counted)
            group.counted = members

    def _demand_of(self, group: ShapeGroup, governed: frozenset[str]) -> Amounts:
        """It may get any model that it accepts, so it needs a share of each."""
        demand, asked = group.needs, group.request.constraints
        for resource, label in self._pool.policy.models.items():
            if need := demand.get(resource):
                models = accepted(asked, resource, label, models_among(governed, resource))
                demand = demand | {model_name(resource, model): need for model in models}
        return demand
