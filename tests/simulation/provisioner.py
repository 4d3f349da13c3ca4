"""A provisioner that does what the events tell it: late, out of order, and sometimes wrongly."""

from dataclasses import replace

from billet.quantities import parse_quantity
from tests.simulation.amounts import GPU
from tests.simulation.hosts import Guest

_CHORES = ("placed", "evicting", "probing", "released", "lost", "resizing")


def _numbers(resources):
    return {resource: parse_quantity(amount) / 1000 for resource, amount in resources.items()}


class Provisioner:
    def __init__(self, dice, billet, hosts):
        self.dice, self.billet, self.hosts = dice, billet, hosts
        self._chores = []
        self._read = 0

    @property
    def unread(self):
        return self.billet.events[self._read :]

    def read_events(self):
        events, self._read = self.unread, len(self.billet.events)
        self._chores += [e for e in events if e["type"].removeprefix("workload.") in _CHORES]
        return events

    def work(self):
        self.read_events()
        for _ in range(min(len(self._chores), self.dice.randint(1, 4))):
            self._do(self._chores.pop(self.dice.randrange(len(self._chores))), faults=0.25)

    def catch_up(self):
        """Do all that it has read of, without a fault. Returns those events."""
        chores, self._chores = self._chores, []
        for event in chores:
            self._do(event, faults=0)
        return chores

    def stop(self, name):
        for host in self.hosts.values():
            host.stop(name)

    def _tell(self, kind, **fields):
        self.billet.tell({"type": kind} | fields)

    def _latest(self, kind, name):
        events = reversed(self.billet.events)
        return next((e for e in events if e["type"] == kind and e["workload"] == name), None)

    def _do(self, event, faults):
        dice, name, kind = self.dice, event["workload"], event["type"].removeprefix("workload.")
        answer = {"workload": name, "attempt": event["attempt"]}
        latest, is_faulty = self.billet.states[name], dice.chance(faults)
        if kind == "probing":
            said = (
                dice.choice(("gated", "unschedulable")) if dice.chance(2 * faults) else "reserved"
            )
            self._tell("probe.answered", workload=name, target=event["target"], answer=said)
            if said != "reserved" and dice.chance(0.6):
                self._chores.append(event)
        elif kind == "resizing":
            self._resize(event, answer, is_faulty)
        elif (latest["attempt"], latest["phase"]) != (event["attempt"], event["phase"]):
            if is_faulty:
                self._tell(dice.choice(("workload.refused", "workload.stopped")), **answer)
        elif kind == "released":
            self.stop(name)
        elif is_faulty and dice.chance(0.75):
            self._tell("workload.refused", **answer, final=dice.chance(0.15))
        elif kind == "placed":
            self._create(event, dice.choice(dice.targets) if is_faulty else event["target"], faults)
        else:
            self._evict(self._latest(event["type"], name), answer)

    def _evict(self, event, answer):
        """It migrates the guest live, with or without a word, or else stops it."""
        dice, name = self.dice, event["workload"]
        guest = next((h.guests[name] for h in self.hosts.values() if name in h.guests), None)
        self.stop(name)
        if not (event.get("to") and guest and (dice.chance(0.5) or dice.has("upkeep", 0.5))):
            self._tell("workload.stopped", **answer)
            return
        guest = replace(guest, devices=event.get("devices", {}).get(GPU))
        resizes_too = event["reason"] == "resize" and dice.chance(0.5)
        if resizes_too:
            guest.size = _numbers(event["resources"])
            answer |= {"resources": guest.size}
        self.hosts[event["to"]].start(name, guest)
        if dice.chance(0.6) or resizes_too:
            self._tell("workload.provisioned", **answer, target=event["to"])

    def _resize(self, event, answer, is_faulty):
        name, size = event["workload"], _numbers(event["resources"])
        latest = self.billet.states[name]
        is_current = self._latest("workload.resizing", name) is event
        host = self.hosts.get(latest["target"])
        if not is_current or latest["attempt"] != event["attempt"] or not host:
            return
        if is_faulty or name not in host.guests:
            self._tell("workload.refused", **answer, resources=size)
            return
        host.change_guest(name, size=dict.fromkeys(host.guests[name].size, 0) | size)
        self._tell("workload.provisioned", **answer, target=latest["target"], resources=size)

    def _create(self, event, target, faults):
        """The provisioner may use other devices than it was given, and then says so."""
        name, host = event["workload"], self.hosts[target]
        pods = [
            {"count": 1} | one | {"resources": _numbers(one.get("resources", {}))}
            for one in event.get("pods", ())
        ]
        is_wilful = self.dice.has("devices", faults)
        devices = None if is_wilful else event.get("devices", {}).get(GPU)
        self.stop(name)
        host.start(name, Guest(_numbers(event["resources"]), pods, devices))
        answer = {"workload": name, "attempt": event["attempt"], "shard": target}
        if is_wilful and host.cards and name in host.cards.given:
            self._tell("workload.provisioned", **answer, devices={GPU: host.cards.given[name]})
        elif self.dice.chance(0.3):
            self._tell("workload.provisioned", **answer)
