"""The checker's arithmetic for the shared resource, which the pool counts once."""

from math import inf

from tests.simulation.amounts import exact
from tests.simulation.arithmetic import starting
from tests.simulation.dice import STORE
from tests.simulation.open_choices import Broken
from tests.simulation.records import PRESENT


def _figures(books):
    sites = [site for site in books.sites.values() if site.reaches_store]
    latest = max(sites, key=lambda site: site.reported_at, default=None)
    return exact(latest.report["shared"][STORE]) if latest else {"capacity": 0}


def store_limit(books):
    percent = books.policy.get("overcommit", {}).get(STORE, 100)
    return _figures(books)["capacity"] * percent // 100 if percent else inf


def store_need(books, entry):
    """What a new place would take of it. A move takes none."""
    if entry.phase in PRESENT:
        return 0
    return max(0, books.size_of(entry).get(STORE, 0) - entry.stored)


def store_available(books, without=()):
    figures = _figures(books)
    free = store_limit(books) - max(figures.get("requested", 0), figures.get("usage", 0))
    for name, site in books.sites.items():
        free -= starting(books, name).get(STORE, 0) if site.reaches_store else 0
    for entry in books.entries.values():
        if entry.held and entry not in without:
            is_listed = entry.phase in PRESENT and entry.name in books.sites[entry.target].listed
            shown = entry.size.get(STORE, 0) if is_listed else entry.stored
            free -= max(0, entry.charged_size.get(STORE, 0) - shown)
    return free


def store_has_room(books, target, need, taken=0, without=()):
    """Whether a workload on this target can have `need` more, once `taken` has gone to others."""
    if not any(site.reaches_store for site in books.sites.values()):
        return store_limit(books) == inf  # It is then like any resource that nobody reports.
    if not books.sites[target].reaches_store:
        return False
    if not need or store_limit(books) == inf:
        return True
    return need <= store_available(books, without) - taken


def judge_store_figures(books, shown):
    if (free := store_available(books)) not in (inf, round(1000 * shown)):
        raise Broken("figures", f"{STORE} is shown with {shown} free, not {free}")


def store_to_share(books):
    """What the queues hold of it, and what they could get besides."""
    holders = (entry for entry in books.entries.values() if entry.held)
    held = sum(entry.charged_size.get(STORE, 0) for entry in holders)
    return max(0, min(held + store_available(books), store_limit(books)))
