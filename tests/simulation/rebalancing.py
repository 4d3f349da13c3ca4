"""Judging rebalancing: each move mends something or evens out the load, and none comes too soon."""

from math import inf

from tests.simulation.amounts import SECOND
from tests.simulation.failover import judge_cover
from tests.simulation.labels import is_selected
from tests.simulation.loads import load, open_loads
from tests.simulation.moves import judge_pace, judge_unasked, tied_to
from tests.simulation.open_choices import Broken
from tests.simulation.plan import Plan
from tests.simulation.records import PRESENT

_ROUNDING = 1e-6


def _is_over_the_threshold(books, gap):
    return gap > books.policy["rebalance"]["threshold"] + _ROUNDING


def follow_gap(books, *, is_at_rest=False):
    settings = books.policy.get("rebalance")
    is_on = settings and books.policy["strategy"] == "spread"
    loads = open_loads(books) if is_on else {}
    lowest = min(loads.values(), default=0)
    books.evening_out.follow(
        books.now,
        settings["after"] * SECOND if is_on else 0,
        too_high={name for name in loads if _is_over_the_threshold(books, loads[name] - lowest)},
        is_seen=is_at_rest and not _is_held_up(books),
    )


def _is_held_up(books):
    return books.paused or any(entry.phase == "nominated" for entry in books.entries.values())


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
    if _ends_crowded(books, seats):
        raise Broken("crowded", f"the move of {seats[0].entry.name} would have to be repaired")
    judge_cover(books, seats)
    return seats


def judge_rebalance(books, events, _message):
    seats = _judge_either(books, events)
    entry, target, *_ = seats[0]
    if books.policy["strategy"] != "spread":
        raise Broken("rebalance", f"{entry.name} is moved under {books.policy['strategy']}")
    if not books.evening_out.is_allowed:
        raise Broken("too_soon", f"{entry.name} is moved before `after` has passed")
    source, before = load(books, entry.target), load(books, target)
    if not _is_over_the_threshold(books, source - before):
        raise Broken("rebalance", f"{entry.name} moves from a load of {source} to one of {before}")
    for name in {seat.target for seat in seats}:
        if (after := load(books, name, seats)) > source - _ROUNDING:
            raise Broken("rebalance", f"{entry.name} leaves a load of {source}, and makes {after}")


def _broken_by(books, entry):
    """The constraint that does not hold where this workload is, if any."""
    if not is_selected(books, entry, books.sites[entry.target]):
        return "selector"
    if any(mate.held[-1] != entry.target for mate in _that_stay(books.bundled_with(entry))):
        return "bundle"
    return "max_per_domain" if _is_over_its_cap(_crowd_of(books, entry, {}), entry) else None


def _crowd_of(books, entry, to):
    """Those of its group in its domain, itself too, once these moves are done."""

    def domain(one):
        site = books.sites[to.get(one, one.held[-1])]
        return site.label(entry.request.get("spread_by") or "name")

    return [
        one for one in _group_of(books, entry) if domain(entry) and domain(one) == domain(entry)
    ]


def _group_of(books, entry):
    group, entries = entry.request.get("group"), books.entries.values()
    return [one for one in _that_stay(entries) if group and one.request.get("group") == group]


def _that_stay(entries):
    """Nothing is repaired for one that is only probing or nominated, and may never come."""
    return [entry for entry in entries if entry.is_staying and entry.phase in PRESENT]


def _is_over_its_cap(crowd, entry):
    return len(crowd) > (entry.request.get("max_per_domain") or inf)


def _ends_crowded(books, seats):
    """Whether a mover ends up where a member of its group has too many beside it."""
    to = {seat.entry: seat.target for seat in seats}
    crowds = ((one, _crowd_of(books, one, to)) for mover in to for one in _group_of(books, mover))
    return any(_is_over_its_cap(crowd, one) and to.keys() & crowd for one, crowd in crowds)


def judge_repair(books, events, _message):
    seats = _judge_either(books, events)
    if not any(_broken_by(books, seat.entry) for seat in seats):
        raise Broken("rebalance", f"{seats[0].entry.name} is moved, and nothing was broken")


def judge_balanced(books):
    """At rest, no workload that is free to move alone could still help."""
    settings, entries = books.policy.get("rebalance"), books.entries.values()
    if not settings or _is_held_up(books) or any(entry.phase == "evicting" for entry in entries):
        return
    plan, loads = Plan(books), open_loads(books)
    for entry in entries:
        is_free = entry.phase == "running" and entry.movable and tied_to(books, entry) == [entry]
        if not is_free or books.is_sheltered(entry) or _is_cooling(books, entry):
            continue
        for seat in filter(plan.keeps_cover, plan.moves(entry)):
            if _ends_crowded(books, [seat]):
                continue
            if broken := _broken_by(books, entry):
                raise Broken("unbalanced", f"a move of {entry.name} would mend its {broken}")
            if books.evening_out.is_required and _lowers_the_highest(books, loads, seat):
                raise Broken("unbalanced", f"{entry.name} could go to {seat.target}, of {loads}")


def _lowers_the_highest(books, loads, seat):
    source, highest = seat.entry.target, max(loads.values(), default=0)
    gap = loads.get(source, -inf) - loads.get(seat.target, inf)
    if loads.get(source) != highest or not _is_over_the_threshold(books, gap):
        return False
    return all(load(books, name, [seat]) < highest - 1 for name in (source, seat.target))
