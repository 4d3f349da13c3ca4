"""Finding where some workloads can move together: for a drain, a resize, a request or rebalancing.

A move passes every rule of a placement but those of queues and shared resources, in which the
workload is counted already. It uses only room that is free now.
"""

from functools import partial

import numpy as np
from msgspec.structs import replace

from billet_scheduling.index.columns import Mask
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import in_words, total_of
from billet_scheduling.model.holds import held_needs
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.resource_models import without_models
from billet_scheduling.model.wording import named, some_of
from billet_scheduling.model.workload import Wait, Workload
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.choose import choose_among, choose_target
from billet_scheduling.select.failover.guard import Outcome, Unsafe, search_safely
from billet_scheduling.select.failover.outlook import Outlook
from billet_scheduling.select.filters import eligible_for
from billet_scheduling.select.movers import MoveTerms, first_obstacle, rest_of_gang
from billet_scheduling.select.no_fit import why_no_fit
from billet_scheduling.select.scope import Scope, scope_of
from billet_scheduling.select.trial import Assignment, Trial

_MOST_DOMAINS = 16


def find_move(index: PoolIndex, movers: list[Workload], terms: MoveTerms) -> list[Assignment]:
    """One new target for all of these workloads, and others for a gang that must follow them."""
    if first_obstacle(index.pool, movers, terms):
        return []
    return _search(index, movers, terms).assignments


def has_eligible_destination(index: PoolIndex, workload: Workload) -> bool:
    """Whether the filters leave it any other target, with or without room."""
    room, scope = _start(index, [workload]).room, _scope(index, [workload], MoveTerms(), ())
    return bool(eligible_for(room, workload, scope).any())


def why_no_room(index: PoolIndex, movers: list[Workload], terms: MoveTerms) -> Wait | None:
    """Why they have nowhere to go, if that is so. It does not ask whether they may move."""
    found, unsafe = _search(index, movers, terms)
    if found:
        return None
    room, scope = _start(index, movers).room, _scope(index, movers, terms, unsafe)
    for mover in movers:
        if not choose_target(room, mover, held_needs(mover), scope):
            wait = why_no_fit(room, mover, held_needs(mover), scope).wait
            whose = "" if mover is movers[0] else f"it must move with {named(mover.id)}: "
            return replace(wait, message=whose + wait.message)
    total = without_models(total_of(map(held_needs, movers)), index.pool.policy.models)
    size = ", ".join(f"{in_words(amount, round_up=True)} {r}" for r, amount in total.items())
    message = (
        f"it must move with {some_of([mover.id for mover in movers[1:]])}, and "
        f"{terms.to + ' cannot' if terms.to else 'no other target can'} take them all ({size}). "
        "To move it, free some room or add a target"
    )
    return Wait(WaitReason.INSUFFICIENT_CAPACITY, message, {"bundle": 1})


def _search(index: PoolIndex, movers: list[Workload], terms: MoveTerms) -> Outcome:
    find = partial(_find, index, movers, terms)
    if index.cover is None or terms.may_use_reserve:
        return Outcome(find(()), ())
    return search_safely(Outlook(index), find)


def _find(
    index: PoolIndex, movers: list[Workload], terms: MoveTerms, unsafe: Unsafe
) -> list[Assignment]:
    scope = _scope(index, movers, terms, unsafe)
    if trial := _onto_one_target(_start(index, movers), movers, scope):
        return trial.assignments
    rest = rest_of_gang(index, movers) if terms.may_take_gang else []
    others = [mover for unit in rest for mover in unit]
    if not rest or first_obstacle(index.pool, others, terms):
        return []
    return _with_the_gang(_start(index, [*movers, *others]), movers, rest, scope)


def _with_the_gang(
    start: Trial, movers: list[Workload], rest: list[list[Workload]], scope: Scope
) -> list[Assignment]:
    """Try the other domains, in the order in which the first workload would choose them."""
    assert scope.together_by
    targets, domains = start.index.targets, start.index.targets.labels.domains(scope.together_by)
    sources = tuple(mover.target or "" for unit in rest for mover in unit)
    for _ in range(_MOST_DOMAINS):
        tried = np.flatnonzero(domains.having((scope.domain or "",)))
        leaving = (*scope.leaving, *sources, *(targets.names[row] for row in tried))
        scope = replace(scope, domain=None, leaving=leaving)
        if (trial := _onto_one_target(start, movers, scope)) is None:
            break
        scope = scope.beside(start.pool.targets[trial.assignments[0].choice.target])
        for unit in rest:
            trial = trial and _onto_one_target(trial, unit, replace(scope, only=()))
        if trial:
            return trial.assignments
    return []


def _onto_one_target(start: Trial, movers: list[Workload], scope: Scope) -> Trial | None:
    """A fork in which they all have the target that ranks best for the first of them."""
    first, candidates = movers[0], candidates_for(start.room, movers, scope)
    while choice := choose_among(start.room, first, held_needs(first), candidates):
        trial = start.fork()
        trial.assign(first, choice)
        for mover in movers[1:]:
            there = replace(_own_scope(start.index, mover, first, scope), only=(choice.target,))
            if (next_choice := choose_target(trial.room, mover, held_needs(mover), there)) is None:
                break
            trial.assign(mover, next_choice)
        else:
            return trial
        candidates[start.index.targets.rows[choice.target]] = False
    return None


def candidates_for(room: Availability, movers: list[Workload], scope: Scope) -> Mask:
    """The targets that the first may use, and whose totals have room for them all."""
    total = total_of(map(held_needs, movers))
    return fit.with_room_in_all(room, total, eligible_for(room, movers[0], scope))


def _own_scope(index: PoolIndex, mover: Workload, first: Workload, scope: Scope) -> Scope:
    """One of the bundle that is in another gang must stay with that gang."""
    return scope if mover.request.gang == first.request.gang else scope_of(index, mover)


def _start(index: PoolIndex, movers: list[Workload]) -> Trial:
    trial = Trial(index)
    for mover in movers:
        trial.room.leave_out(mover)
    return trial


def _scope(index: PoolIndex, movers: list[Workload], terms: MoveTerms, unsafe: Unsafe) -> Scope:
    sources = tuple(sorted({mover.target or "" for mover in movers}))
    scope = scope_of(index, movers[0])
    only = (terms.to,) if terms.to else ()
    return replace(scope, may_probe=False, leaving=sources + terms.not_to, only=only, unsafe=unsafe)
