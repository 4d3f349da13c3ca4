"""The checker's arithmetic for nodes: what each has free, and which pods have yet to be bound."""

from math import prod

from tests.simulation.amounts import GPU, exact
from tests.simulation.layouts import Pod, has_layout, holds, less
from tests.simulation.models import model_label, model_of
from tests.simulation.records import PRESENT
from tests.simulation.stuck_pods import rooms_left

_ANY_NUMBER = 1000
_MOST_LAYOUTS_TRIED = 200_000


def may_use(site, group, pod_set):
    selector = pod_set.get("selector", {})
    is_selected = all(site.label_in(group, label) in selector[label] for label in selector)
    return is_selected and set(group["taints"]) <= set(pod_set.get("tolerations", ()))


class Nodes:
    """The nodes of one target, with `added` more in each group."""

    def __init__(self, books, target, added):
        self.books, self.target, self.site = books, target, books.sites[target]
        named = {resource for group in self.site.groups for resource in group["capacity"]}
        self.resources = sorted(r for r in named | {"pods"} if books.overcommit(self.site, r))
        self.names, self.groups, self.empty, self.reported = [], [], [], []
        for group in self.site.groups:
            for name, requested in (*group["nodes"].items(), *[(None, {})] * added(group)):
                self.names.append(name)
                self.groups.append(group)
                self.empty.append(self._amounts({"pods": _ANY_NUMBER} | group["capacity"]))
                self.reported.append(less(self.empty[-1], self._amounts(requested)))

    def _amounts(self, resources):
        return tuple(round(1000 * resources.get(resource, 0)) for resource in self.resources)

    def pods(self, entry, model, *, is_nominee=False):
        """Each of its pods. Those that need a GPU keep to the model."""
        found, label = [], model_label(self.books)
        for pod_set in entry.pods:
            if label and pod_set["resources"].get(GPU):
                pod_set = pod_set | {"selector": pod_set["selector"] | {label: [model]}}
            usable = tuple(at for at, g in enumerate(self.groups) if may_use(self.site, g, pod_set))
            needs = self._amounts(pod_set["resources"] | {"pods": 1})
            asked = sorted(item for item in exact(pod_set["resources"]).items() if item[1])
            terms = repr((asked, sorted(pod_set["selector"].items()), pod_set["tolerations"]))
            found += [Pod(needs, usable, terms, is_nominee)] * pod_set["count"]
        return tuple(found)

    def could_ever_hold(self, entry, model):
        return has_layout(self.empty, self.pods(entry, model))

    def state(self, without, gone):
        """What each node has free, and the unbound pods, once the IDs in `gone` have left."""
        books, free, unbound = self.books, list(self.reported), []
        given_back = [self._holdings(guest) for guest in gone if guest in self.site.listed]
        for guest in self.site.report["not_ready"]:
            entry = books.entries.get(guest)
            if entry and entry.phase in PRESENT and self.target in entry.held and guest not in gone:
                pods, holdings = self._left_to_bind(entry)
                unbound += pods
                given_back += [holdings] if pods else []
        for entry in books.reservations(self.target, without):
            if entry.name not in gone and entry.pods:
                is_nominee = entry.phase == "nominated"
                unbound += self.pods(entry, model_of(books, entry), is_nominee=is_nominee)
        for at, held in (item for holdings in given_back for item in holdings.items()):
            free[at] = tuple(map(min, self.empty[at], map(sum, zip(free[at], held, strict=True))))
        return tuple(tuple(max(0, n) for n in room) for room in free), tuple(unbound)

    def _left_to_bind(self, entry):
        """A not-ready workload's unbound pods, and what it holds on nodes where none is bound."""
        holdings, unbound = self._holdings(entry.name), []
        left, slots = dict(holdings), self.resources.index("pods")
        for pod in sorted(self.pods(entry, model_of(self.books, entry)), key=_largest_first):
            needs = tuple(need * (at != slots) for at, need in enumerate(pod.needs))
            needs = needs if any(needs) else pod.needs
            in_order = sorted(left, key=self.names.__getitem__)
            if (at := next((at for at in in_order if holds(left[at], needs)), None)) is None:
                unbound.append(pod)
            else:
                left[at] = less(left[at], needs)
                holdings.pop(at, None)
        return unbound, holdings

    def _holdings(self, guest):
        held = self.site.details(guest).get("nodes", {})
        return {self.names.index(n): self._amounts(held[n]) for n in held if n in self.names}

    def fits(self, free, soon, unbound, newcomers):
        if has_layout(free, unbound):
            return has_layout(free, unbound + newcomers)
        if not has_layout(free, newcomers):
            return False
        problem = (free, unbound, newcomers)
        if prod(len(pod.nodes) + 1 for pod in unbound) > _MOST_LAYOUTS_TRIED:
            return self.books.open.pick("too many layouts to try", problem, (False, True))
        ways = rooms_left(tuple(self.empty), free, soon, unbound)
        verdicts = (has_layout(room, laid + newcomers) for room, laid in ways)
        return self.books.open.pick("nodes of stuck pods", problem, verdicts)


def _largest_first(pod):
    return -sum(pod.needs)
