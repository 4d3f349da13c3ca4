"""The tree of queues, their demand and their fair shares, worked out from the books."""

from fractions import Fraction
from math import inf

from tests.simulation.amounts import add
from tests.simulation.arithmetic import available, bases, limits, releasing
from tests.simulation.dice import MODELS, STORE
from tests.simulation.model_totals import model_available, model_limit, size_in_model
from tests.simulation.models import accepts, by_model, charge, has_model, model_label, model_of
from tests.simulation.stores import store_to_share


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
            add(total, _demand_of(books, entry))
    for child, queue in books.queues.items():
        if queue["parent"] == name:
            add(total, demand(books, child))
    return {r: min(amount, books.queues[name]["limit"].get(r, inf)) for r, amount in total.items()}


def charged(books, entry):
    """What the queues count for a workload that has a place."""
    return charge(books, entry, model_of(books, entry), entry.charged_size)


def _demand_of(books, entry):
    if entry.held:
        return charged(books, entry)
    total = books.needs_of(entry)
    for model in MODELS if has_model(books, entry) else ():
        if accepts(books, entry, model):
            total |= charge(books, entry, model)
    return total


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
            charged(books, entry).get(resource, 0)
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

    if STORE in governed(books):
        share_out(None, STORE, store_to_share(books))
    for resource in governed(books) - {STORE}:
        share_out(None, resource, sum(_to_share(books, name, resource) for name in books.sites))
    return shares


def _to_share(books, name, resource):
    """What the queues hold on a target, and what they could get there besides."""
    site, basis = books.sites[name], bases(books)[0]
    holders = [entry for entry in books.entries.values() if name in entry.held]
    leaving = {
        n: size for n, size in releasing(books, name).items() if name in books.entries[n].leaving
    }
    resource, _, model = resource.partition(":")
    models = by_model(books, site) if model and model_label(books) else ()
    if model and model not in models:
        return 0
    if len(models) > 1:
        limit, free = (
            model_limit(books, site, model, basis),
            model_available(books, name, model, basis),
        )
        held = sum(size_in_model(books, entry.name, name, model) for entry in holders)
        free += sum(size_in_model(books, guest, name, model) for guest in leaving)
    else:
        limit, free = limits(books, site, basis)[resource], available(books, name, basis)[resource]
        held = sum(entry.size_on(name).get(resource, 0) for entry in holders)
        free += sum(size.get(resource, 0) for size in leaving.values())
    is_closed = site.is_cordoned or not site.is_healthy
    if limit == inf:
        return held if is_closed else inf
    return max(0, min(held + free, limit, held if is_closed else inf))
