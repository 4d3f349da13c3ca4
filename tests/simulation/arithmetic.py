"""The totals of a target, worked out from the books the slow and plain way."""

from math import inf

from tests.simulation.books import add, exact
from tests.simulation.dice import RESOURCES

_BASES = {"current": ["current"], "ceiling": ["ceiling"]}


def bases(books):
    return _BASES.get(books.policy.get("fit_against"), ["current", "ceiling"])


def may_grow(books, site, basis):
    return basis == "ceiling" and books.now >= site.no_ceiling_until


def _real_capacity(books, site, basis, resource):
    capacity = site.report.get("capacity", {}).get(resource, 0)
    if not may_grow(books, site, basis) or resource in site.report.get("devices", ()):
        return capacity
    added = sum(1000 * g["can_add"] * g["capacity"].get(resource, 0) for g in site.groups)
    ceiling = site.report.get("ceiling", {}) | exact(site.config.get("ceiling"))
    return max(capacity, ceiling.get(resource, capacity + added))


def limits(books, site, basis):
    """Infinite for a resource that is not checked."""
    headroom, found = site.config.get("headroom", {}), {}
    for resource in RESOURCES:
        capacity = _real_capacity(books, site, basis, resource)
        percent = books.overcommit(site, resource)
        found[resource] = (
            capacity * percent // 100 - 1000 * headroom.get(resource, 0) if percent else inf
        )
    return found


def is_large_enough(books, entry, name, basis):
    """Whether one target could hold the workload if it held nothing else."""
    site = books.sites[name]
    limit = limits(books, site, basis)
    return all(
        limit[r] == inf or amount <= min(limit[r], _real_capacity(books, site, basis, r))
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
    for entry in books.reservations(name, without):
        add(free, entry.size, -1)
    return free


def releasing(books, name):
    """The size of each ID whose room on this target is on its way."""
    found = {}
    for entry in books.entries.values():
        if entry.phase == "evicting" and entry.target == name:
            since, size = entry.since, entry.size
        elif name in entry.leaving and entry.name in books.sites[name].listed:
            since, size = entry.leaving[name]
        else:
            continue
        if books.now - since < books.duration("eviction_timeout"):
            found[entry.name] = size
    return found
