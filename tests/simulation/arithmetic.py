"""Room, eligibility and shares, worked out from the books the slow and plain way."""

from fractions import Fraction
from itertools import combinations
from math import inf

from tests.simulation.books import PRESENT, add, exact
from tests.simulation.dice import RESOURCES

_BASES = {"current": ["current"], "ceiling": ["ceiling"]}


def bases(books):
    return _BASES.get(books.policy.get("fit_against"), ["current", "ceiling"])


def _real_capacity(site, basis, resource):
    ceiling = site.report.get("ceiling", {}) | exact(site.config.get("ceiling"))
    capacity = site.report.get("capacity", {}).get(resource, 0)
    return max(capacity, ceiling.get(resource, 0)) if basis == "ceiling" else capacity


def limits(books, site, basis):
    """Infinite for a resource that is not checked."""
    config, found = site.config, {}
    overcommit = books.policy.get("overcommit", {}) | config.get("overcommit", {})
    for resource in RESOURCES:
        capacity = _real_capacity(site, basis, resource)
        percent, headroom = overcommit.get(resource, 100), config.get("headroom", {})
        found[resource] = (
            capacity * percent // 100 - 1000 * headroom.get(resource, 0) if percent else inf
        )
    return found


def is_large_enough(books, entry, name, basis):
    """Whether one target could hold the workload if it held nothing else."""
    site = books.sites[name]
    limit = limits(books, site, basis)
    return all(
        limit[r] == inf or amount <= min(limit[r], _real_capacity(site, basis, r))
        for r, amount in books.needs_of(entry).items()
    )


def available(books, name, basis, without=()):
    site = books.sites[name]
    free, report = limits(books, site, basis), site.report
    for resource in free if report else ():
        free[resource] -= max(
            report["requested"].get(resource, 0), report["usage"].get(resource, 0)
        )
    for guest in report.get("not_ready", ()):
        entry, counted = books.entries.get(guest), exact(report["counted"][guest])
        if entry and name in entry.leaving:
            size = entry.leaving[name][1]
        else:
            is_known = entry and entry.phase != "released"
            size = books.size_of(entry) if is_known else books.default_size
        add(free, {r: max(0, amount - counted.get(r, 0)) for r, amount in size.items()}, -1)
    for entry in books.entries.values():
        if name in entry.held and entry not in without:
            is_shown = entry.phase in PRESENT and entry.name in site.listed
            add(free, {} if is_shown else entry.size, -1)
    return free


class Plan:
    """The fleet and the queues as they would be, after some holds and evictions."""

    def __init__(self, books, *, without=(), hopeful=False):
        self.books, self.without = books, without
        widest = bases(books)[-1]
        self.free = {name: available(books, name, widest, without) for name in books.sites}
        self.added, self.evicted = [], []
        for entry in books.entries.values() if hopeful else ():
            going = {
                t: mark for t, mark in entry.leaving.items() if entry.name in books.sites[t].listed
            }
            if entry.phase == "evicting":
                going[entry.target] = (entry.since, entry.size)
            for name, (since, size) in going.items():
                if books.now - since < books.duration("eviction_timeout"):
                    add(self.free[name], size)

    def hold(self, entry, target):
        add(self.free[target], self.books.size_of(entry), -1)
        self.added.append((entry, target))

    def undo_hold(self):
        entry, target = self.added.pop()
        add(self.free[target], self.books.size_of(entry))

    def evict(self, entry, to=None):
        add(self.free[entry.target], entry.size)
        if to:
            self.hold(entry, to)
        else:
            self.evicted.append(entry)

    def has_room(self, entry, target):
        books, free = self.books, self.free[target]
        is_free = all(free[r] >= amount for r, amount in books.needs_of(entry).items())
        return is_free and is_large_enough(books, entry, target, bases(books)[-1])

    def crowd(self, entry, target):
        """The others of its group in this target's domain."""
        sites, label = self.books.sites, entry.request.get("spread_by") or "name"
        others = [
            e for e in self.books.entries.values() if e not in self.without and e is not entry
        ]
        return sum(
            other.request.get("group") == entry.request["group"]
            and sites[name].label(label) == sites[target].label(label)
            for other, name in [(e, name) for e in others for name in e.held] + self.added
        )

    def rule_out(self, entry, target, *, probes=False, skips=True):
        books, request = self.books, entry.request
        site = books.sites[target]
        if site.cordoned or not site.config.get("schedulable", True):
            return "cordoned"
        if any(site.label(k) not in v for k, v in request.get("selector", {}).items()):
            return "selector"
        if any(site.label(k) in v for k, v in request.get("avoid", {}).items()):
            return "avoid"
        if any(
            taint not in request.get("tolerations", ()) for taint in site.config.get("taints", ())
        ):
            return "taint"
        if not books.is_fresh(site) or not site.report.get("healthy", True):
            return "stale or unhealthy"
        if (skips and entry.skips.get(target, 0) > books.now) or target in entry.leaving:
            return "skipped or still present"
        if site.config["probe"] and (entry.gang or not probes):
            return "needs_probe"
        if request.get("spread_by") and site.label(request["spread_by"]) is None:
            return "spread_by"
        if request.get("max_per_domain") and self.crowd(entry, target) >= request["max_per_domain"]:
            return "max_per_domain"
        return "together_by" if self._is_apart(entry, site) else None

    def _is_apart(self, entry, site):
        if not (label := entry.gang and entry.gang["together_by"]):
            return False
        books = self.books
        mates = [mate for mate in books.members(entry.gang) if mate is not entry]
        # Facts can scatter a gang. Then its first member by name says where the others go.
        first = min((m for m in mates if m.is_settled), key=lambda m: m.name, default=None)
        domain = first and books.sites[first.held[-1]].label(label)
        for mate, name in self.added:
            domain = domain or (books.sites[name].label(label) if mate in mates else None)
        return site.label(label) is None or domain not in (None, site.label(label))

    def allocation(self, queue, *, firm=False):
        books, total = self.books, {}
        staying = [e for e in books.entries.values() if e.is_staying and e not in self.without]
        for entry in {*staying, *(entry for entry, _ in self.added)}.difference(self.evicted):
            if queue in path(books, entry.queue) and not (firm and entry.preemptible):
                add(total, books.size_of(entry))
        return total

    def passes_a_bound(self, entry):
        books = self.books
        needs = books.needs_of(entry)
        for name in path(books, entry.queue):
            queue = books.queues[name]
            held = self.allocation(name) if queue["limit"] else {}
            if any(held.get(r, 0) + needs[r] > queue["limit"].get(r, inf) for r in needs):
                return f"the limit of {name}"
            if not entry.preemptible and not within(
                books, self.allocation(name, firm=True), needs, queue["quota"]
            ):
                return f"the quota of {name}"
        return None

    def options(self, entry, *, probes=False):
        roomy = [name for name in self.free if self.has_room(entry, name)]
        return [name for name in roomy if not self.rule_out(entry, name, probes=probes)]

    def can_seat(self, entries, count=None, *, probes=False):
        """Whether `count` of these fit together, by trying every way."""
        if count is not None:
            return any(self.can_seat(some, probes=probes) for some in combinations(entries, count))
        if not entries:
            return True
        options = self.options(entries[0], probes=probes)
        for name in options if options and not self.passes_a_bound(entries[0]) else ():
            self.hold(entries[0], name)
            found = self.can_seat(entries[1:])
            self.undo_hold()
            if found:
                return True
        return False

    def can_seat_without(self, entry, victims):
        for victim in victims:
            self.evict(victim)
        found = self.can_seat([entry])
        for victim in victims:
            self.evicted.remove(victim)
            add(self.free[victim.target], victim.size, -1)
        return found


def path(books, name):
    """A queue and its ancestors, as far as they exist."""
    names = []
    while name in books.queues:
        names.append(name)
        name = books.queues[name]["parent"]
    return names


def is_rooted(books, name):
    return name in books.queues and books.queues[path(books, name)[-1]]["parent"] is None


def is_barred(books, entry):
    is_parent = any(queue["parent"] == entry.queue for queue in books.queues.values())
    is_unknown = books.queues and (is_parent or not is_rooted(books, entry.queue))
    return bool(books.paused or entry.request.get("gates") or is_unknown)


def ready_members(books, gang):
    waiting = (member for member in books.members(gang) if member.phase == "waiting")
    return [member for member in waiting if not member.request.get("gates")]


def governed(books):
    return {resource for queue in books.queues.values() for resource in queue["quota"]}


def within(books, held, needs, bound):
    return all(held.get(r, 0) + needs[r] <= bound.get(r, 0) for r in governed(books) & set(needs))


def demand(books, name):
    total = {}
    for entry in books.entries.values():
        if entry.queue == name and (entry.held or _waits_in_earnest(books, entry)):
            add(total, books.size_of(entry))
    for child, queue in books.queues.items():
        if queue["parent"] == name:
            add(total, demand(books, child))
    return {r: min(amount, books.queues[name]["limit"].get(r, inf)) for r, amount in total.items()}


def _waits_in_earnest(books, entry):
    if entry.phase != "waiting" or entry.request.get("gates"):
        return False
    return not entry.gang or len(ready_members(books, entry.gang)) >= books.missing(entry.gang)


def fair_shares(books):
    """Of every rooted queue, in exact fractions, by pouring in what is left until none is."""
    demands = {name: demand(books, name) for name in books.queues}
    shares = {name: {} for name in books.queues}

    def share_out(parent, resource, left):
        siblings = {name: q for name, q in books.queues.items() if q["parent"] == parent}
        wanted = {name: demands[name].get(resource, 0) for name in siblings}
        got = {name: min(wanted[name], q["quota"].get(resource, 0)) for name, q in siblings.items()}
        left -= sum(
            books.size_of(entry).get(resource, 0)
            for entry in books.entries.values()
            if entry.is_staying
            and (entry.queue == parent if parent else not is_rooted(books, entry.queue))
        )
        left = min(left, sum(wanted.values())) - sum(got.values())
        while left > 0:
            unmet = {
                name: q for name, q in siblings.items() if got[name] < wanted[name] and q["weight"]
            }
            if not unmet:
                break
            top = max(queue["priority"] for queue in unmet.values())
            weights = {name: q["weight"] for name, q in unmet.items() if q["priority"] == top}
            each = Fraction(left, sum(weights.values()))
            for name, weight in weights.items():
                extra = min(each * weight, wanted[name] - got[name])
                got[name], left = got[name] + extra, left - extra
        for name in siblings:
            shares[name][resource] = got[name]
            share_out(name, resource, got[name])

    for resource in governed(books):
        share_out(None, resource, sum(_to_share(books, name, resource) for name in books.sites))
    return shares


def _to_share(books, name, resource):
    """What the queues hold on a target, and what they could get there besides."""
    site, basis = books.sites[name], bases(books)[0]
    held = sum(e.size.get(resource, 0) for e in books.entries.values() if name in e.held)
    is_cordoned = site.cordoned or not site.config.get("schedulable", True)
    is_closed = is_cordoned or not site.report.get("healthy", True)
    if (limit := limits(books, site, basis)[resource]) == inf:
        return held if is_closed else inf
    room = available(books, name, basis)[resource] + held
    for entry in books.entries.values():
        if name in entry.leaving and entry.name in site.listed:
            since, size = entry.leaving[name]
            room += size.get(resource, 0) * (books.now - since < books.duration("eviction_timeout"))
    if is_closed:
        room = min(room, held)
    return max(0, min(room, limit))
