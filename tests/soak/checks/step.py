"""One event about a workload, with all that is needed to judge it."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from tests.soak.amounts import Amounts
from tests.soak.checks.books import Books, Entry


@dataclass
class Step:
    books: Books
    """As they stand before the event."""
    entry: Entry
    event: dict
    message: dict
    """The one that it answers, or nothing."""
    later: list[dict]
    """The rest of its transaction."""
    checked: Counter

    def count(self, what):
        self.checked[what] += 1

    def is_followed_by(self, kind, workload):
        return any((e["type"], e.get("workload")) == (kind, workload) for e in self.later)

    def seconds_since(self, time):
        return (datetime.fromisoformat(self.event["time"]) - time).total_seconds()

    @property
    def size(self):
        """The one that the event states."""
        return Amounts.read(self.event["resources"])

    @property
    def is_placement(self):
        """Any event may be sent again as an answer, and is then no decision."""
        event = self.event
        return event["type"] == "workload.placed" and event["attempt"] != self.entry.attempt

    @property
    def is_probe(self):
        return self._begins("probing")

    @property
    def is_nomination(self):
        return self._begins("nominated")

    @property
    def is_eviction(self):
        """Moves are evictions too."""
        return self.event["type"] == "workload.evicting" and self.entry.phase != "evicting"

    @property
    def is_resize(self):
        """One that begins, where the workload is or by a move."""
        if self.is_eviction:
            return self.event["reason"] == "resize"
        is_order = self.event["type"] == "workload.resizing"
        return is_order and self.entry.is_sure and self.size != self.entry.resize

    @property
    def ends_a_hold(self):
        """Whether it is placed on the target that was held for its probe or its move."""
        entry = self.entry
        held = entry.target if entry.phase == "probing" else entry.to
        return self.is_placement and self.event["target"] == held

    @property
    def given_target(self):
        """Where it gets room that must be free now, if anywhere."""
        if self.is_placement or self.is_probe:
            return self.event["target"]
        return self.event["to"] if self.is_eviction else None

    def _begins(self, phase):
        is_new = (self.entry.phase, self.entry.target) != (phase, self.event["target"])
        return self.event["type"] == f"workload.{phase}" and is_new
