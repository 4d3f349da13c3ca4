"""The members of each gang, counted by what they are doing."""

from msgspec import Struct

from billet.messages import Gang
from billet_scheduling.model.workload import HOLDING, Workload
from billet_scheduling.placing.filtering import ANYWHERE, Scope
from billet_scheduling.state.pool import Pool


class Crew(Struct):
    """A gang's members that are not released, by key."""

    gang: Gang
    members: set[str] = set()
    ready: set[str] = set()
    """Waiting, with no gates."""
    holding: set[str] = set()
    nominated: set[str] = set()
    settled: set[str] = set()
    """Placed, and keeping a place."""


class Crews:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.by_name: dict[str, Crew] = {}
        self.changed: set[str] = set(pool.gangs)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old and old.request.gang and old.phase != "released":
            crew = self.by_name[old.request.gang.name]
            for keys in (crew.members, crew.ready, crew.holding, crew.nominated, crew.settled):
                keys.discard(old.key)
            self.changed.add(crew.gang.name)
            if not crew.members:
                del self.by_name[crew.gang.name]
        if new and (gang := new.request.gang) and new.phase != "released":
            crew = self.by_name.setdefault(gang.name, Crew(gang))
            crew.gang = gang
            for keys, belongs in (
                (crew.members, True),
                (crew.ready, new.phase == "waiting" and not new.request.gates),
                (crew.holding, new.phase in HOLDING),
                (crew.nominated, new.phase == "nominated"),
                (crew.settled, new.is_staying and new.phase != "nominated"),
            ):
                if belongs:
                    keys.add(new.key)
            self.changed.add(gang.name)

    def missing(self, name: str) -> int:
        """How many members must be placed together. At 0, they are placed one by one."""
        crew = self.by_name[name]
        if crew.settled and name in self._pool.gangs:
            return 0
        return max(0, crew.gang.size - len(crew.settled))

    def is_incomplete(self, name: str) -> bool:
        return len(self.by_name[name].ready) < self.missing(name)

    def scope_of(self, workload: Workload) -> Scope:
        gang = workload.request.gang
        if gang is None:
            return ANYWHERE
        domain = None
        if gang.together_by and (mates := self.by_name[gang.name].settled - {workload.key}):
            anchor = self._pool.workloads[min(mates)]
            domain = self._pool.targets[anchor.held_targets[-1]].label(gang.together_by)
        return Scope(probes=False, together_by=gang.together_by, domain=domain)
