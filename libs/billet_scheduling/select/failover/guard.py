"""Keeping the failover reserve: no decision may leave more workloads without cover than before."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from billet_scheduling.index.shapes import scheduling_key
from billet_scheduling.model.amounts import needs_of
from billet_scheduling.model.workload import NO_HARDWARE
from billet_scheduling.select import fit
from billet_scheduling.select.claims import Claim
from billet_scheduling.select.failover.catalogue import catalogue_of
from billet_scheduling.select.failover.losses import without_place, without_place_by_domain
from billet_scheduling.select.failover.outlook import Outlook
from billet_scheduling.select.find_targets import find_targets
from billet_scheduling.select.trial import Assignment, Trial

Find = Callable[[Trial, Claim], list[Assignment]]
Unsafe = tuple[tuple[str, str], ...]
"""As in `Scope.unsafe`."""

_MOST_TRIES = 32
_MOST_SCREENED = 128


class Outcome(NamedTuple):
    assignments: list[Assignment]
    unsafe: Unsafe


def loss_made_worse(before: Outlook, after: Outlook) -> str | None:
    """The first domain whose loss would leave more workloads without a place than before."""
    return _first_worse(before, _not_survived(after))


def search_safely(before: Outlook, find: Callable[[Unsafe], list[Assignment]]) -> Outcome:
    """The best placement or move that makes no loss worse. `find` must avoid what it is given.

    The best is tested against every loss. If one is not survived, the other targets are tested
    against that loss alone, all at once, since it is likely to rule many of them out too.
    """
    unsafe: dict[str, str] = {}
    for _ in range(_MOST_TRIES):
        found = find(tuple(unsafe.items()))
        if not found or not (counts := _not_survived(before.after(found))):
            return Outcome(found, tuple(unsafe.items()))
        used = [choice.target for _, choice in found]
        if len(set(used)) == 1:
            unsafe |= _screen(before, found, max(counts, key=counts.__getitem__), set(unsafe))
            if used[0] in unsafe:
                continue
        if (domain := _first_worse(before, counts)) is None:
            return Outcome(found, tuple(unsafe.items()))
        unsafe[_to_blame(found, domain, catalogue_of(before.index).domain_of)] = domain
    # It gives up. The targets that were not tested are ruled out with no domain.
    return Outcome([], tuple((dict.fromkeys(before.index.targets.names, "") | unsafe).items()))


def _to_blame(found: list[Assignment], domain: str, domain_of: Mapping[str, str]) -> str:
    """Which of the chosen targets to rule out, because the loss of this domain got worse.

    It is one in the domain whose workload needs cover, or else the last one outside the domain.
    """
    covered = (to.target for w, to in found if not w.request.preemptible)
    outside = [to.target for _, to in found if domain_of.get(to.target) != domain]
    last = outside[-1] if outside else found[-1].choice.target
    return next((name for name in covered if domain_of.get(name) == domain), last)


def place_safely(start: Trial, claim: Claim, find: Find) -> list[Assignment]:
    if _may_use_the_reserve(claim):
        return find(start, claim)
    return _search_for(start, claim, find).assignments


def with_unsafe_targets(start: Trial, claim: Claim) -> Claim:
    """The claim, with what `place_safely` rules out for it in its scope."""
    cover = start.index.cover
    if cover is None or _may_use_the_reserve(claim):
        return claim
    known = cover.answers.get(_key_of(claim)) if Outlook.of(start).is_as_it_is else None
    unsafe = _search_for(start, claim, find_targets).unsafe if known is None else known
    return _avoiding(claim, unsafe)


def keeps_the_reserve(trial: Trial, claim: Claim) -> bool:
    """Whether a trial's victims and placements, taken together, make no loss worse."""
    if trial.index.cover is None or _may_use_the_reserve(claim):
        return True
    return loss_made_worse(Outlook(trial.index), Outlook.of(trial)) is None


def would_keep_the_reserve(start: Trial, claim: Claim, assignments: list[Assignment]) -> bool:
    """The same for room that is only held, since that could not restart a lost workload either."""
    if start.index.cover is None:
        return True
    trial = start.fork()
    for assignment in assignments:
        trial.assign(*assignment)
    return keeps_the_reserve(trial, claim)


def _may_use_the_reserve(claim: Claim) -> bool:
    return any(member.workload.is_restart for member in claim.members)


def _search_for(start: Trial, claim: Claim, find: Find) -> Outcome:
    before, cover = Outlook.of(start), start.index.cover
    outcome = search_safely(before, lambda unsafe: find(start, _avoiding(claim, unsafe)))
    if cover and before.is_as_it_is and not start.room.is_hypothetical:
        cover.answers[_key_of(claim)] = outcome.unsafe  # `with_unsafe_targets` may want it next.
    return outcome


def _avoiding(claim: Claim, unsafe: Unsafe) -> Claim:
    return replace(claim, scope=replace(claim.scope, unsafe=unsafe)) if unsafe else claim


def _key_of(claim: Claim) -> tuple[object, ...]:
    members = tuple((m.workload.arrival, scheduling_key(m.workload)) for m in claim.members)
    return members, claim.count, claim.scope


def _not_survived(outlook: Outlook) -> dict[str, int]:
    return {domain: count for domain, count in without_place_by_domain(outlook).items() if count}


def _first_worse(before: Outlook, counts: dict[str, int]) -> str | None:
    if not counts:
        return None
    earlier = without_place(before.index, ((before, domain) for domain in counts))
    return next((d for d, count in zip(counts, earlier, strict=True) if counts[d] > count), None)


def _screen(
    before: Outlook, found: list[Assignment], domain: str, tested: set[str]
) -> dict[str, str]:
    """The targets where these workloads would make a loss worse, each with that loss's domain.

    Each target is tested against the loss of `domain`. But if that is the domain of the target
    that was `found`, each is tested against the loss of its own.
    """
    index, (first, choice) = before.index, found[0]
    if index.targets.parts.of or any(to.hardware != NO_HARDWARE for _, to in found):
        return {}  # What it would get inside each target would have to be chosen first.
    needs = needs_of(index.pool.size_to_place(first))
    among = index.targets.open & ~index.targets.named((*tested, *first.held_targets))
    rows = np.flatnonzero(fit.fits(before.trial.room_now, needs, (), among))[:_MOST_SCREENED]
    names = sorted({choice.target, *(index.targets.names[row] for row in rows)})
    domain_of = catalogue_of(index).domain_of
    is_own = domain_of.get(choice.target) == domain
    at_stake = {name: domain_of.get(name, domain) if is_own else domain for name in names}

    # The counts from before the decision are found in the same batch, which costs little more.
    domains = sorted(set(at_stake.values()))
    outlooks = zip(before.elsewhere(found, names), at_stake.values(), strict=True)
    counts = without_place(index, (*outlooks, *((before, domain) for domain in domains)))
    earlier = dict(zip(domains, counts[len(names) :], strict=True))
    after = zip(at_stake.items(), counts, strict=False)
    return {name: domain for (name, domain), count in after if count > earlier[domain]}
