"""A provisioner that does what events say: late, and in a storm sometimes wrongly or not at all."""

import time

from tests.soak.amounts import Amounts
from tests.soak.client import PROVISIONING
from tests.soak.hosts import Guest

_NO_ORDERS = ("workload.resize_waiting", "workload.resized", "workload.overdue")


class Provisioner:
    def __init__(self, world):
        self._world = world
        self._told = {}
        """By workload, the latest event that says what to do with it."""
        self._resizes = {}
        """By workload, the `seq` of the latest word on a resize, and the size if one is owed."""
        self._said = {}
        self._turned_down = {}
        """By workload, the target that said no to its latest probe."""
        world.record.listeners.append(self._hear)

    def work(self):
        world = self._world
        for name, told in self._told.items():
            if (name in self._said and not self._said[name].answer) or world.by_chance(0.7):
                continue
            if body := self._reconcile(told, world.guests.get(name)):
                if body["type"] != "probe.answered":
                    body["attempt"] = told["attempt"]
                self._said[name] = world.send(PROVISIONING, body | {"workload": name})
                if body["type"] == "workload.refused":
                    world.orders[name].refusal = self._said[name]

    def _hear(self, event):
        name, kind, seq = event["workload"], event["type"], event["seq"]
        if kind in _NO_ORDERS:
            return
        is_resize = kind == "workload.resizing"
        if kind != "workload.drifted" and seq >= self._resizes.get(name, (0,))[0]:
            self._resizes[name] = seq, event["resources"] if is_resize else event.get("resizing")
        if not is_resize and seq >= self._told.get(name, event)["seq"]:
            self._told[name] = event

    def _reconcile(self, told, guest):
        """Bring what runs into line with Billet's word, and return what to tell it."""
        phase = told["phase"]
        if guest and guest.attempt != told["attempt"]:
            guest = None
        if phase in ("placed", "running"):
            if not guest:
                return self._create(told)
            return self._resize(guest) if guest.target == told["target"] else _provisioned(guest)
        if phase == "evicting":
            return self._evict(told, guest)
        if phase == "lost":
            return self._stop(told)
        self._world.guests.pop(told["workload"], None)
        return self._answer_probe(told)

    def _create(self, told):
        world = self._world
        if told["type"] != "workload.placed":
            # Billet has adopted what is left of an earlier attempt, from a report that was late.
            return self._stop(told)
        if world.by_chance(0.1):
            return {"type": "workload.refused", "message": "not here"}
        order, drifts = world.orders[told["workload"]], world.by_chance(0.1)
        size = Amounts.read(told["resources"])
        target = world.dice.choice(list(world.hosts)) if drifts else told["target"]
        guest = Guest(order, told["attempt"], size, target, self._soon())
        guest.is_planned = target == told["target"]
        guest.devices = (
            _devices(told) if guest.is_planned else world.hosts[target].emptiest_devices(size)
        )
        world.guests[order.name] = guest
        return _provisioned(guest)

    def _evict(self, told, guest):
        world, to = self._world, told.get("to")
        if guest and guest.target == to:
            return _provisioned(guest)
        if world.by_chance(0.15):
            return {"type": "workload.refused", "message": "not now"}
        if guest and to and not guest.order.pods and world.dice.random() < 0.6:
            # It says so on a later turn, so reports may show the move first.
            guest.target, guest.devices = to, _devices(told)
            return None
        return self._stop(told)

    def _stop(self, told):
        self._world.guests.pop(told["workload"], None)
        return {"type": "workload.stopped"}

    def _resize(self, guest):
        name = guest.order.name
        seq, resources = self._resizes.get(name, (0, None))
        if not resources:
            return None
        self._resizes[name] = seq, None
        if self._world.by_chance(0.15):
            return {"type": "workload.refused", "message": "not that size", "resources": resources}
        guest.size = Amounts.read(resources)
        return _provisioned(guest) | {"resources": resources}

    def _answer_probe(self, told):
        """A target that said no may say yes later on."""
        name, answer = told["workload"], "reserved"
        target = self._turned_down.pop(name, None)
        if told["phase"] == "probing":
            target = told["target"]
            if self._world.by_chance(0.3):
                answer = self._world.dice.choice(["gated", "unschedulable"])
            if answer == "gated":
                self._turned_down[name] = target
        return target and {"type": "probe.answered", "target": target, "answer": answer}

    def _soon(self):
        return time.monotonic() + self._world.dice.uniform(0, 3)


def _devices(told):
    return tuple(sorted(told.get("devices", {}).get("gpu", ())))


def _provisioned(guest):
    body = {"type": "workload.provisioned", "target": guest.target}
    return body | {"devices": {"gpu": guest.devices}} if guest.devices else body
