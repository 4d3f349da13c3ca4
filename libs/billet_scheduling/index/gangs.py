"""The members of each gang, sorted by what they are doing."""

from msgspec import Struct

from billet.messages import Gang
from billet_scheduling.model.workload import HOLDING, Workload
from billet_scheduling.state.pool import Pool


class GangMembers(Struct):
    """The keys of a gang's members that are not released."""

    gang: Gang
    all: set[str] = set()
    ready: set[str] = set()
    """Those that are waiting, and have no gates."""
    holding: set[str] = set()
    nominated: set[str] = set()
    placed: set[str] = set()
    """Those that have been placed, and have not been told to stop."""


class GangIndex:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.members: dict[str, GangMembers] = {}

    def missing(self, name: str) -> int:
        """How many members must be placed together. At 0, they are placed one by one."""
        members = self.members[name]
        if members.placed and name in self._pool.gangs:
            return 0
        return max(0, members.gang.size - len(members.placed))

    def is_incomplete(self, name: str) -> bool:
        return len(self.members[name].ready) < self.missing(name)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> list[str]:
        """Returns the names of the gangs that changed."""
        changed = []
        if old and old.request.gang and old.phase != "released":
            members = self.members[old.request.gang.name]
            for keys in _sets_for(old, members):
                keys.remove(old.key)
            changed.append(members.gang.name)
            if not members.all:
                del self.members[members.gang.name]
        if new and (gang := new.request.gang) and new.phase != "released":
            members = self.members.setdefault(gang.name, GangMembers(gang))
            members.gang = gang
            for keys in _sets_for(new, members):
                keys.add(new.key)
            changed.append(gang.name)
        return changed


def _sets_for(workload: Workload, members: GangMembers) -> list[set[str]]:
    sets = (
        (members.all, True),
        (members.ready, workload.phase == "waiting" and not workload.request.gates),
        (members.holding, workload.phase in HOLDING),
        (members.nominated, workload.phase == "nominated"),
        (members.placed, workload.is_staying and workload.phase != "nominated"),
    )
    return [keys for keys, belongs in sets if belongs]
