"""A history that a test writes out, event by event, to see what the checker makes of it."""

import itertools
from datetime import UTC, datetime, timedelta

from tests.soak.amounts import Amounts
from tests.soak.checker import Audit
from tests.soak.client import Client
from tests.soak.hosts import Guest, Host
from tests.soak.loads import FEATURES, Load
from tests.soak.orders import Order
from tests.soak.record import SentMessage
from tests.soak.world import World

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
_PHASES = {"confirmed": "placed", "drifted": "placed", "resizing": "running", "resized": "running"}


def an_order(name, cpu, gpu=0, *, resized=None, **terms):
    terms = {"is_wanted": True, "wanted_size": Amounts(cpu, 0, gpu)} | terms
    return Order(name, Amounts(cpu, 0, gpu), resized and Amounts(resized, 0, gpu), **terms)


class Story:
    """Its targets `a` and `b` are alike, and have reported that they are empty."""

    def __init__(self, *orders, cpu=4, gpu=0, nodes=0, probed=None):
        self.world = world = World(Client([]), "p", 0, Load(FEATURES))
        world.orders, world.probed = {order.name: order for order in orders}, probed
        world.hosts = {
            name: Host(name, Amounts(cpu, 0, gpu), world.guests, nodes=nodes, has_details=True)
            for name in "ab"
        }
        self.record, self.audit = world.record, Audit(world.record, world)
        self.now = NOON
        self._seqs = itertools.count(1)
        self._attempts = {}
        for name in world.hosts:
            self.report(name)

    def event(self, kind, *, answers=None, after_s=1, **fields):
        """With `after_s=0` it is in the transaction of the event before."""
        self.now += timedelta(seconds=after_s)
        event = {"seq": next(self._seqs), "type": kind, "time": self.now.isoformat(), **fields}
        if answers:
            event["ref"] = f"r{event['seq']}"
            self.record.add(SentMessage(event["ref"], "", answers), needs_answer=True)
        self.record.hear(event)
        return event

    def report(self, target, *, free=None, **fields):
        """The target reports the truth. Billet says that it has `free` cpu, or else its room."""
        host = self.world.hosts[target]
        room = host.room().totals
        available = (room if free is None else room._replace(cpu=free)).written()
        body = host.report() | fields
        return self.event("capacity.updated", answers=body, target=target, available=available)

    def tell(self, kind, name, target=None, *, cpu=None, **fields):
        """An event about a workload, at the size of its request unless `cpu` is given."""
        size = self.world.orders[name].requested
        fields = {
            "workload": name,
            "phase": _PHASES.get(kind, kind),
            "attempt": self._attempts.get(name, 0),
            "target": target,
            "resources": size._replace(cpu=cpu or size.cpu).written(),
            **fields,
        }
        return self.event(f"workload.{kind}", **fields)

    def place(self, name, target, *devices, **fields):
        self._attempts[name] = self._attempts.get(name, 0) + 1
        return self.tell("placed", name, target, devices={"gpu": list(devices)}, **fields)

    def evict(self, name, target, reason, *, to=None, claimant=None, **fields):
        return self.tell(
            "evicting", name, target, reason=reason, to=to, for_workload=claimant, **fields
        )

    def start(self, name, target, *devices, nodes=()):
        """It is placed, created, and reported as ready."""
        self.place(name, target, *devices)
        self.create(name, target, *devices, nodes=nodes)
        self.tell("running", name, target)
        self.report(target)

    def create(self, name, target, *devices, nodes=()):
        order, attempt = self.world.orders[name], self._attempts.get(name, 1)
        guest = Guest(order, attempt, order.requested, target, devices=devices, nodes=nodes)
        self.world.guests[name] = guest

    def broken(self):
        """The promises that have been broken so far."""
        self.event("input.accepted")  # The audit waits for the end of the last transaction.
        self.audit.advance()
        return sorted({promise for promise, _ in self.audit.violations})
