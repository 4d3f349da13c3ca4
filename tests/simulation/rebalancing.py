"""Judging rebalancing: each move mends something or evens out the load, and none comes too soon."""

from math import inf

from tests.simulation.amounts import SECOND, add, beyond, exact, larger
from tests.simulation.arithmetic import limits, local, releasing, starting
from tests.simulation.failover import judge_cover
from tests.simulation.labels import is_selected
from tests.simulation.moves import judge_pace, judge_unasked, tied_to
from tests.simulation.open_choices import Broken
from tests.simulation.plan import Plan
from tests.simulation.records import PRESENT

_ROUNDING = 1e-6
_LONGEST_REST = 2 * SECOND


def _weight(books, entry, size):
    """What a workload adds to a load. With no word of its usage, it is as busy as the fleet."""
    if books.policy["rebalance"]["by"] == "requested":
        return local(size)
    reports = [site.report for site in books.sites.values() if _is_measured(books, site)]
    usual = {}
    for r, amount in local(size).items():
        requested, used = (sum(one[k].get(r, 0) for one in reports) for k in ("requested", "usage"))
        usual[r] = amount * used // requested if requested else amount
    told = (site.details(entry.name).get("usage") for site in books.sites.values())
    return usual | exact(next(filter(None, told), entry.usage))


def _whole(books, site):
    """What its load is a share of."""
    if books.policy["rebalance"]["by"] == "requested":
        whole = limits(books, site, "current")
    else:
        whole = {r: site.report["capacity"].get(r, 0) for r in site.report["usage"]}
    return {resource: amount for resource, amount in whole.items() if 0 < amount < inf}


def _is_measured(books, site):
    is_cordoned = site.cordoned or not site.config.get("schedulable", True)
    is_open = not is_cordoned and books.is_fresh(site) and site.report.get("healthy", True)
    return is_open and bool(_whole(books, site))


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
            add(used, _weight(books, entry, size), -1)
    for entry, target, *_ in seats:
        sign = (name == target) - (name == entry.target)
        add(used, _weight(books, entry, entry.charged_size), sign)
    shares = (100 * used.get(r, 0) / amount for r, amount in _whole(books, site).items())
    return max((0, *shares))


def _open_loads(books):
    return {
        name: load(books, name) for name, site in books.sites.items() if _is_measured(books, site)
    }


def follow_gap(books):
    """Evening out ends once the loads were level for `after`. Billet rests between looks."""
    settings = books.policy.get("rebalance")
    loads = list(_open_loads(books).values()) if settings else []
    if not loads or max(loads) - min(loads) < settings["threshold"] - _ROUNDING:
        books.level_since = books.now if books.level_since is None else books.level_since
    elif books.level_since is not None:
        if books.now - books.level_since > settings["after"] * SECOND + _LONGEST_REST:
            books.uneven_since = books.now
        books.level_since = None


def _is_cooling(books, entry):
    return books.now - entry.moved_at < books.policy["rebalance"]["cooldown"] * SECOND


def _judge_either(books, events):
    if not (settings := books.policy.get("rebalance")):
        raise Broken("rebalance", f"{events[0]['workload']} is moved while rebalancing is off")
    seats = judge_unasked(books, events)
    for entry, *_ in seats:
        if _is_cooling(books, entry):
            raise Broken("too_soon", f"{entry.name} is moved again within the cooldown")
    under_way = sum(bool(entry.to) for entry in books.entries.values())
    judge_pace(len(seats), under_way, settings["max_moves"])
    judge_cover(books, seats)
    return seats


def judge_rebalance(books, events, _message):
    seats = _judge_either(books, events)
    entry, target, *_ = seats[0]
    if books.policy["strategy"] != "spread":
        raise Broken("rebalance", f"{entry.name} is moved under {books.policy['strategy']}")
    if books.now - (books.uneven_since or 0) < books.policy["rebalance"]["after"] * SECOND:
        raise Broken("too_soon", f"{entry.name} is moved before `after` has passed")
    source, before = load(books, entry.target), load(books, target)
    if source - before < books.policy["rebalance"]["threshold"] - _ROUNDING:
        raise Broken("rebalance", f"{entry.name} moves from a load of {source} to one of {before}")
    for name in {seat.target for seat in seats}:
        if (after := load(books, name, seats)) > source - _ROUNDING:
            raise Broken("rebalance", f"{entry.name} leaves a load of {source}, and makes {after}")


def _broken_by(books, entry):
    """The constraint that does not hold where this workload is, if any."""
    request, site = entry.request, books.sites[entry.target]
    if not is_selected(books, entry, site):
        return "selector"
    if any(mate.held[-1] != entry.target for mate in books.bundled_with(entry)):
        return "bundle"
    label, cap = request.get("spread_by") or "name", request.get("max_per_domain")
    crowd = sum(
        books.sites[other.held[-1]].label(label) == site.label(label)
        for other in books.entries.values()
        if cap and other.is_staying and other.request.get("group") == request["group"]
    )
    return "max_per_domain" if cap and site.label(label) and crowd > cap else None


def judge_repair(books, events, _message):
    seats = _judge_either(books, events)
    if not any(_broken_by(books, seat.entry) for seat in seats):
        raise Broken("rebalance", f"{seats[0].entry.name} is moved, and nothing was broken")


def judge_balanced(books):
    """Once the fleet has settled, no workload that is free to move alone could still help."""
    settings, entries = books.policy.get("rebalance"), books.entries.values()
    if not settings or books.paused or any(entry.phase == "evicting" for entry in entries):
        return
    plan, loads = Plan(books), _open_loads(books)
    for entry in entries:
        is_free = entry.phase == "running" and entry.movable and tied_to(books, entry) == [entry]
        if not is_free or books.is_sheltered(entry) or _is_cooling(books, entry):
            continue
        for seat in filter(plan.keeps_cover, plan.moves(entry)):
            if broken := _broken_by(books, entry):
                raise Broken("unbalanced", f"a move of {entry.name} would mend its {broken}")
            if books.policy["strategy"] == "spread" and _lowers_the_highest(books, loads, seat):
                raise Broken("unbalanced", f"{entry.name} could go to {seat.target}, of {loads}")


def _lowers_the_highest(books, loads, seat):
    source, highest = seat.entry.target, max(loads.values(), default=0)
    gap = loads.get(source, -inf) - loads.get(seat.target, inf)
    if loads.get(source) != highest or gap <= books.policy["rebalance"]["threshold"] + _ROUNDING:
        return False
    return all(load(books, name, [seat]) < highest - 1 for name in (source, seat.target))
