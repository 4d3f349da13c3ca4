"""A requester that asks for workloads, deletes, resizes and moves them, and repeats itself."""

from tests.soak.client import WORKLOAD


class Requester:
    def __init__(self, world):
        self._world = world

    def work(self):
        world, dice = self._world, self._world.dice
        count = 25 if world.by_chance(0.01) else int(world.by_chance(0.4))
        for order in dice.sample(list(world.orders.values()), count):
            if not order.is_answered:
                continue
            if order.sent_messages and world.by_chance(0.2):
                self._repeat(order)
            else:
                self._toggle(order)
        if world.load.has("resizes") and world.by_chance(0.15):
            self._with_one(self._resize, lambda order: order.resized)
        if world.load.has("moves") and world.by_chance(0.1):
            self._with_one(self._move, lambda _: True)

    def set_wanted(self, order, is_wanted):
        order.is_wanted, order.wanted_size = is_wanted, order.requested
        self._send(order, order.request() if is_wanted else {"type": "workload.deleted"})

    def _toggle(self, order):
        """A gang is usually requested or deleted whole."""
        is_wanted, orders = not order.is_wanted, self._world.orders
        is_whole = order.gang and self._world.by_chance(0.85)
        for member in map(orders.get, order.gang) if is_whole else [order]:
            if member.is_answered and member.is_wanted != is_wanted:
                self.set_wanted(member, is_wanted)

    def _repeat(self, order):
        """Even a request from before its deletion, or a deletion from before its request."""
        sent = self._world.dice.choice(order.sent_messages)
        if sent.ref in self._world.record.sent_messages:
            self._world.client.repeat(sent)

    def _with_one(self, act, is_suited):
        """Most often one that runs."""
        world = self._world
        suited = [
            o for o in world.orders.values() if o.is_wanted and o.is_answered and is_suited(o)
        ]
        running = [order for order in suited if order.name in world.guests]
        if suited:
            act(world.dice.choice(suited + 3 * running))

    def _resize(self, order):
        size = order.resized if order.wanted_size == order.requested else order.requested
        order.wanted_size = size
        if order.refusal and order.refusal.answer:
            order.refusal = None
        resources = size._replace(gpu=0).written()
        self._send(order, {"type": "workload.resize_requested", "resources": resources})

    def _move(self, order):
        to = self._world.dice.choice([None, None, *self._world.hosts])
        self._send(order, {"type": "workload.move_requested", "to": to})

    def _send(self, order, body):
        sent = self._world.send_either_way(WORKLOAD, body | {"workload": order.name})
        order.sent_messages = [*order.sent_messages[-2:], sent]
