"""Checking that a target which is held for a probe or a move still suits the workload's domains.

An adoption, a drift or a new label may fill its group's domain, or move its gang or bundle.
Placement sync cannot tell, because it loads only one target when a probe is answered or a moving
workload stops. So placement checks beforehand: it ends the probe, or notes that the move may not
end there.
"""

from msgspec.structs import replace

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import Action, Context
from billet_scheduling.actions.sleepers import Sleepers
from billet_scheduling.index.changes import Change, Topic
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters import topics_for
from billet_scheduling.select.filters.bundle import BUNDLE
from billet_scheduling.select.filters.domains import GANG_DOMAIN, GROUP_SPREAD
from billet_scheduling.select.filters.filter import terms_of
from billet_scheduling.select.scope import scope_of
from billet_scheduling.state.reservations import store_workload


class HeldDomains(Action):
    name = "held domains"
    follows = ("probing", "evicting")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._to_check: set[str] = set()
        self._sleepers = Sleepers[str]()

    def run(self) -> bool:
        workloads = self.pool.workloads
        # If two probes are in one domain, the last in line gives way.
        for key in sorted(self._to_check, key=lambda key: -workloads[key].arrival):
            if not self.has_steps:
                break
            self.spend()
            self._to_check.discard(key)
            self._check(workloads[key])
        return not self._to_check

    def _check(self, workload: Workload) -> None:
        is_ruled_out = self._is_ruled_out(workload)
        if is_ruled_out and workload.phase == "probing":
            commit.end_probes(self.index, workload, [*workload.held_targets], None)
            return
        if workload.moving_to and (move := workload.eviction):
            noted = replace(move, outside_domain=is_ruled_out)
            if noted != move:
                store_workload(self.pool, replace(workload, eviction=noted))
                self.index.refresh()
                self._to_check.discard(workload.key)
        topics = topics_for(self.index, workload)
        if group := workload.request.constraints.group:
            topics.add((Change.GROUP_GREW, group))
        if gang := workload.request.gang:
            topics.add((Change.GANG, gang.name))
        self._sleepers.sleep(workload.key, topics)

    def _is_ruled_out(self, workload: Workload) -> bool:
        room = Availability(self.index)
        room.leave_out(workload)
        terms = terms_of(workload, scope_of(self.index, workload), self.pool.now)
        row = room.targets.rows[workload.held_targets[-1]]
        filters = (one for one in (GANG_DOMAIN, GROUP_SPREAD, BUNDLE) if one.applies(terms))
        return any(one.rules_out(room, terms)[row] for one in filters)

    @property
    def is_waiting(self) -> bool:
        return bool(self._sleepers or self._to_check)

    def notice(self, topics: set[Topic]) -> None:
        if self._sleepers:
            self._to_check.update(self._sleepers.wake(topics))

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old:
            self._to_check.discard(old.key)
            self._sleepers.forget(old.key)
        if new and (new.phase == "probing" or new.moving_to) and _has_domain(new):
            self._to_check.add(new.key)


def _has_domain(workload: Workload) -> bool:
    gang, asked = workload.request.gang, workload.request.constraints
    return asked.max_per_domain is not None or bool(asked.bundle or (gang and gang.together_by))
