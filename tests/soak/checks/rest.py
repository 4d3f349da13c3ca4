"""What must hold once every fault has healed and nobody asks for anything new.

Here the truth is the world's: what really runs on which target, device and node.
"""

from collections import Counter

from tests.soak.amounts import Amounts, total
from tests.soak.checks import promises
from tests.soak.checks.books import MOST
from tests.soak.checks.queues import bounds_passed
from tests.soak.loads import path_of

VIEWS = ("find", "targets", "queues")
"""The queries whose replies `judge_views` takes."""


def judge(world, stored):
    """`stored` has the states that the `workloads` query gives."""
    for name, host in world.hosts.items():
        free, told = host.room().totals, world.record.available.get(name)
        if told is None or Amounts.read(told) != free:
            yield promises.LEAKED, f"{name} has {free} free, and Billet says {told}"
    for name, order in world.orders.items():
        if order.is_answered:
            yield from _judge_workload(world, order, stored.get(name))


def judge_views(world, find, targets, queues):
    shown = {view["workload"]: view for view in find["workloads"]}
    for name, guest in world.guests.items():
        yield from _judge_guest(world, guest, shown.get(name))
    for view in targets["targets"]:
        yield from _judge_target(world.hosts[view["name"]], view, shown)
    for view in queues["queues"]:
        guests = (g for g in world.guests.values() if view["name"] in path_of(g.order.queue))
        if (held := total(guest.size for guest in guests)) != Amounts.read(view["allocation"]):
            yield promises.LEAKED, f"its workloads hold {held}, and Billet says {view}"


def _judge_workload(world, order, state):
    guest, phase = world.guests.get(order.name), state["phase"] if state else "released"
    if order.is_wanted == (phase == "released"):
        answers = [sent.answer for sent in order.sent_messages[-1:]]
        yield promises.LOST_REQUEST, f"the answer was {answers}, but it is {state}"
    elif phase == "waiting" and not guest:
        if _would_fit(world, order):
            yield promises.LEFT_WAITING, f"there is room for {state}"
    elif (phase, guest and guest.target) not in (
        ("released", None),
        ("running", state and state["target"]),
    ):
        yield promises.ADRIFT, f"{state}, but really {guest}"
    elif guest and guest.target == world.draining and _could_move(world, order):
        yield promises.LEFT_WAITING, f"there is room to drain {state}"


def _judge_guest(world, guest, view):
    order, devices = guest.order, view and tuple(sorted(view["devices"].get("gpu", ())))
    if not view or (Amounts.read(view["resources"]), devices) != (guest.size, guest.devices):
        yield promises.ADRIFT, f"{view}, but really {guest}"
    elif not view["resizes"]:
        if guest.size != order.wanted_size and not order.refusal:
            yield promises.LOST_REQUEST, f"it was resized to {order.wanted_size}, but is {view}"
    elif not view["resizes"][0]["reason"] or _could_resize(world, guest, view["resizes"][0]):
        yield promises.LEFT_WAITING, f"the resize should be over: {view}"


def _judge_target(host, view, shown):
    room = host.room()
    free = Amounts.read({resource: has["free"] for resource, has in view["resources"].items()})
    nodes = Counter()
    for split in (split for split in view["split"] if split["kind"] == "node"):
        nodes.update({part["free"]: part["count"] for part in split["parts"]})
    told = free, view["devices"].get("gpu", {}), nodes, view["unbound_pods"]
    if told != (room.totals, room.devices, Counter(room.nodes.values()), 0):
        yield promises.LEAKED, f"{host.name} has {room}, and Billet says {told}"

    # Drift and adoption may overfill a target. What Billet sent there must fit by itself.
    sent = {name for name, one in shown.items() if one["arrived_by"] in ("placement", "move")}
    left = host.room([g for g in host.guests if g.is_planned and g.order.name in sent])
    if min(left.totals) < 0:
        yield promises.OVERBOOKED, f"what Billet sent to {host.name} leaves {left}"
    if min(left.devices.values(), default=0) < 0:
        yield promises.OVERBOOKED_DEVICE, f"what Billet sent to {host.name} leaves {left}"


def _would_fit(world, order):
    """With all the members of its gang that have no place."""
    members = [world.orders[name] for name in order.gang or [order.name]]
    count = sum(member.name not in world.guests for member in members)
    size = order.sizes[MOST]  # One that was lost waits at its old size, even if it is to shrink.
    return (
        all(member.is_wanted for member in members)
        and _is_allowed(world, order, total([size] * count))
        and _copies(world, order, size, may_probe=not order.gang) >= count
    )


def _could_move(world, order, size=None):
    own = world.guests[order.name].target
    size = size or order.sizes[MOST]
    return order.is_movable and _copies(world, order, size, may_probe=False, besides=own) > 0


def _could_resize(world, guest, resize):
    size = Amounts.read(resize["resources"])
    growth = size - guest.size
    if growth.cpu <= 0:
        return True
    fits_here = world.hosts[guest.target].room().totals.covers(growth)
    is_allowed = _is_allowed(world, guest.order, size._replace(gpu=0))
    return is_allowed and (fits_here or _could_move(world, guest.order, size))


def _is_allowed(world, order, needs):
    held = [(guest.order, guest.size) for guest in world.guests.values() if guest.order != order]
    return not any(bounds_passed(order, needs, held))


def _copies(world, order, size, *, may_probe, besides=None):
    closed = {world.draining, besides, None if may_probe else world.probed}
    hosts = (host for name, host in world.hosts.items() if name not in closed)
    return sum(host.room().copies(size, order.pods) for host in hosts)
