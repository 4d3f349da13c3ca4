"""Judging the starvation guard: whom it guards, its planned start, backfill and overruns."""

from math import inf

from tests.simulation.amounts import add, microseconds
from tests.simulation.arithmetic import limits, local
from tests.simulation.dice import STORE
from tests.simulation.failover import is_restart, judge_cover
from tests.simulation.held_room import (
    GRACE,
    ending,
    leaves_at,
    lent_until,
    may_borrow,
    plan_at,
    with_held_room,
    with_spare_room,
)
from tests.simulation.models import model_of, models_for
from tests.simulation.open_choices import Broken
from tests.simulation.plan import Plan, Seat
from tests.simulation.queues import is_barred, ready_members
from tests.simulation.seats import judge_terms, seat_of
from tests.simulation.stores import store_available


def judge_guarded(books, events):
    """One workload or a gang is given targets to hold, or other ones. Returns the seats."""
    seats = [seat_of(books, event) for event in events]
    entries, start = [seat.entry for seat in seats], microseconds(events[0].get("planned_start"))
    if "starvation_after" not in books.policy or set(books.guarded) - set(entries):
        raise Broken("overbooked", f"{entries[0].name} is nominated with no victim")
    if any(event.get("planned_start") != events[0].get("planned_start") for event in events):
        raise Broken("planned_start", f"the gang of {entries[0].name} has several planned starts")
    if any(seat.target != seat.entry.target for seat in seats):
        _judge_targets(books, seats)
    if start:
        _judge_room_then(books, seats, start)
    expires_at = min(entry.expires_at or inf for entry in entries)
    if start and start >= max(expires_at, books.now + 1) and not books.guarded:
        raise Broken("planned_start", f"{entries[0].name} would expire before its planned start")
    return seats


def _judge_targets(books, seats):
    plan = Plan(books, without=books.guarded)
    for seat in seats:
        entry, target = seat.entry, seat.target
        if is_barred(books, entry):
            raise Broken("ineligible", f"{entry.name} is gated, or has no queue")
        total = {}
        for other in (*plan.added, seat):
            add(total, local(books.size_of(other.entry)) if other.target == target else {})
        limit = limits(books, books.sites[target], plan.basis)
        is_too_small = any(amount > limit[r] for r, amount in total.items() if amount)
        is_possible = seat.model in models_for(books, entry, target) and plan.could_ever_hold(seat)
        if is_too_small or not is_possible:
            raise Broken("overbooked", f"{target} could never hold {entry.name}")
        judge_terms(plan, seat)
        plan.added.append(seat)
    if not is_restart(seats) and not books.guarded:
        judge_cover(books, seats)


def _has_room_then(books, seats, time, *, ignores_store=False):
    plan = plan_at(books, time, books.guarded, on_held_target=True)
    plan.ignores_store = ignores_store
    by_entry = {seat.entry: seat for seat in seats}
    for entry in plan.in_some_order(list(by_entry)):
        if not plan.has_room(by_entry[entry]):
            return False
        plan.hold(by_entry[entry])
    return True


def _judge_room_then(books, seats, start):
    # A start that has passed stays as it is, while the room is being released.
    # A plan is about room, so a fact that overfills the shared resource does not end it.
    is_overfull = bool(books.guarded) and store_available(books) < 0
    if not _has_room_then(books, seats, start, ignores_store=is_overfull):
        raise Broken("planned_start", f"{seats[0].entry.name} has no room at its planned start")


def plan_for_backfill(books, events):
    """The room that these placements may use, if they are in held room. Else None."""
    entries = [books.entries[event["workload"]] for event in events]
    if lender := events[0].get("held_for"):
        if books.entries[lender] not in books.guarded:
            raise Broken("backfill", f"{entries[0].name} borrows from {lender}, which holds none")
        if late := [entry.name for entry in entries if not may_borrow(books, entry)]:
            raise Broken("backfill", f"{late} would not end by the planned start")
        return with_held_room(books)
    held = {entry.target for entry in books.guarded} if lent_until(books) else set()
    if entries[0].phase != "waiting" or held.isdisjoint(event["target"] for event in events):
        return None
    plan = Plan(books)
    for seat in (seat_of(books, event) for event in events):
        if not plan.has_room(seat):
            return with_spare_room(books)
        plan.hold(seat)
    return None


def _has_overrun(books, entry):
    if not entry.loan or entry.phase not in ("placed", "running") or books.paused:
        return False
    is_held = any(guarded.target == entry.target for guarded in books.guarded)
    is_late = books.now >= max(leaves_at(entry) + GRACE, entry.spared_until)
    return is_held and is_late and entry.loan[0] in books.guarded


def judge_overrun(books, events):
    """Returns how many of the events are this decision: one workload, and perhaps its gang."""
    first = books.entries[events[0]["workload"]]
    if not _has_overrun(books, first) or events[0]["for_workload"] != first.loan[0].name:
        raise Broken("overrun", f"{first.name} is stopped, and has not overrun in held room")
    mates = [mate for mate in books.members(first.gang) if mate.is_settled] if first.gang else []
    if len(mates) > (first.gang["size"] if first.gang else 0):
        return 1
    gone = {m.name for m in mates if m.loan == first.loan and m.phase != "evicting"} | {first.name}
    if {e["workload"] for e in events[: len(gone)] if e.get("reason") == "overrun"} != gone:
        raise Broken("gang_in_part", f"part of the gang of {first.name} is left running")
    return len(gone)


def judge_guard_at_rest(books, waiting):
    for entry in books.entries.values():
        if _has_overrun(books, entry):
            raise Broken("overrun", f"{entry.name} has overrun, and was not told to stop")
    if books.guarded:
        _judge_plan(books)
        _judge_lending(books, waiting)
    elif "starvation_after" in books.policy and "survive_loss_of" not in books.policy:
        for entry in waiting:
            _judge_unguarded(books, entry)


def _judge_plan(books):
    """The planned start is when its targets are free, and no others are free sooner."""
    guarded, start = books.guarded, books.guarded[0].planned_start
    seats = [Seat(entry, entry.target, model_of(books, entry)) for entry in guarded]
    if start:
        _judge_room_then(books, seats, start)
    if start and start <= books.now:
        return
    before, first = start - 1 if start else inf, guarded[0]
    is_open = all(books.is_open(books.sites[entry.target]) for entry in guarded)
    if not ending(books, inf, on_held_target=False) or "survive_loss_of" in books.policy:
        return
    if is_open and _has_room_then(books, seats, before):
        raise Broken("planned_start", f"the targets of {first.name} are free before {start}")
    if _are_alike(books, guarded) and plan_at(
        books, before, guarded, on_held_target=False
    ).can_seat(guarded):
        raise Broken("planned_start", f"{first.name} could start before {start} elsewhere")


def _judge_lending(books, waiting):
    if not lent_until(books):
        return
    held, spare = with_held_room(books), with_spare_room(books)
    for entry in waiting:
        missing = books.missing(entry.gang) if entry.gang else 0
        members = ready_members(books, entry.gang) if missing else [entry]
        if not _are_alike(books, members):
            continue
        short = [member for member in members if may_borrow(books, member)]
        if spare.can_seat(members, missing or 1) or held.can_seat(short, missing or 1):
            raise Broken("idle", f"{entry.name} waits, and could use held room")


def _judge_unguarded(books, entry):
    """Nobody is guarded, so this one must not be starving, if its targets are plain to see."""
    if not entry.short_since or books.now < entry.short_since + books.duration("starvation_after"):
        return
    missing = books.missing(entry.gang) if entry.gang else 0
    members = ready_members(books, entry.gang) if missing else [entry]
    if missing and any(mate.phase == "nominated" for mate in books.members(entry.gang)):
        return
    if len(members) < missing or not _are_alike(books, members) or books.size_of(entry).get(STORE):
        return
    if any(member.expires_at for member in members) and ending(books, inf, on_held_target=False):
        return  # It may expire before its planned start.
    if _could_hold(Plan(books), members[: missing or 1]):
        raise Broken("starving", f"{entry.name} starves, and nobody is guarded")


def _could_hold(plan, entries):
    """Whether each could have a target of its own, if that were empty."""
    if not entries:
        return True
    books, entry = plan.books, entries[0]
    for target in books.sites.keys() - {seat.target for seat in plan.added}:
        for seat in (Seat(entry, target, model) for model in models_for(books, entry, target)):
            is_allowed = not (
                plan.rule_out(entry, target) or plan.passes_a_bound(entry, seat.model)
            )
            if is_allowed and plan.could_ever_hold(seat):
                plan.added.append(seat)
                is_found = _could_hold(plan, entries[1:])
                plan.added.pop()
                if is_found:
                    return True
    return False


def _are_alike(books, members):
    """Only for such members is Billet's search exact."""

    def terms(entry):
        request = entry.request | {"workload": None}
        return request, books.size_of(entry), entry.skips, entry.leaving.keys()

    return all(terms(member) == terms(members[0]) for member in members)
