"""Finding room for all the members of a claim at once.

Members that are alike are placed one after another, which is exact. Packing members that differ is
a hard problem, so that search is bounded: a greedy pass by the pool's strategy, a second by `pack`,
and for a small gang some steps of backtracking.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice

import numpy as np
from msgspec.structs import replace

from billet.errors import quoted
from billet_scheduling.index.columns import Mask
from billet_scheduling.index.shapes import scheduling_key
from billet_scheduling.model.amounts import Amounts, needs_of
from billet_scheduling.model.policy import Policy
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.workload import Wait
from billet_scheduling.select import estimates, fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.choose import Choice, Chooser, choose_among
from billet_scheduling.select.claims import Claim, Member
from billet_scheduling.select.filters import eligible_for, eligible_under
from billet_scheduling.select.filters.filter import Terms, terms_of
from billet_scheduling.select.model_choice import allowed_options, choose_with_model
from billet_scheduling.select.no_fit import Blocked
from billet_scheduling.select.no_place import why_no_place
from billet_scheduling.select.scope import Scope
from billet_scheduling.select.trial import Trial

_LARGEST_BACKTRACKED_GANG = 32
_BACKTRACKING_STEPS = 400
_MOST_MEMBER_TRIES = 4096
"""The most that a gang's members, times the domains that are tried for them, may come to."""
_SIZES_CHECKED = 8
"""Before a domain is tried, it is checked against this many of the gang's commonest sizes."""


def pack_claim(start: Trial, claim: Claim) -> Trial | None:
    """A fork of the trial in which the claim has its targets, if there is room for it."""
    if len(claim.members) > 1 and not room_test(start.room, claim)():
        return None
    members, policy = hardest_first(start.room, claim), start.pool.policy
    is_mixed = len({scheduling_key(member.workload) for member in members}) > 1
    # The first of a bundle decides for the rest, so it may have to try several targets.
    is_mixed |= any(member.workload.request.constraints.bundle for member in members)
    steps = iter(range(_BACKTRACKING_STEPS))
    domains = max(2, _MOST_MEMBER_TRIES // len(members))
    for scope in islice(_scopes_with_room(start.room, claim), domains):
        trial = _greedily(start, members, claim.count, scope, policy)
        if trial is None and is_mixed:
            packing = replace(policy, strategy="pack")
            trial = _greedily(start, members, claim.count, scope, packing)
            if trial is None and len(members) <= _LARGEST_BACKTRACKED_GANG:
                trial = _by_backtracking(start, members, claim.count, scope, packing, steps)
        if trial:
            return trial
    return None


def why_gang_waits(start: Trial, claim: Claim) -> Blocked:
    """What stops the first member that finds no place, once those before it have theirs."""
    trial, scope = start.fork(), claim.scope
    blocked, chooser = None, Chooser()
    for member in hardest_first(trial.room, claim):
        if (choice := _choose(chooser, trial, member, scope)) is None:
            blocked = blocked or why_no_place(trial, member, scope)
        else:
            trial.assign(member.workload, choice)
            scope = scope.beside(trial.pool.targets[choice.target])
        if blocked and claim.count == len(claim.members):
            break
    assert claim.first.request.gang
    # This pass may happen to place every member, although the bounded search did not.
    gave_up = Wait(WaitReason.INSUFFICIENT_CAPACITY, "the search gave up; free some room")
    blocked = blocked or Blocked(gave_up)
    found = len(trial.assignments) if len(trial.assignments) < claim.count else 0
    progress = f"only {found} could be found; for the next" if found else "none was found"
    message = (
        f"gang {quoted(claim.first.request.gang.name)} needs {claim.count} places at once, "
        f"and {progress}: {blocked.wait.message}"
    )
    return replace(blocked, wait=replace(blocked.wait, message=message))


def hardest_first(room: Availability, claim: Claim) -> list[Member]:
    """The members with the fewest targets to go to first, and among those the largest."""
    if len(claim.members) == 1 or claim.count < len(claim.members):
        return claim.members  # With members to spare, their place in line says who goes.
    totals = room.targets.totals[room.widest]
    eligible = list(map(cache(partial(eligible_under, room)), _terms_of_each(room, claim)))
    counts = fit.count_fitting(room, [member.needs for member in claim.members], eligible)
    hardness: dict[str, tuple[int, float]] = {}
    for member, options in zip(claim.members, counts, strict=True):
        size = sum(amount / totals[r] for r, amount in member.needs.items() if r in totals)
        hardness[member.workload.key] = (options, -size)
    return sorted(claim.members, key=lambda member: hardness[member.workload.key])


def smallest_needs(claim: Claim) -> Amounts:
    """What every one of its members needs at least."""
    resources = claim.members[0].needs
    return needs_of({r: min(member.needs.get(r, 0) for member in claim.members) for r in resources})


def eligible_for_any(room: Availability, claim: Claim) -> Mask:
    eligible = np.zeros(len(room.targets.names), np.bool_)
    for terms in set(_terms_of_each(room, claim)):
        eligible |= eligible_under(room, terms)
    return eligible


def room_test(room: Availability, claim: Claim) -> Callable[[], bool]:
    """A quick test of whether a gang may fit. It holds until the filters' verdicts change."""
    smallest, total = smallest_needs(claim), claim.least_needs
    eligible, label = eligible_for_any(room, claim), claim.scope.together_by

    def may_fit() -> bool:
        copies = fit.copies(room, smallest, claim.count) * eligible
        most = room.targets.labels.domains(label).sum_per_domain(copies) if label else copies.sum()
        has_places = bool(np.any(most >= claim.count))
        return has_places and estimates.could_hold_in_all(room, total, eligible)

    return may_fit


def _terms_of_each(room: Availability, claim: Claim) -> list[Terms]:
    return [terms_of(member.workload, claim.scope, room.pool.now) for member in claim.members]


def _scopes_with_room(room: Availability, claim: Claim) -> Iterator[Scope]:
    """The scopes that are worth a try. With `together_by`, each is one domain, the best first."""
    scope = claim.scope
    if len(claim.members) == 1 or scope.together_by is None or scope.domain is not None:
        yield scope
        return
    smallest, eligible = smallest_needs(claim), eligible_for_any(room, claim)
    copies = fit.copies(room, smallest, claim.count) * eligible
    domains = room.targets.labels.domains(scope.together_by)
    eligible &= domains.sum_per_domain(copies) >= claim.count
    if claim.count == len(claim.members):
        sizes = Counter(tuple(member.needs.items()) for member in claim.members)
        for needs, count in sizes.most_common(_SIZES_CHECKED):
            copies = fit.copies(room, dict(needs), count) * eligible
            eligible &= domains.sum_per_domain(copies) >= count
    # Only the totals are asked here, since the first member's pods need not be those of the rest.
    without_pods = replace(claim.first.request.constraints, pods=())
    first = replace(claim.first, request=replace(claim.first.request, constraints=without_pods))
    while choice := choose_among(room, first, smallest, eligible):
        yield scope.beside(room.pool.targets[choice.target])
        eligible &= domains.codes != domains.codes[room.targets.rows[choice.target]]


def _choose(chooser: Chooser, trial: Trial, member: Member, scope: Scope) -> Choice | None:
    choose = partial(chooser.choose, trial.room, member.workload, scope=scope)
    return choose_with_model(trial, member.workload, member.needs, choose)


def _greedily(
    start: Trial, members: list[Member], count: int, scope: Scope, policy: Policy
) -> Trial | None:
    trial, to_spare = start.fork(), len(members) - count
    chooser = Chooser(policy)
    for member in members:
        if choice := _choose(chooser, trial, member, scope):
            trial.assign(member.workload, choice)
            if not (count := count - 1):
                return trial
        elif (to_spare := to_spare - 1) < 0:
            break
    return None


def _by_backtracking(
    start: Trial,
    members: list[Member],
    count: int,
    scope: Scope,
    policy: Policy,
    steps: Iterator[int],
) -> Trial | None:
    """Try each model and target for the first member, and then leaving it out, while steps last."""
    if not count:
        return start
    if len(members) < count:
        return None
    member, *rest = members
    choices = _every_choice(start, member, scope, policy)
    while next(steps, None) is not None:
        if (choice := next(choices, None)) is None:
            return _by_backtracking(start, rest, count, scope, policy, steps)
        trial = start.fork()
        trial.assign(member.workload, choice)
        if found := _by_backtracking(trial, rest, count - 1, scope, policy, steps):
            return found
    return None


def _every_choice(trial: Trial, member: Member, scope: Scope, policy: Policy) -> Iterator[Choice]:
    for needs in allowed_options(trial, member.workload, member.needs):
        eligible = eligible_for(trial.room, member.workload, scope)
        while choice := choose_among(trial.room, member.workload, needs, eligible, policy):
            yield choice
            eligible[trial.room.targets.rows[choice.target]] = False
