"""The truth: what each target has, what really runs on it, and the report that says so."""

import heapq
import time
from dataclasses import dataclass

from tests.soak.amounts import GI, NOTHING, Amounts, on_devices, total
from tests.soak.orders import Order
from tests.support.wire import timestamp

_TARGETS = 4
_DEVICES = 3
_NODES = 3


@dataclass
class Guest:
    order: Order
    attempt: int
    size: Amounts
    target: str
    ready_at: float = 0
    devices: tuple = ()
    nodes: tuple = ()
    """That of each pod, once they are bound."""
    is_planned: bool = True
    """It was created where its placement said."""


class Host:
    def __init__(self, name, capacity, all_guests, *, nodes=0, has_details=False):
        self.name = name
        self.capacity = capacity
        self.node_cpu = {f"n{n}": capacity.cpu // nodes for n in range(nodes)}
        self._all_guests = all_guests
        self._has_details = has_details

    @property
    def guests(self):
        return [guest for guest in self._all_guests.values() if guest.target == self.name]

    def room(self, guests=None):
        """What is free beside these guests, or else beside all."""
        guests = self.guests if guests is None else guests
        devices = {str(n): 1 for n in range(int(self.capacity.gpu))}
        nodes = dict(self.node_cpu)
        for guest in guests:
            for name in guest.devices:
                devices[name] -= on_devices(guest.size.gpu)[1]
            for name, cpu in zip(guest.nodes, guest.order.pods, strict=False):
                nodes[name] -= cpu
        return Room(self.capacity - total(guest.size for guest in guests), devices, nodes)

    def emptiest_devices(self, size):
        free = self.room().devices
        return tuple(sorted(heapq.nlargest(on_devices(size.gpu)[0], free, key=free.get)))

    def bind_pods(self, dice):
        """Like a cluster's own scheduler, it takes any nodes with room. With none, pods wait."""
        for guest in self.guests:
            if self._is_pending(guest) and guest.ready_at <= time.monotonic():
                seats = self.room().seats(guest.order.pods[0])
                if len(seats) >= len(guest.order.pods):
                    guest.nodes = tuple(dice.sample(seats, len(guest.order.pods)))

    def report(self):
        guests, now = self.guests, time.monotonic()
        # One that is starting has not yet taken its memory, and one with pending pods nothing.
        counted = {
            guest.order.name: NOTHING if self._is_pending(guest) else guest.size._replace(memory=0)
            for guest in guests
            if guest.ready_at > now or self._is_pending(guest)
        }
        requested = total(counted.get(guest.order.name, guest.size) for guest in guests)
        report = {
            "type": "capacity.reported",
            "observed_at": timestamp(),
            "capacity": self.capacity.written(),
            "requested": requested.written(),
            "ready": [guest.order.name for guest in guests if guest.order.name not in counted],
            "not_ready": list(counted),
            "counted": {name: taken.written() for name, taken in counted.items()},
        }
        if self._has_details:
            report |= self._parts() | {"details": {g.order.name: _details(g) for g in guests}}
        return report

    def _is_pending(self, guest):
        return bool(self.node_cpu and guest.order.pods and not guest.nodes)

    def _parts(self):
        room, parts = self.room(), {}
        if room.devices:
            # Drift can put more on a device than it has, but a report cannot say so.
            parts["devices"] = {"gpu": {n: min(1, 1 - free) for n, free in room.devices.items()}}
        if room.nodes:
            cpu = self.node_cpu["n0"]
            nodes = {name: {"cpu": cpu - free} for name, free in room.nodes.items()}
            parts["node_groups"] = [{"name": "all", "capacity": {"cpu": cpu}, "nodes": nodes}]
        return parts


@dataclass
class Room:
    """What one target has free: in all, on each device, and in cpu on each node."""

    totals: Amounts
    devices: dict
    nodes: dict

    def seats(self, cpu):
        """A node's name for each pod of this size that it has room for."""
        return [name for name, free in self.nodes.items() for _ in range(int(free // cpu))]

    def copies(self, size, pods):
        """How many workloads of this kind would fit together."""
        counts = [has // need for has, need in zip(self.totals, size, strict=True) if need]
        if size.gpu:
            count, share = on_devices(size.gpu)
            counts.append(sum(max(0, free) // share for free in self.devices.values()) // count)
        if pods and self.nodes:
            counts.append(len(self.seats(pods[0])) // len(pods))
        return max(0, min(counts))


def make_hosts(load, dice, guests):
    """The first half have the devices, and the second half the nodes."""
    hosts = {}
    for n in range(_TARGETS):
        is_first = n < _TARGETS // 2
        gpu = _DEVICES * (load.has("devices") and is_first)
        capacity = Amounts(_NODES * dice.randint(4, 8), dice.randint(24, 48) * GI, gpu)
        nodes = _NODES * (load.has("nodes") and not is_first)
        name = f"t{n}"
        hosts[name] = Host(name, capacity, guests, nodes=nodes, has_details=bool(load.features))
    return hosts


def _details(guest):
    details = {"resources": guest.size.written()}
    if guest.devices:
        details["devices"] = {"gpu": guest.devices}
    if guest.nodes:
        cpu = guest.order.pods[0]
        details["nodes"] = {name: {"cpu": cpu * guest.nodes.count(name)} for name in guest.nodes}
    return details
