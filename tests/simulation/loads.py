"""The load of each target, as rebalancing measures it."""

from math import inf

from tests.simulation.amounts import add, beyond, exact, larger
from tests.simulation.arithmetic import limits, local, releasing, starting
from tests.simulation.records import PRESENT


def _weight(books, entry, size, on=None):
    """What a workload adds to a load. With no word of its usage, it is as busy as the fleet."""
    if books.policy["rebalance"]["by"] == "requested":
        return local(size)
    reports = [site.report for site in books.sites.values() if _is_measured(books, site)]
    usual = {}
    for r, amount in local(size).items():
        requested, used = (sum(one[k].get(r, 0) for one in reports) for k in ("requested", "usage"))
        usual[r] = amount * used // requested if requested else amount
    names = sorted(books.sites, key=lambda name: (name != (on or entry.target), name))
    told = (books.sites[name].details(entry.name).get("usage") for name in names)
    return usual | exact(next(filter(None, told), entry.usage))


def _whole(books, site):
    """What its load is a share of."""
    if books.policy["rebalance"]["by"] == "requested":
        whole = limits(books, site, "current")
    else:
        whole = {r: site.report["capacity"].get(r, 0) for r in site.report["usage"]}
    return {resource: amount for resource, amount in whole.items() if 0 < amount < inf}


def _is_measured(books, site):
    return books.is_open(site) and bool(_whole(books, site))


def load(books, name, seats=()):
    """In points, with the moves under way and these counted as done."""
    site, going = books.sites[name], releasing(books, name)
    if books.policy["rebalance"]["by"] == "requested":
        used = local(
            add(larger(site.report["requested"], site.report["usage"]), starting(books, name))
        )
    else:
        used = dict(site.report["usage"])
    for entry in books.entries.values():
        is_listed, stays = entry.name in site.listed, entry.is_staying and entry.held[-1] == name
        is_going = entry.name in going or (entry.to and name == entry.target)
        if stays and not (is_listed and entry.phase in PRESENT):
            add(used, _weight(books, entry, entry.charged_size))
        elif stays and books.policy["rebalance"]["by"] == "requested":
            add(used, beyond(entry.charged_size, entry.size))
        elif not stays and is_listed and is_going:
            size = entry.leaving[name][1] if name in entry.leaving else entry.size
            add(used, _weight(books, entry, size, name), -1)
    for entry, target, *_ in seats:
        sign = (name == target) - (name == entry.target)
        add(used, _weight(books, entry, entry.charged_size), sign)
    shares = (100 * used.get(r, 0) / amount for r, amount in _whole(books, site).items())
    return max((0, *shares))


def open_loads(books):
    return {
        name: load(books, name) for name, site in books.sites.items() if _is_measured(books, site)
    }
