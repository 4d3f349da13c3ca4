"""The checker's arithmetic for devices. In these worlds only the GPU has them."""

from itertools import combinations
from math import inf

from tests.simulation.amounts import GPU, add, exact
from tests.simulation.records import PRESENT

WHOLE = 1000


def choose(use, amount):
    """The devices that this amount gets, or None if it does not fit."""
    names = sorted(use, key=lambda name: (len(name), name))
    if amount <= WHOLE:
        roomy = [name for name in names if use[name] + amount <= WHOLE]
        return (max(roomy, key=use.get),) if roomy else None
    empty, count = [name for name in names if use[name] <= 0], amount // WHOLE
    return tuple(empty[:count]) if amount % WHOLE == 0 and len(empty) >= count else None


def shares(names, amount):
    return {name: min(WHOLE, amount) for name in names}


def can_hold(use, names, amount):
    """Whether exactly these devices have room for this amount."""
    own = {name: use[name] for name in names if name in use}
    return len(own) == len(names) == len(choose(own, amount) or ()) > 0


def splits_a_pod(entry):
    """Whether the devices for the sum of its pods could not hold each pod in one piece."""
    sizes = [exact(one["resources"]).get(GPU, 0) for one in entry.pods for _ in range(one["count"])]
    fractions = {size for size in sizes if size % WHOLE}
    is_even = len(fractions) < 2 and not any(WHOLE % size for size in fractions)
    return sum(sizes) > WHOLE and not is_even


def follow_devices(books):
    """What a report's details say of a workload on its own target is remembered."""
    for entry in books.entries.values():
        if entry.phase in PRESENT and entry.target in books.sites:
            if entry.size.get(GPU) == 0:
                entry.devices.pop(entry.target, None)
            named = books.sites[entry.target].details(entry.name).get("devices", {})
            if GPU in named:
                entry.devices[entry.target] = tuple(named[GPU])


class Devices:
    """The use of each device of one target, and who is counted where."""

    def __init__(self, books, target, without):
        self.books, self.target, self.site = books, target, books.sites[target]
        self.reported = exact(self.site.report["devices"][GPU])
        self.where = {}
        self._listed = dict.fromkeys(self.reported, 0)
        self._uncounted = dict.fromkeys(self.reported, 0)
        unnamed = []
        for guest, amount, counted, names in (*self._guests(), *self._reservations(without)):
            if names := [name for name in names if name in self.reported]:
                self._count(guest, amount, counted, names)
            if amount > WHOLE * len(names):
                unnamed.append((guest, amount - WHOLE * len(names)))
        self._unexplained = sum(max(0, n - self._listed[name]) for name, n in self.reported.items())
        for guest, amount in sorted(unnamed, key=lambda one: -one[1]):
            self._count_unnamed(guest, amount)

    @property
    def use(self):
        return {
            name: max(share, self._listed[name]) + self._uncounted[name]
            for name, share in self.reported.items()
        }

    def _count(self, guest, amount, counted, names):
        whole = shares(names, amount)
        add(self.where.setdefault(guest, {}), whole)
        listed = whole if counted == amount else shares(names, counted // len(names))
        add(self._listed, listed)
        add(self._uncounted, {name: whole[name] - listed[name] for name in names})

    def _count_unnamed(self, guest, amount):
        """The reported shares account for it, or else it is counted on top of them, anywhere."""
        if guest in self.site.listed and amount <= self._unexplained:
            self._unexplained -= amount
            return
        use, count = self.use, min(len(self.reported), -(-amount // WHOLE))
        guess = choose(use, amount) or tuple(sorted(use, key=use.get)[:count])
        options = [guess, *combinations(use, count)]
        names = self.books.open.pick("unnamed devices", (self.target, guest), options)
        self._count(guest, amount, 0, names)

    def _guests(self):
        """Each listed ID with its amount, how much of that is in the report, and its devices."""
        report = self.site.report
        for guest in sorted(self.site.listed):
            entry, details = self.books.entries.get(guest), self.site.details(guest)
            names = details.get("devices", {}).get(GPU, ())
            amount = exact(details.get("resources")).get(GPU, 0)
            if entry and self.target in entry.leaving:
                amount = max(amount, entry.leaving[self.target][1].get(GPU, 0))
                names = names or entry.devices.get(self.target, ())
            elif entry and entry.phase in PRESENT and self.target in entry.held:
                amount = max(amount, entry.size_on(self.target).get(GPU, 0))
                names = names or entry.devices.get(self.target, ())
            counted = inf
            if guest in report["not_ready"]:
                counted = exact(report["counted"][guest]).get(GPU, 0)
            if amount:
                yield guest, amount, min(amount, counted), names
                continue
            # With no size, it has all that is reported of each of its devices, or else the whole.
            names = [name for name in names if name in self.reported]
            for name in names:
                share = self.reported[name] or WHOLE
                yield guest, share, int(min(share, counted / len(names))), [name]

    def _reservations(self, without):
        for entry in self.books.reservations(self.target, without):
            if amount := entry.reserved_on(self.target).get(GPU):
                yield entry.name, amount, 0, entry.devices.get(self.target, ())
