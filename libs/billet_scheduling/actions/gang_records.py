"""Recording which gangs have been placed, and since when each has been short of members."""

from msgspec.structs import replace

from billet_scheduling.actions.action import Action, Context
from billet_scheduling.index.changes import Change, Topic
from billet_scheduling.model.gang import PlacedGang


class GangRecords(Action):
    """The actions that read the records run this first."""

    name = "gang records"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.changed = {*self.pool.gangs, *self.index.gangs.members}
        self.short: set[str] = set()
        """The gangs that were whole, are short of members, and are not finishing."""
        self.short_and_changed: set[str] = set()
        """Those that have changed since `stalegangeviction` last looked."""

    def run(self) -> bool:
        if not self.changed:
            return True
        for name in sorted(self.changed):
            if (record := self._record_of(name)) != self.pool.gangs.get(name):
                self.pool.put_gang(name, record)
            if record and record.short_since and not record.finishing:
                self.short.add(name)
                self.short_and_changed.add(name)
            else:
                self.short.discard(name)
                self.short_and_changed.discard(name)
        self.changed.clear()
        return True

    def _record_of(self, name: str) -> PlacedGang | None:
        members, old = self.index.gangs.members.get(name), self.pool.gangs.get(name)
        if members is None or not members.holding:
            return None
        if len(members.placed) >= members.gang.size:
            return PlacedGang(name=name)
        if old is None:
            return None
        is_short = len(members.holding) < members.gang.size
        return replace(old, short_since=(old.short_since or self.pool.now) if is_short else None)

    @property
    def is_waiting(self) -> bool:
        return bool(self.index.gangs.members)

    def notice(self, topics: set[Topic]) -> None:
        if Change.GANG in topics:
            named = (topic for topic in topics if isinstance(topic, tuple))
            self.changed.update(name for change, name in named if change is Change.GANG)
