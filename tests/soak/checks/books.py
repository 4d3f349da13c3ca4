"""What Billet must be counting, worked out from the events and from the messages that they answer.

Some things show in no event, and a wipe takes events away. So each sum has two bounds. A decision
is judged by the `LEAST` that can be taken, and Billet's figures must lie between that and the
`MOST`. The two are equal unless a resize, or a workload that is leaving, is involved.
"""

from dataclasses import dataclass, field
from datetime import datetime

from tests.soak.amounts import NOTHING, Amounts, total
from tests.soak.orders import Order

LEAST, MOST = 0, 1
PRESENT = ("placed", "running", "evicting")
EXPECTED = ("nominated", "probing")


@dataclass(eq=False)
class Entry:
    """One ID."""

    order: Order
    phase: str = "released"
    attempt: int = 0
    target: str | None = None
    to: str | None = None
    size: Amounts | None = None
    """While it is present. None if the event that gave it is missing."""
    resize: Amounts | None = None
    """The size that it is being given."""
    resizes_by_move: bool = False
    is_sure: bool = True
    """False if a resize or a probe's answer may be missing here. A placement settles both."""
    devices: dict = field(default_factory=dict)
    """By target, those that are reserved for it, if they are known."""
    probes: dict = field(default_factory=dict)
    """By target, whether it has said yes."""
    turn: int | None = None
    """The `seq` of its nomination."""
    evicted_at: str | None = None
    """The `time` of the transaction that told it to stop."""
    placed_at: datetime | None = None
    moved_at: datetime | None = None

    @property
    def is_staying(self):
        return self.phase in ("placed", "running") or self.to is not None

    @property
    def is_allocated(self):
        return self.is_staying or self.phase in EXPECTED

    def is_on(self, target):
        return self.phase in PRESENT and target in (self.target, self.to)

    def own_size(self, bound):
        return self.size or self.order.sizes[bound]

    def charged(self, bound):
        """With the growth of a resize."""
        if self.phase in EXPECTED and self.order.resized:
            # A resize takes its room away, and others may have that before any event says so.
            return (NOTHING, self.order.sizes[MOST])[bound]
        if not self.is_sure:
            return (self.own_size(LEAST), self.order.sizes[MOST])[bound]
        return self.own_size(bound).at_least(self.resize or NOTHING)

    def reserved_on(self, target, bound, *, is_listed):
        if self.phase in EXPECTED:
            return self.charged(bound) if self.target == target else NOTHING
        if not self.is_on(target):
            return NOTHING
        grows_elsewhere = self.is_sure and self.resizes_by_move and target == self.target
        held = self.own_size(bound) if grows_elsewhere else self.charged(bound)
        return held - self.own_size(LEAST) if is_listed else held


class Books:
    def __init__(self, orders, probed=None):
        self.entries = {name: Entry(order) for name, order in orders.items()}
        self.probed = probed
        self.reports = {}
        """By target, the one that Billet has, if that is known."""
        self.draining = {}
        """By target, if it is known. The operator never cordons a target without a drain."""

    def listed_on(self, target):
        return {*self.reports[target]["ready"], *self.reports[target]["not_ready"]}

    def capacity(self, target):
        return Amounts.read(self.reports[target]["capacity"])

    def taken(self, target, bound, without=()):
        """What is reported, starting and reserved, but for the reservations of these entries."""
        report, listed = self.reports[target], self.listed_on(target)
        reserved = total(
            entry.reserved_on(target, bound, is_listed=name in listed)
            for name, entry in self.entries.items()
            if entry not in without
        )
        starting = total(
            (self._starting_size(name, target, bound) - Amounts.read(counted)).at_least(NOTHING)
            for name, counted in report["counted"].items()
        )
        return Amounts.read(report["requested"]) + starting + reserved

    def free(self, target, without=()):
        """The most that can be."""
        return self.capacity(target) - self.taken(target, LEAST, without)

    def going_from(self, target):
        """The most that can be on its way out of a target, or has left and is still listed."""
        listed = self.listed_on(target)
        return total(
            entry.order.sizes[MOST]
            for name, entry in self.entries.items()
            if (entry.phase, entry.target) == ("evicting", target)
            or (name in listed and not entry.is_on(target))
        )

    def mates(self, entry):
        return [self.entries[name] for name in entry.order.gang if name != entry.order.name]

    def _starting_size(self, name, target, bound):
        entry = self.entries[name]
        # Billet does not always know the size of one that has left.
        gone = (NOTHING, entry.order.sizes[MOST])
        return entry.own_size(bound) if entry.is_on(target) else gone[bound]
