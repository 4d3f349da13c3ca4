"""Judging evictions: was each victim allowed, and was each needed?"""

from tests.simulation.amounts import add
from tests.simulation.dice import ACTIONS
from tests.simulation.failover import is_restart, judge_cover
from tests.simulation.models import charge, possible_models, selected
from tests.simulation.moves import judge_destinations
from tests.simulation.open_choices import Broken
from tests.simulation.plan import Plan
from tests.simulation.queues import (
    charged,
    fair_shares,
    governed,
    is_barred,
    is_rooted,
    path,
    within,
)
from tests.simulation.seats import judge_seat, seat_of


def actions(books):
    stated, is_spread = books.policy.get("actions", {}), books.policy["strategy"] == "spread"
    if isinstance(stated, list):
        return stated
    return [name for name in ACTIONS if stated.get(name, name != "consolidation" or not is_spread)]


def is_stale(books, gang):
    record = books.placed_gangs.get(gang["name"])
    if not record or record["finishing"] or not record["short_since"]:
        return False
    return books.now - record["short_since"] >= books.duration("stale_gang_after")


def reclaim_rule(plan, shares, leaf, needs, victims):
    """The number of the rule by which a claimant in this leaf may take these next, if any."""
    books = plan.books
    own, other = path(books, leaf), path(books, victims[0].queue)
    apart = [name for name in own if name not in other], [name for name in other if name not in own]
    if not all(apart) or not is_rooted(books, victims[0].queue) or not governed(books) & set(needs):
        return None
    if not within(books, plan.allocation(leaf), needs, shares[leaf]):
        return None
    claiming, yielding = (books.queues[names[-1]] for names in apart)
    has, holds = plan.allocation(claiming["name"]), plan.allocation(yielding["name"])
    resources = {r for victim in victims for r in charged(books, victim)} & governed(books)

    def is_above(bound):
        return any(holds[r] > bound.get(r, 0) for r in resources)

    if within(books, has, needs, shares[claiming["name"]]) and is_above(shares[yielding["name"]]):
        return 1
    if not within(books, has, needs, claiming["quota"]):
        return None
    if is_above(yielding["quota"]):
        return 2
    outranks = books.policy["in_quota_reclaim"] and claiming["priority"] > yielding["priority"]
    return 3 if outranks else None


def judge_eviction(books, evictions, nominations):
    """One decision: its `workload.evicting` events, and the nominations that they are for.

    Returns the seats of the nominees.
    """
    moves = {books.entries[e["workload"]]: e["to"] and seat_of(books, e) for e in evictions}
    reasons = {books.entries[event["workload"]]: event["reason"] for event in evictions}
    if len(kinds := set(reasons.values())) > 1 and kinds != {"preempt", "reclaim"}:
        raise Broken("protected", f"one claim has victims of {sorted(kinds)}")
    for victim, to in moves.items():
        reason = reasons[victim]
        action = {"stale_gang": "stalegangeviction"}.get(reason, reason)
        is_move = reason == "consolidation"
        is_willing = victim.movable if is_move else victim.preemptible or reason == "stale_gang"
        if books.is_sheltered(victim) or not is_willing or is_move != bool(to):
            raise Broken("protected", f"{victim.name} may not be evicted by {reason}")
        if books.paused or action not in actions(books):
            raise Broken("protected", f"{victim.name} was evicted while {reason} is off")
    if reason == "consolidation":
        # A victim that was spared in the end may have had the first choice of devices.
        judge_destinations(books, list(moves.values()), any_devices=True)
        if len(moves) > books.policy["max_moves"]:
            raise Broken("protected", f"{len(moves)} moves are more than max_moves")
    if reason == "stale_gang":
        gang = next(iter(moves)).gang
        if not is_stale(books, gang):
            raise Broken("protected", f"gang {gang['name']} is not stale")
        _as_units(books, moves)
        return []
    return _judge_claim(books, reasons, moves, [seat_of(books, e) for e in nominations])


def _as_units(books, moves):
    """The victims in the order taken. A gang that goes below its size is one, and goes whole."""
    units, gone = [], set()
    for victim, to in moves.items():
        if victim in gone:
            continue
        unit = [victim]
        if victim.gang and not to:
            left = [
                mate for mate in books.members(victim.gang) if mate.is_settled and mate not in gone
            ]
            unit = left if len(left) <= victim.gang["size"] else unit
        if any(mate not in moves for mate in unit):
            raise Broken("gang_in_part", f"part of the gang of {victim.name} is left running")
        gone.update(unit)
        units.append(unit)
    return units


def _judge_claim(books, reasons, moves, seats):
    seat_for, models = {s.entry: s for s in seats}, {s.entry: s.model for s in seats}
    claimants, units, needs = list(seat_for), _as_units(books, moves), {}
    if not claimants:
        raise Broken("spareable", "nobody was nominated for the room")
    first = claimants[0]
    for claimant in claimants:
        add(needs, charge(books, claimant, models[claimant]))
        if claimant.reclaimed_for or is_barred(books, claimant):
            raise Broken("protected", f"{claimant.name} may evict nobody")
    if "preempt" not in reasons.values() and Plan(books).passes_a_bound(first, models[first]):
        raise Broken("protected", f"only preempt can help {first.name} under its queue's bounds")
    plan = Plan(books, hopeful=True)
    shares = fair_shares(books) if "reclaim" in reasons.values() else None
    for unit in units:
        reason = reasons[unit[0]]
        if reason == "reclaim" and not reclaim_rule(plan, shares, first.queue, needs, unit):
            raise Broken("protected", f"no rule lets {first.name} reclaim from {unit[0].name}")
        for victim in unit:
            is_lower = all(victim.priority < claimant.priority for claimant in claimants)
            if reason == "preempt" and not (is_lower and victim.queue == first.queue):
                raise Broken("protected", f"{first.name} may not preempt {victim.name}")
            if first.gang and victim.gang == first.gang and len(unit) >= victim.gang["size"] > 1:
                raise Broken("protected", f"{first.name} evicts its own gang")
            plan.evict(victim, moves[victim])
    held = [judge_seat(plan, seat_for[claimant]) for claimant in plan.in_some_order(claimants)]
    if not is_restart(seats):
        judge_cover(books, plan.added, plan.evicted)
    # What the claimant's own branch gives up counts when other branches are judged.
    own_path = set(path(books, first.queue))
    units.sort(key=lambda unit: -len(own_path.intersection(path(books, unit[0].queue))))
    for unit in units:
        spared, gang = unit, unit[0].gang
        mates = [mate for mate in books.members(gang) if mate.is_settled] if gang else []
        if mates and not any(moves.values()) and all(mate in moves for mate in mates):
            spared = mates  # Its spare members cannot stay once the rest of a gang goes.
        plan, is_allowed = Plan(books, hopeful=True), True
        for other in (other for other in units if other[0] not in spared):
            if reasons[other[0]] == "reclaim":
                is_allowed = is_allowed and reclaim_rule(plan, shares, first.queue, needs, other)
            for victim in other:
                plan.evict(victim, moves[victim])
        if is_allowed and plan.can_seat(claimants, models=models):
            raise Broken("spareable", f"{first.name} would fit without evicting {unit[0].name}")
    if len(seats) == 1:
        _judge_model_order(books, seats[0], set(reasons.values()))
    return held


def preemptible_by(books, claimant):
    """Those that it may preempt one by one, without changing where its bundle is."""
    return [
        entry
        for entry in books.entries.values()
        if entry.preemptible
        and entry.queue == claimant.queue
        and entry.priority < claimant.priority
        if not entry.gang and not books.is_sheltered(entry)
        if entry not in books.bundled_with(claimant)
    ]


def _judge_model_order(books, seat, reasons):
    """It evicts only if no model has room, and preempts for the first that it can get so."""
    entry, plan = seat.entry, Plan(books, hopeful=True)
    if plan.can_seat([entry]):
        raise Broken("spareable", f"{entry.name} would fit another model without evicting")
    order = selected(books, entry) or possible_models(books, entry)
    for model in order[: order.index(seat.model)] if reasons == {"preempt"} else ():
        if plan.can_seat_without(entry, preemptible_by(books, entry), model):
            raise Broken("model", f"{entry.name} preempts for {seat.model} before {model}")
