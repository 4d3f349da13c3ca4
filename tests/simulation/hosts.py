"""A target as it really is, and the reports that its agent makes."""

from dataclasses import dataclass, replace
from math import ceil

from tests.simulation.amounts import GPU, add
from tests.simulation.cards import Cards
from tests.simulation.cluster import Cluster
from tests.simulation.dice import STORE


@dataclass
class Guest:
    size: dict
    pods: list = ()
    devices: list = ()
    """Those that the provisioner asks for. With none, the host chooses."""
    busy: float = 0.5
    """The share of its size that it really uses."""
    request: dict | None = None
    """What its agent asks for it."""

    @property
    def usage(self):
        return {r: round(amount * self.busy, 3) for r, amount in self.size.items() if r != STORE}


class Host:
    def __init__(self, dice, capacity, ceiling):
        self.dice, self.capacity, self.ceiling = dice, capacity, ceiling
        self.guests = {}
        self.starting = set()
        self.finished = []
        self.has_news = True
        self.is_healed = False
        self.labels = dice.model_labels(0.85)
        self.cards = Cards(dice) if dice.has("devices", 0.85) else None
        self.cluster = Cluster(dice) if dice.has("nodes", 0.3 if self.cards else 0.85) else None
        self._parts = [parts for parts in (self.cards, self.cluster) if parts]
        self._details = dice.choice((0, 0.8, 1, 1, 1)) if self._parts else 0
        """How likely its agent is to give the details of a guest."""
        self.tells_sizes = dice.has("sizes", 0.85) or dice.has("adoption", 0.85)
        self.tells_usage = dice.has("rebalance", 0.9)
        self.reaches_store = dice.has("store", 0.8)

    def start(self, name, guest):
        self.guests[name], self.has_news = guest, True
        if self.dice.chance(0.2):
            self.starting.add(name)
        for parts in self._parts:
            parts.remove(name)
        if self.cards and guest.size.get(GPU):
            self.cards.give(name, guest.size[GPU], guest.devices)
        if self.cluster:
            self.cluster.create(name, guest.pods)

    def stop(self, name):
        if name in self.guests:
            del self.guests[name]
            self.has_news = True
            for parts in self._parts:
                parts.remove(name)

    def change_guest(self, name, **fields):
        before = self.guests[name]
        self.guests[name] = guest = replace(before, **fields)
        self.has_news = True
        if self.cards and guest.size.get(GPU) != before.size.get(GPU):
            devices = self.cards.given.pop(name, ())
            if amount := guest.size.get(GPU):
                self.cards.give(name, amount, devices if len(devices) == ceil(amount) else None)

    def resize(self):
        self.capacity, self.has_news = self.dice.amounts(1, 7), True
        for parts in self._parts:
            parts.change()

    def relabel(self):
        self.labels, self.has_news = self.dice.model_labels(0.85), True
        if self.cluster:
            self.cluster.relabel()

    def report(self):
        if self.cluster:
            self.cluster.schedule(by_force=self.is_healed)
        counted = {name: self._counted(name) for name in self.guests if self._is_starting(name)}
        sizes = {name: counted.get(name, guest.size) for name, guest in self.guests.items()}
        requested = self.cluster.held_by_others() if self.cluster else {}
        for size in sizes.values():
            add(requested, size)
        requested.pop(STORE, None)
        report = {
            "capacity": self.capacity,
            "ceiling": self.ceiling,
            "requested": {resource: round(amount, 3) for resource, amount in requested.items()},
            "usage": self.dice.amounts(0, 3) if self.dice.has("margins", 0.2) else {},
            "ready": [name for name in self.guests if name not in counted],
            "not_ready": list(counted),
            "counted": counted,
            "finished": self.finished,
            "labels": self.labels,
        }
        self._report_parts(report, sizes)
        self._report_guests(report)
        self.has_news = bool(self.starting or self.finished or counted)
        is_slow = not self.is_healed and self.dice.has("readiness", 0.7)
        self.starting, self.finished = self.starting if is_slow else set(), []
        return report

    def _is_starting(self, name):
        return name in self.starting or (self.cluster and self.cluster.is_pending(name))

    def _counted(self, name):
        guest = self.guests[name]
        if self.cluster and guest.pods:
            return self.cluster.held_by(name)
        if self.cards and self.dice.chance(0.4):
            return guest.size
        return {resource: amount // 2 for resource, amount in guest.size.items()}

    def _report_guests(self, report):
        usage = {}
        for name, guest in self.guests.items():
            told = {"resources": guest.size} if self.tells_sizes else {}
            if self.tells_usage:
                told["usage"] = guest.usage
                add(usage, guest.usage)
            if guest.request is not None:
                told["request"] = guest.request
            if told:
                report.setdefault("details", {}).setdefault(name, {}).update(told)
        if self.tells_usage:
            report["usage"] = {r: round(usage.get(r, 0), 3) for r in report["capacity"]}

    def _report_parts(self, report, sizes):
        details = {name: {} for name in self.guests}
        if self.cluster:
            report |= {"capacity": self.cluster.capacity(), "node_groups": self.cluster.report()}
            for name in details:
                details[name]["nodes"] = self.cluster.nodes_of(name)
        if self.cards:
            report["capacity"] = report["capacity"] | {GPU: len(self.cards.names)}
            report["devices"] = {GPU: self.cards.report(sizes)}
            for name, devices in self.cards.given.items():
                details[name]["devices"] = {GPU: devices}
                if self.cards.knows_sizes:
                    details[name]["resources"] = self.guests[name].size
        if self._details:
            report["details"] = {
                n: one for n, one in details.items() if self.dice.chance(self._details)
            }
