"""Judging a pool at rest: nothing that Billet should do is left undone."""

from itertools import combinations

from tests.simulation.adoption import judge_adopted
from tests.simulation.amounts import exact, is_same
from tests.simulation.evictions import actions, is_stale, preemptible_by, reclaim_rule
from tests.simulation.expiry import judge_none_is_due
from tests.simulation.models import charge, model_of, models_for, possible_models
from tests.simulation.moves import judge_drained
from tests.simulation.open_choices import Broken
from tests.simulation.plan import Plan, Seat
from tests.simulation.queues import fair_shares, is_barred, ready_members
from tests.simulation.readiness import judge_lateness
from tests.simulation.resizes import judge_waiting_resize
from tests.simulation.starvation import judge_guard_at_rest


def judge_rest(books):
    judge_adopted(books)
    judge_none_is_due(books)
    if books.paused:
        return
    entries = books.entries.values()
    waiting = [e for e in entries if e.phase == "waiting" and not is_barred(books, e)]
    plan = Plan(books) if waiting else None
    gangs = {}
    for entry in waiting:
        if entry.gang and books.missing(entry.gang):
            gangs[entry.gang["name"]] = entry.gang
        elif plan.can_seat([entry], probes=True):
            raise Broken("idle", f"{entry.name} waits, and would fit")
    for name, gang in gangs.items():
        members = sorted(ready_members(books, gang), key=lambda m: (-m.priority, m.arrival))
        # Under unlike caps the order of arrival decides what fits, and Billet tries only one.
        caps = {(m.request.get("spread_by"), m.request.get("max_per_domain")) for m in members}
        # The failover reserve is tested for one choice of members, and not for every choice.
        choices = list(combinations(members, books.missing(gang)))
        enough = all if "survive_loss_of" in books.policy else any
        if len(caps) == 1 and choices and enough(map(plan.can_seat, choices)):
            raise Broken("idle", f"gang {name} waits, and would fit")
    _judge_claimants(books, [entry for entry in waiting if not entry.gang])
    judge_guard_at_rest(books, waiting)
    for entry in entries:
        judge_lateness(books, entry)
        judge_waiting_resize(books, entry)
        if entry.phase == "nominated":
            _judge_nominee(books, entry)
        elif not books.is_sheltered(entry):
            _judge_holder(books, entry)


def _judge_nominee(books, entry):
    is_planned = entry.is_starving and entry.planned_start
    if not is_planned and books.now - entry.since > books.duration("eviction_timeout"):
        raise Broken("idle", f"{entry.name} is still nominated after eviction_timeout")
    if entry.gang and books.missing(entry.gang):
        return
    later = [
        other
        for other in books.entries.values()
        if other.phase == "nominated" and other.nomination >= entry.nomination
    ]
    plan = Plan(books, without=[entry])
    seat = Seat(entry, entry.target, model_of(books, entry))
    is_free = Plan(books, without=later).has_room(seat)
    is_free = (
        is_free and plan.keeps_cover(seat) and seat.model in models_for(books, entry, entry.target)
    )
    if plan.can_seat([entry]) or (is_free and not plan.rule_out(entry, entry.target)):
        raise Broken("idle", f"{entry.name} is nominated, and would fit")


def _judge_holder(books, entry):
    judge_drained(books, entry)
    if entry.gang and "stalegangeviction" in actions(books) and is_stale(books, entry.gang):
        rest = [mate for mate in books.members(entry.gang) if mate.is_settled]
        if not any(books.is_sheltered(mate) for mate in rest):
            raise Broken("undone", f"the gang of {entry.name} is stale")


def _judge_claimants(books, waiting):
    """The search is bounded, but never misses a preemption, or a lone victim of any kind.

    Nor does it miss a lone victim of reclaim that is enough together with a preemption.
    Only the best victims are tested against the failover reserve, so where some workload needs
    cover, others may be missed.
    """
    needs_cover = any(not e.preemptible for e in books.entries.values() if e.held or e in waiting)
    if needs_cover and "survive_loss_of" in books.policy:
        return
    exposed = [e for e in books.entries.values() if not e.gang and not books.is_sheltered(e)]
    claimants = [entry for entry in waiting if not entry.reclaimed_for]
    if not exposed or not claimants:
        return
    plan = Plan(books, hopeful=True)
    for claimant in claimants:
        fits = any(not plan.passes_a_bound(claimant, s.model) for s in plan.options(claimant))
        for model in () if fits else possible_models(books, claimant):
            others = [entry for entry in exposed if entry not in books.bundled_with(claimant)]
            _judge_claimant(plan, claimant, model, others)


def _judge_claimant(plan, claimant, model, exposed):
    books, shares = plan.books, None
    allowed, lower = actions(books), preemptible_by(books, claimant)
    if lower and "preempt" in allowed and plan.can_seat_without(claimant, lower, model):
        raise Broken("undone", f"{claimant.name} could preempt")
    if lower and {"preempt", "reclaim"} <= set(allowed) and books.queues:
        _judge_combination(books, claimant, model, lower, exposed)
    for victim in () if plan.passes_a_bound(claimant, model) else exposed:
        if not plan.can_seat_without(claimant, [victim], model):
            continue
        if "reclaim" in allowed and victim.preemptible and books.queues:
            shares, needs = shares or fair_shares(books), charge(books, claimant, model)
            if reclaim_rule(plan, shares, claimant.queue, needs, [victim]):
                raise Broken("undone", f"{claimant.name} could reclaim from {victim.name}")
        may_move = "consolidation" in allowed and books.policy["max_moves"] and victim.movable
        moves = Plan(books).moves(victim) if may_move and not victim.request.get("group") else ()
        if moves:
            raise Broken("undone", f"{claimant.name} would fit if {victim.name} moved")


def _judge_combination(books, claimant, model, lower, exposed):
    plan, shares = Plan(books, hopeful=True), fair_shares(books)
    for own in lower:
        plan.evict(own)
    if plan.passes_a_bound(claimant, model):
        return  # Only preempt makes room under a limit.
    for victim in (entry for entry in exposed if entry.preemptible and entry not in lower):
        rule = reclaim_rule(plan, shares, claimant.queue, charge(books, claimant, model), [victim])
        if rule and plan.can_seat_without(claimant, [victim], model):
            raise Broken("undone", f"{claimant.name} could preempt, and reclaim {victim.name}")


def judge_picture(books, hosts):
    """Once every target has told the truth for a while, Billet has each workload where it is.

    The one exception is a workload that was stopped, refused or released, and goes on running all
    the same: it stays leaving. Where the agent tells sizes, Billet has those right too.
    """
    guests = {name: host.guests for name, host in hosts.items()}
    for entry in books.entries.values():
        where = {name for name in books.sites if entry.name in guests[name]}
        ended_at = max(entry.gone_at, entry.refused_at)
        where -= {name for name, (since, _) in entry.leaving.items() if since <= ended_at}
        if entry.phase == "released":
            continue
        if where and not (entry.phase in ("running", "evicting") and entry.target in where):
            raise Broken("picture", f"{entry.name} is on {where}, not {entry.phase} {entry.target}")
        if entry.phase == "running" and entry.name not in guests[entry.target]:
            raise Broken("picture", f"{entry.name} is nowhere, not running on {entry.target}")
        details = books.sites[entry.target].details(entry.name) if entry.held else {}
        if entry.phase == "running" and hosts[entry.target].tells_sizes:
            size = exact(guests[entry.target][entry.name].size)
            if not is_same(entry.size | size, entry.size):
                raise Broken("picture", f"{entry.name} has {size}, not {entry.size}")
        if entry.phase == "running" and entry.resize and "resources" not in details:
            raise Broken("picture", f"the resize of {entry.name} has not ended")
