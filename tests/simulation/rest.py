"""Judging a pool at rest: nothing that Billet should do is left undone."""

from tests.simulation.arithmetic import Plan, fair_shares, is_barred, ready_members
from tests.simulation.books import Broken
from tests.simulation.evictions import actions, is_sheltered, is_stale, reclaim_rule


def judge_rest(books):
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
        if len(caps) == 1 and plan.can_seat(members, books.missing(gang)):
            raise Broken("idle", f"gang {name} waits, and would fit")
    _judge_claimants(books, [entry for entry in waiting if not entry.gang])
    for entry in entries:
        if entry.phase == "nominated":
            _judge_nominee(books, entry)
        elif not is_sheltered(books, entry):
            _judge_holder(books, entry)


def _judge_nominee(books, entry):
    if books.now - entry.since > books.duration("eviction_timeout"):
        raise Broken("idle", f"{entry.name} is still nominated after eviction_timeout")
    if entry.gang and books.missing(entry.gang):
        return
    later = [
        other
        for other in books.entries.values()
        if other.phase == "nominated" and other.nomination >= entry.nomination
    ]
    plan = Plan(books, without=[entry])
    is_free = Plan(books, without=later).has_room(entry, entry.target)
    if plan.can_seat([entry]) or (is_free and not plan.rule_out(entry, entry.target)):
        raise Broken("idle", f"{entry.name} is nominated, and would fit")


def _judge_holder(books, entry):
    if entry.movable and books.sites[entry.target].draining:
        moving = sum(e.target == entry.target and bool(e.to) for e in books.entries.values())
        if moving < books.policy["max_moves"] and Plan(books).options(entry):
            raise Broken("undone", f"{entry.name} could be drained")
    if entry.gang and "stalegangeviction" in actions(books) and is_stale(books, entry.gang):
        rest = [mate for mate in books.members(entry.gang) if mate.is_settled]
        if not any(is_sheltered(books, mate) for mate in rest):
            raise Broken("undone", f"the gang of {entry.name} is stale")


def _judge_claimants(books, waiting):
    """The search is bounded, but never misses a preemption, or a lone victim of any kind.

    Nor does it miss a lone victim of reclaim that is enough together with a preemption.
    """
    exposed = [e for e in books.entries.values() if not e.gang and not is_sheltered(books, e)]
    claimants = [entry for entry in waiting if not entry.reclaimed_for]
    if not exposed or not claimants:
        return
    allowed, shares = actions(books), None
    plan = Plan(books, hopeful=True)
    for claimant in claimants:
        if plan.can_seat([claimant]):
            continue
        own = [e for e in exposed if e.preemptible and e.queue == claimant.queue]
        lower = [entry for entry in own if entry.priority < claimant.priority]
        if lower and "preempt" in allowed and plan.can_seat_without(claimant, lower):
            raise Broken("undone", f"{claimant.name} could preempt")
        if lower and {"preempt", "reclaim"} <= set(allowed) and books.queues:
            _judge_combination(books, claimant, lower, exposed)
        for victim in exposed:
            if not plan.can_seat_without(claimant, [victim]) or plan.passes_a_bound(claimant):
                continue
            if "reclaim" in allowed and victim.preemptible and books.queues:
                shares = shares or fair_shares(books)
                if reclaim_rule(plan, shares, claimant.queue, books.needs_of(claimant), [victim]):
                    raise Broken("undone", f"{claimant.name} could reclaim from {victim.name}")
            may_move = "consolidation" in allowed and books.policy["max_moves"] and victim.movable
            is_ungrouped = not victim.request.get("group")
            if may_move and is_ungrouped and set(Plan(books).options(victim)) - {victim.target}:
                raise Broken("undone", f"{claimant.name} would fit if {victim.name} moved")


def _judge_combination(books, claimant, lower, exposed):
    plan, shares = Plan(books, hopeful=True), fair_shares(books)
    for own in lower:
        plan.evict(own)
    if plan.passes_a_bound(claimant):
        return  # Only preempt makes room under a limit.
    for victim in (entry for entry in exposed if entry.preemptible and entry not in lower):
        rule = reclaim_rule(plan, shares, claimant.queue, books.needs_of(claimant), [victim])
        if rule and plan.can_seat_without(claimant, [victim]):
            raise Broken("undone", f"{claimant.name} could preempt, and reclaim {victim.name}")


def judge_picture(books, guests):
    """Once every target has told the truth for a while, Billet has each workload where it is.

    `guests` has the true guests of each target. The one exception is a workload that was stopped,
    refused or released, and goes on running all the same: it stays leaving.
    """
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
