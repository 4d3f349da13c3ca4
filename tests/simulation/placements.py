"""Judging placements: was there room, was it this workload's turn, and was it the best seat?"""

from math import inf

from tests.simulation.amounts import GPU, SECOND, is_same, size_in
from tests.simulation.arithmetic import available, bases, limits, local
from tests.simulation.failover import is_restart, judge_cover
from tests.simulation.models import model_of, selected
from tests.simulation.open_choices import Broken
from tests.simulation.plan import Plan, Seat
from tests.simulation.queues import is_barred, ready_members
from tests.simulation.resizes import could_grow
from tests.simulation.scale_ups import judge_scale_up
from tests.simulation.seats import (
    judge_devices,
    judge_pods,
    judge_room,
    judge_seat,
    seat_of,
)
from tests.simulation.starvation import plan_for_backfill


def judge_placements(books, events):
    """One workload, or a gang. Returns the seats as they are held."""
    seats = {books.entries[event["workload"]]: event for event in events}
    first, target = next(iter(seats)), events[0]["target"]
    without = list(seats)
    if all(e.phase == "nominated" and e.target == event["target"] for e, event in seats.items()):
        turn = min(entry.nomination for entry in seats)
        nominees = (entry for entry in books.entries.values() if entry.phase == "nominated")
        without += [entry for entry in nominees if entry.nomination > turn]
    in_held_room, is_probe = plan_for_backfill(books, events), events[0]["phase"] == "probing"
    plan = in_held_room or Plan(books, without=without)
    # A probe that answers `reserved` late places its workload out of turn, skipped or not.
    is_offer = not is_probe and target in first.probed
    if books.sites[target].config["probe"] != is_probe and not is_offer:
        raise Broken("ineligible", f"{first.name}: only probe targets are asked, and always")
    if in_held_room:
        if not first.gang and Plan(books).can_seat([first], probes=True):
            raise Broken("backfill", f"{first.name} takes held room, and would fit other room")
    elif first.phase == "waiting" and not first.gang and not is_offer:
        _judge_turn(plan, first)
        _judge_choice(plan, seat_of(books, events[0]), events[0])
    for entry in plan.in_some_order(list(seats)):
        if is_barred(books, entry):
            raise Broken("ineligible", f"{entry.name} is gated, or has no queue")
        seat = seat_of(books, seats[entry])
        judge_room(plan, seat)
        _judge_hardware(plan, seat, seats[entry])
        judge_seat(plan, seat, probes=True, skips=not is_offer)
    # A gang that restarts may do so with other members than those that it lost.
    mates = ready_members(books, first.gang) if first.gang and books.missing(first.gang) else []
    if not is_restart(plan.added) and not any(mate.is_restart for mate in mates):
        judge_cover(books, plan.added)
    return plan.added


def _judge_hardware(plan, seat, event):
    size = seat.entry.size_once_stopped if seat.entry.to else plan.books.size_of(seat.entry)
    if not is_same(size_in(event), size):
        raise Broken("size", f"{seat.entry.name} is given {event['resources']}, not {size}")
    judge_pods(plan.books, seat, event)
    if event["type"] == "workload.placed":
        judge_devices(plan, seat)
        judge_scale_up(plan, seat, event)


def judge_late_step(books, event):
    """A probe's yes, or a move's stop. Its group and its gang have counted it all along."""
    seat = seat_of(books, event)
    entry, target = seat.entry, seat.target
    nominees = [other for other in books.entries.values() if other.phase == "nominated"]
    plan, is_probe = Plan(books, without=[entry, *nominees]), entry.phase == "probing"
    if is_probe or entry.name not in books.sites[target].listed:
        judge_room(plan, seat if is_probe else _as_held(books, seat))
        _judge_hardware(plan, seat, event)
    cause = plan.rule_out(entry, target, probes=is_probe)
    if cause not in (None, "max_per_domain", "together_by", "bundle"):
        raise Broken("ineligible", f"{entry.name} is placed on {target} after all: {cause}")
    if entry.request.get("gates") or (is_probe and is_barred(books, entry)):
        raise Broken("ineligible", f"{entry.name} is gated, or has no queue")


def _as_held(books, seat):
    """A move that shrinks its GPUs has held the devices and the model of the old size."""
    entry = seat.entry
    if entry.size_once_stopped.get(GPU, 0) == entry.moving_size.get(GPU, 0):
        return seat
    return seat._replace(devices=entry.devices[seat.target], model=model_of(books, entry))


def _has_cover(books, entry):
    """Whether it is a restart that the failover reserve was kept for."""
    is_restart = entry.is_restart and entry.phase == "waiting"
    return "survive_loss_of" in books.policy and is_restart and not entry.preemptible


def _turn(books, entry):
    return not _has_cover(books, entry), -entry.priority, entry.arrival


def _judge_turn(plan, entry):
    books = plan.books
    for other in books.entries.values():
        is_ahead = _turn(books, other) < _turn(books, entry)
        is_peer = not books.queues or other.queue == entry.queue or _has_cover(books, other)
        is_in_line = other.phase == "waiting" and not other.gang and is_ahead and is_peer
        # The timer that ends a skip may be up to 2 s late.
        is_due = any(0 <= books.now - until < 2 * SECOND for until in other.skips.values())
        is_ready = is_in_line and not is_due and not is_barred(books, other)
        if is_ready and not _lacked_cover(books, other) and plan.can_seat([other], probes=True):
            raise Broken("out_of_turn", f"{entry.name} went before {other.name}")
        resize = other.next_resize
        is_ahead = resize and (True, -other.priority, resize.arrival) < _turn(books, entry)
        if is_ahead and is_peer and not _is_choosing_afresh(books) and could_grow(plan, other):
            raise Broken("out_of_turn", f"{entry.name} went before the resize of {other.name}")


def _lacked_cover(books, entry):
    """It was tried in this round. Once others take the reserve, it may make no loss worse."""
    return entry.lacked_cover_at == books.now


def _is_choosing_afresh(books):
    """Waiting workloads may then pass a guarded one, but no resize does."""
    withdrawn = (e for e in books.entries.values() if e.phase == "waiting" and e.is_starving)
    return any(entry.since == books.now for entry in withdrawn)


def _judge_choice(plan, seat, event):
    """A lone workload gets room today if it can, then its first model, then the best target."""
    books, entry, seat = plan.books, seat.entry, Seat(*seat[:3])
    options = plan.options(entry, probes=True)
    options = [option for option in options if not plan.passes_a_bound(entry, option.model)]
    options = [option for option in options if option == seat or plan.keeps_cover(option)]
    if seat not in options:
        return
    snug = [option for option in options if plan.has_room(option, "current")]
    if event["phase"] == "placed" and event["needs_scale_up"] == (seat in snug):
        raise Broken("ranking", f"needs_scale_up is wrong for {entry.name}")
    basis = bases(books)[0 if snug else -1]
    options = snug if basis == "current" else options
    if order := selected(books, entry):
        first = min((option.model for option in options), key=order.index)
        if seat.model != first:
            raise Broken("model", f"{entry.name} got {seat.model}, and {first} has room")
        options = [option for option in options if option.model == first]
    ranks = {option.target: _rank(plan, entry, option.target, basis) for option in options}
    if seat not in options or ranks[seat.target] != min(ranks.values()):
        raise Broken("ranking", f"{entry.name} went to {seat.target}, of {ranks}")


def _rank(plan, entry, name, basis):
    books, request, policy = plan.books, entry.request, plan.books.policy
    site, group = books.sites[name], request.get("group")
    rank = [-sum(site.label(k) in values for k, values in request.get("prefer", {}).items())]
    if request.get("spread_by"):
        rank.append(plan.crowd(entry, name))
    if policy["prefer_fewer_guests"]:
        here = [other for other in books.entries.values() if name in other.held]
        flock = sum(other.request.get("group") == group for other in here)
        rank.append(flock if group else len(site.listed | {other.name for other in here}))
    free, limit = available(books, name, basis), limits(books, site, basis)
    sign, needs = (-1 if policy["strategy"] == "pack" else 1), books.needs_of(entry)
    is_unchecked = any(inf in limits(books, s, basis).values() for s in books.sites.values())
    rank_by = policy.get("rank_by", [])
    while sign > 0 and needs and rank_by and rank_by[0] not in needs:
        rank_by = rank_by[1:]
    if policy["strategy"] == "balance" or (rank_by and is_unchecked):
        return rank
    if rank_by:
        return [*rank, *(-sign * free[resource] for resource in rank_by), name]
    loads = [(limit[r] - free[r] + needs[r]) / limit[r] for r in local(needs) if limit[r] != inf]
    return [*rank, round(sign * sum(loads) / max(1, len(loads)), 9), name]
