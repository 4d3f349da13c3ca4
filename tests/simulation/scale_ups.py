"""Judging `scale_up`: the nodes that a placement asks for can be had, and are enough."""

from itertools import product

from tests.simulation.amounts import add
from tests.simulation.arithmetic import may_grow
from tests.simulation.layouts import has_layout
from tests.simulation.nodes import Nodes
from tests.simulation.open_choices import Broken


def judge_scale_up(plan, seat, event):
    books, site = plan.books, plan.books.sites[seat.target]
    name, asked = seat.entry.name, event.get("scale_up", {})
    can_grow = seat.entry.pods and event["needs_scale_up"] and may_grow(books, site, plan.basis)
    can_add = {group["name"]: group["can_add"] for group in site.groups if can_grow}
    if any(not 0 < count <= can_add.get(group, 0) for group, count in asked.items()):
        raise Broken("scale_up", f"{name} asks for {asked} of {can_add}")
    if not can_add:
        return
    growth = _Growth(plan, seat, can_add)
    if not growth.is_enough(can_add, with_it=False):
        books.open.needed["nodes to add beside stuck pods"] += 1
        return
    probing = (e for e in books.entries.values() if e.phase == "probing" and e is not seat.entry)
    if any(other.pods and other.target == seat.target for other in probing):
        books.open.needed["nodes to add beside a probe"] += 1  # No event says what it would add.
        return
    earlier = growth.asked_earlier()
    if not growth.is_enough(add(dict(earlier), asked), with_it=True):
        raise Broken("scale_up", f"{asked} is too little for {name}, on top of {earlier}")
    if growth.is_one_set() and growth.can_spare_one(asked):
        raise Broken("scale_up", f"{asked} is more than {name} needs")


class _Growth:
    def __init__(self, plan, seat, can_add):
        self.plan, self.seat, self.can_add = plan, seat, can_add

    def _pods_with(self, counts):
        def added(group):
            return min(counts.get(group["name"], 0), group["can_add"])

        return self.plan.pods_on(Nodes(self.plan.books, self.seat.target, added), self.seat)

    def is_enough(self, counts, *, with_it):
        free, _, unbound, own = self._pods_with(counts)
        return has_layout(free, unbound + own if with_it else unbound)

    def can_spare_one(self, counts):
        fewer = (counts | {group: count - 1} for group, count in counts.items() if count)
        return any(self.is_enough(one, with_it=True) for one in fewer)

    def is_one_set(self):
        _, _, unbound, own = self._pods_with(self.can_add)
        return not unbound and len(set(own)) == 1

    def asked_earlier(self):
        """What the earlier placements asked for. Once that is out of date, what their pods need."""
        books, target, asked = self.plan.books, self.seat.target, {}
        for entry in books.entries.values():
            is_starting = entry.phase == "placed" or (
                entry.phase == "evicting" and entry.must_come_up
            )
            if is_starting and entry.target == target and entry not in self.plan.without:
                add(asked, entry.scale_up)
        for other in self.plan.added:
            if other.target == target:
                add(asked, other.scale_up or {})
        if self.is_enough(asked, with_it=False):
            return asked
        counts = ([(group, n) for n in range(most + 1)] for group, most in self.can_add.items())
        enough = [one for one in product(*counts) if self.is_enough(dict(one), with_it=False)]
        enough.sort(key=lambda one: sum(count for _, count in one))
        return dict(books.open.pick("nodes that earlier pods need", target, enough))
