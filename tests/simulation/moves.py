"""Judging moves: the destination has room, and bundles and gangs stay together."""

from tests.simulation.amounts import GPU
from tests.simulation.failover import judge_cover
from tests.simulation.models import has_model, model_of, models_for
from tests.simulation.open_choices import Broken
from tests.simulation.plan import Plan, Seat
from tests.simulation.seats import judge_devices, judge_room, seat_of


def together_by(entry):
    return entry.gang and entry.gang["together_by"]


def tied_to(books, entry):
    """Itself, and all that it may have to take along, by a bundle or a gang or a chain of them."""
    tied = [entry]
    for one in tied:
        mates = books.bundled_with(one) + (books.members(one.gang) if together_by(one) else [])
        tied += [mate for mate in dict.fromkeys(mates) if mate.is_staying and mate not in tied]
    return tied


def judge_destinations(books, seats, *, any_devices=False):
    """What holds for the moves of one decision, whatever their reason."""
    plan, by_entry = Plan(books), {seat.entry: seat for seat in seats}
    for entry in plan.in_some_order(list(by_entry)):
        seat = by_entry[entry]
        if entry.phase not in ("placed", "running") or seat.target == entry.target:
            raise Broken("protected", f"{entry.name} is {entry.phase}, and moves to {seat.target}")
        if not books.is_fresh(books.sites[entry.target]):
            raise Broken("protected", f"{entry.name} moves from {entry.target}, which is stale")
        has_no_model_to_keep = not books.size_of(entry).get(GPU)
        if has_no_model_to_keep:
            seat = seat._replace(model=next(iter(models_for(books, entry, seat.target)), None))
        judge_room(plan, seat)
        if not any_devices:
            judge_devices(plan, seat)
        # A bundle that breaks its own `max_per_domain` does so wherever it is.
        along = [mate for mate in books.bundled_with(entry) if mate in by_entry]
        cause = Plan(books, without=along).rule_out(entry, seat.target)
        if cause not in (None, "together_by", "bundle"):
            raise Broken("ineligible", f"{entry.name} moves to {seat.target}: {cause}")
        if seat.model != model_of(books, entry) and not has_no_model_to_keep:
            raise Broken("model", f"{entry.name} moves to another model, {seat.model}")
        plan.hold(seat)
    _judge_together(books, {seat.entry: seat.target for seat in seats})


def _judge_together(books, to):
    """Those that shared a target or a domain still do. Facts may have parted the others."""
    for entry, target in to.items():
        for mate in books.bundled_with(entry):
            if mate.held[-1] == entry.target and to.get(mate) != target:
                raise Broken("parted", f"{entry.name} leaves {mate.name}, of its bundle")
        if not (label := together_by(entry)):
            continue
        mates = [mate for mate in books.members(entry.gang) if mate.is_settled]
        # A member on a target without the label is in no domain, and so apart already.
        before = {books.sites[m.held[-1]].label(label) or m.name for m in mates}
        after = {books.sites[to.get(m, m.held[-1])].label(label) or m.name for m in mates}
        if len(after) > len(before) or books.sites[target].label(label) is None:
            raise Broken("parted", f"the gang of {entry.name} ends up in {after}")


def judge_unasked(books, events):
    """A move that Billet makes of its own accord. Returns the seats."""
    seats = [seat_of(books, event) for event in events]
    for entry, *_ in seats:
        if books.is_sheltered(entry) or not entry.movable:
            raise Broken("protected", f"{entry.name} may not be moved for {events[0]['reason']}")
    judge_destinations(books, seats)
    return seats


def _keeps_the_pace(count, under_way, most):
    """Those that move together may be more than `max_moves`, if nothing else moves."""
    return most and (not under_way or under_way + count <= most)


def judge_pace(count, under_way, most):
    if not _keeps_the_pace(count, under_way, most):
        raise Broken("too_soon", f"{count} moves and {under_way} under way pass max_moves")


def _moving_from(books, target):
    return sum(entry.target == target and bool(entry.to) for entry in books.entries.values())


def judge_drain(books, events, _message):
    source = judge_unasked(books, events)[0].entry.target
    if not books.sites[source].draining:
        raise Broken("protected", f"{source} is not draining")
    count = sum(event["target"] == source for event in events)
    judge_pace(count, _moving_from(books, source), books.policy["max_moves"])


def judge_drained(books, entry):
    """At rest, nothing is left on a draining target that could go, alone or with its bundle."""
    if not entry.movable or not books.sites[entry.target].draining or entry.resize:
        return
    moving, most = _moving_from(books, entry.target), books.policy["max_moves"]
    if moving < most and Plan(books).moves(entry):
        raise Broken("undone", f"{entry.name} could be drained")
    bundle = [entry, *books.bundled_with(entry)]
    is_willing = all(one.movable and not books.is_sheltered(one) for one in bundle)
    is_due = is_willing and _keeps_the_pace(len(bundle), moving, most)
    if is_due and any(_bundle_moves(books, bundle)):
        raise Broken("undone", f"the bundle of {entry.name} could be drained")


def _bundle_moves(books, bundle):
    """Each way for a bundle to move, if it is on one target and nothing else ties its members."""
    source = bundle[0].target
    for one in bundle:
        is_tied = together_by(one) or one.request.get("group") or has_model(books, one)
        is_still = one.phase in ("placed", "running") and not one.resize
        if is_tied or one.pods or not is_still or one.target != source:
            return
    for target in books.sites.keys() - {source} if books.is_fresh(books.sites[source]) else ():
        plan = Plan(books)
        for one in plan.in_some_order(bundle):
            seat = Seat(one, target)
            if not plan.has_room(seat) or plan.rule_out(one, target) not in (None, "bundle"):
                break
            plan.hold(seat)
        else:
            yield plan.added


def judge_requested(books, events, message):
    seats = [seat_of(books, event) for event in events]
    asked = message if message and message["type"] == "workload.move_requested" else {}
    to = {seat.entry.name: seat.target for seat in seats}.get(asked.get("workload"))
    if not to or asked["to"] not in (None, to):
        raise Broken("protected", f"nobody asked for {seats[0].entry.name} to go there")
    judge_destinations(books, seats)
    judge_cover(books, seats)


def judge_no_room(books, message):
    entry, plan = books.entries[message["workload"]], Plan(books)
    ways = [[seat] for seat in plan.moves(entry)]
    ways += _bundle_moves(books, [entry, *books.bundled_with(entry)])
    for seats in ways:
        if message["to"] in (None, seats[0].target) and plan.keeps_cover(*seats):
            raise Broken("idle", f"{entry.name} may not move, and would fit {seats[0].target}")
