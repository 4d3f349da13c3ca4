"""The total of each model, on a target whose node groups have several."""

from math import inf

from tests.simulation.amounts import GPU, exact
from tests.simulation.arithmetic import may_grow
from tests.simulation.models import by_model, model_of


def model_limit(books, site, model, basis):
    can_grow, groups = may_grow(books, site, basis), by_model(books, site).get(model, ())
    has = sum(g["capacity"][GPU] * (len(g["nodes"]) + g["can_add"] * can_grow) for g in groups)
    percent = books.overcommit(site, GPU)
    return 10 * has * percent if percent else inf


def size_in_model(books, guest, target, model):
    """How much of this model an ID has on a target that it holds or is leaving."""
    entry = books.entries.get(guest)
    if not entry or not (target in entry.leaving or target in entry.held):
        return 0
    size = entry.leaving[target][1] if target in entry.leaving else entry.size_on(target)
    return size.get(GPU, 0) if size.get(GPU) and model_of(books, entry, target) == model else 0


def model_available(books, target, model, basis, without=()):
    site = books.sites[target]
    free = model_limit(books, site, model, basis)
    for group in by_model(books, site).get(model, ()):
        free -= sum(exact(requested).get(GPU, 0) for requested in group["nodes"].values())
    for guest, counted in site.report["counted"].items():
        free -= max(0, size_in_model(books, guest, target, model) - exact(counted).get(GPU, 0))
    for entry in books.reservations(target, without):
        free -= size_in_model(books, entry.name, target, model)
    return free
