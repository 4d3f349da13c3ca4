"""The checker's arithmetic for held room: who ends when, and what may be lent meanwhile."""

from math import inf

from tests.simulation.amounts import SECOND, add, microseconds
from tests.simulation.arithmetic import limits, local
from tests.simulation.expiry import PLACELESS
from tests.simulation.plan import Plan

GRACE = SECOND


def note_holding(books, entry, event):
    """What an event says of a plan, a loan, or the time for which room has been lacking."""
    if event["type"] == "workload.nominated":
        entry.planned_start = microseconds(event.get("planned_start"))
    if event["attempt"] != entry.attempt:
        lender = books.entries.get(event.get("held_for"))
        entry.loan, entry.short_since = lender and (lender, lender.planned_start), None
    if event.get("reason") == "overrun" and entry.phase != "evicting":
        entry.overran = True
    if event["type"] == "workload.waiting" and event["reason"] != "queued":
        causes = event["detail"] if event["reason"] == "insufficient_capacity" else ()
        lacks_room = any(c.startswith(("insufficient:", "fragmented:")) for c in causes)
        entry.short_since = (entry.short_since or books.now) if lacks_room else None


def end_loans(books):
    """Billet does so at the end of a pass, once the lender needs the room no more."""
    for entry in books.entries.values():
        if entry.loan and entry.loan[0].phase not in PLACELESS:
            entry.loan = None


def leaves_at(entry):
    duration = entry.request.get("duration")
    ends_at = inf if duration is None else entry.placed_at + duration * SECOND
    return min(ends_at, entry.loan[1]) if entry.loan else ends_at


def ending(books, until, *, on_held_target):
    """Those that are expected to leave by then. On a held target, an overrun is borne a while."""
    after = books.now - (books.duration("eviction_timeout") if on_held_target else GRACE)
    present = (e for e in books.entries.values() if e.phase in ("placed", "running"))
    return [e for e in present if after < leaves_at(e) <= until and leaves_at(e) < inf]


def plan_at(books, time, without, *, on_held_target):
    """The room at that time. Queues, groups and bundles stay as they are now."""
    plan = Plan(books, without=without, hopeful=True)
    for entry in ending(books, time, on_held_target=on_held_target):
        add(plan.free[entry.target], local(books.room_of(entry)))
        plan.gone[entry.target].append(entry.name)
        limit, free = limits(books, books.sites[entry.target], plan.basis), plan.free[entry.target]
        free |= {r: min(free[r], most) for r, most in limit.items()}
    return plan


def lent_until(books):
    """The planned start, if room is held and that lies ahead."""
    start = books.guarded[0].planned_start if books.guarded else None
    return start if start and start > books.now else None


def may_borrow(books, entry):
    until, duration = lent_until(books), entry.request.get("duration")
    return bool(until and duration) and books.now + duration * SECOND <= until and not entry.overran


def with_held_room(books):
    return Plan(books, lent=books.guarded)


def with_spare_room(books):
    """As much of the held room as those that end in time will give back."""
    plan, coming = Plan(books), ending(books, lent_until(books), on_held_target=True)
    coming = [entry for entry in coming if leaves_at(entry) > books.now]
    for target in {entry.target for entry in books.guarded}:
        held = [entry for entry in books.guarded if entry.target == target]
        if not (books.sites[target].groups and any(entry.pods for entry in held)):
            plan.lend_spare(target, held, [entry for entry in coming if entry.target == target])
    return plan
