"""Hosts that report truthfully to a sandbox, with each guest's details, and carry out its moves."""

from collections import Counter

from billet_scheduling.model.time import to_datetime
from tests.support.sandbox import Sandbox, parsed


class Fleet:
    """Its guests are adopted, and are movable unless their `request` says otherwise."""

    def __init__(self, hosts, **policy):
        self.box = Sandbox(**{"adopt_listed": True} | policy)
        self.hosts, self.homes, self.details = hosts, {}, {}
        self.moved = []

    def add(self, guest, host, resources, usage=None, **request):
        self.homes[guest] = host
        request = {"movable": True} | request
        self.details[guest] = {"resources": resources, "usage": usage or {}, "request": request}

    def on(self, host):
        return sorted(guest for guest, home in self.homes.items() if home == host)

    def report(self, *hosts):
        """These hosts, or all of them, report in one transaction."""
        self.box.deliver(*map(self._report_of, hosts or self.hosts))
        self.box.settle()
        return self

    def moving(self):
        """The destination of each move that is under way."""
        states = self.box.states.items()
        return {guest: state["to"] for guest, state in states if state["phase"] == "evicting"}

    def finish_moves(self):
        """Migrate, and leave it to the next reports to say so."""
        moves = self.moving()
        self.homes |= moves
        self.moved += moves
        return moves

    def settle(self):
        """Report and migrate until nothing moves."""
        for _ in range(100):
            self.report().box.wait(1)
            if not self.finish_moves():
                return self
        raise AssertionError("the fleet never comes to rest")

    def _report_of(self, host):
        details = {guest: self.details[guest] for guest in self.on(host)}
        requested, usage = Counter(), Counter()
        for one in details.values():
            requested.update(one["resources"])
            usage.update(one["usage"])
        has_usage = any(one["usage"] for one in self.details.values())
        report = {"type": "capacity.reported", "target": host, "capacity": self.hosts[host]}
        report |= {"observed_at": to_datetime(self.box.now + 1), "requested": dict(requested)}
        report["usage"] = {r: usage[r] for r in self.hosts[host] if has_usage}
        return parsed(report | {"ready": list(details), "details": details})
