"""The totals of a target, worked out from the books the slow and plain way."""

from math import inf

from tests.simulation.amounts import add, beyond, exact
from tests.simulation.dice import RESOURCES, STORE
from tests.simulation.records import PRESENT

_BASES = {"current": ["current"], "ceiling": ["ceiling"]}


def bases(books):
    return _BASES.get(books.policy.get("fit_against"), ["current", "ceiling"])


def may_grow(books, site, basis):
    return basis == "ceiling" and books.now >= site.no_ceiling_until


def local(size):
    """Without the shared resource."""
    return {r: amount for r, amount in size.items() if r != STORE} if STORE in size else size


def _real_capacity(books, site, basis, resource):
    capacity = site.report.get("capacity", {}).get(resource, 0)
    if not may_grow(books, site, basis) or resource in site.report.get("devices", ()):
        return capacity
    added = sum(1000 * g["can_add"] * g["capacity"].get(resource, 0) for g in site.groups)
    ceiling = site.report.get("ceiling", {}) | exact(site.config.get("ceiling"))
    return max(capacity, ceiling.get(resource, capacity + added))


def limits(books, site, basis):
    """Infinite for a resource that is not checked."""
    return dict(_limits_and_largest(books, site, basis)[0])


def _limits_and_largest(books, site, basis):
    key = site.config["name"], may_grow(books, site, basis)
    if key not in books.limits:
        books.limits[key] = _work_out_limits(books, site, basis)
    return books.limits[key]


def _work_out_limits(books, site, basis):
    headroom, found, largest = site.config.get("headroom", {}), {}, {}
    for resource in RESOURCES:
        capacity = _real_capacity(books, site, basis, resource)
        percent = books.overcommit(site, resource)
        found[resource] = (
            capacity * percent // 100 - 1000 * headroom.get(resource, 0) if percent else inf
        )
        largest[resource] = min(found[resource], capacity) if percent else inf
    return found, largest


def is_large_enough(books, size, name, basis):
    """Whether one target could hold this size if it held nothing else."""
    _, largest = _limits_and_largest(books, books.sites[name], basis)
    return all(amount <= largest[r] for r, amount in local(size).items() if amount)


def available(books, name, basis, without=()):
    site = books.sites[name]
    free, report = limits(books, site, basis), site.report
    for resource in free if report else ():
        free[resource] -= max(
            report["requested"].get(resource, 0), report["usage"].get(resource, 0)
        )
    add(free, local(starting(books, name)), -1)
    for entry in filter(None, map(books.entries.get, site.listed)):
        if entry.resize and entry.phase in PRESENT and name in entry.held:
            add(free, local(beyond(entry.size_on(name), entry.size)), -1)
    for entry in books.reservations(name, without):
        add(free, local(entry.reserved_on(name)), -1)
    return free


def starting(books, name):
    """What the not-ready workloads have yet to take."""
    site, total = books.sites[name], {}
    for guest in site.report.get("not_ready", ()):
        entry, counted = books.entries.get(guest), exact(site.report["counted"][guest])
        if entry and name in entry.leaving:
            size = entry.leaving[name][1]
        else:
            is_known = entry and entry.phase != "released"
            size = entry.size if is_known else books.default_size
            size = books.size_of(entry) if size is None else size
        add(total, beyond(size, counted))
    return total


def releasing(books, name):
    """The size of each ID whose room on this target is on its way."""
    found = {}
    for entry in books.entries.values():
        if entry.phase == "evicting" and entry.target == name:
            since, size = entry.since, books.room_of(entry)
        elif name in entry.leaving and entry.name in books.sites[name].listed:
            since, size = entry.leaving[name]
        else:
            continue
        if books.now - since < books.duration("eviction_timeout"):
            found[entry.name] = local(size)
    return found
