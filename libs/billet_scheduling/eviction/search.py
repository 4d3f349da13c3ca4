"""The search for the cheapest victims whose eviction lets a whole claim fit.

Trying every set of victims would take exponential time, so the search is greedy and then corrects
itself. Everything happens on a trial, which counts the room that is already being released. If the
claim fits that room, nobody is evicted. Otherwise:

1. If the claimant's queues must get back within some bounds before they may reclaim, take the
   cheapest victims inside them, on any target. Then take the claim's members one after another,
   the hardest to place first.
2. If a member would exceed a queue's limit, and the action may do so, take the cheapest victims of
   its own queue, on any target, until it would not.
3. If the member then fits nowhere, estimate for every target the least that victims there could
   cost, and search the targets in that order. Stop when no estimate left can beat the best result.
4. On one target, take candidates in order until the member fits. An early victim may have been
   made needless by a later, larger one, so put each back in turn, the costliest first, and leave it
   running if the member still fits. If devices or nodes are short, the order goes part by part.
5. When all members have targets, put each victim back in the same way, now for the whole claim.

Step 5 is why the claim would not fit if any one victim stayed. A gang that must stay in one domain
goes through these steps for each of a few domains, and the cheapest result wins. A large gang
cannot afford step 3 for each member, so it sweeps over the targets once and fills each in turn.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, islice, product

import numpy as np
from msgspec.structs import replace

from billet_scheduling.eviction.candidates import VictimCandidates
from billet_scheduling.eviction.effort import Effort, GaveUp
from billet_scheduling.eviction.giving_up import Bound, excess_in, is_needed_for
from billet_scheduling.eviction.policy import EvictionPolicy
from billet_scheduling.eviction.target_search import TargetVictimSearch, room_for_several
from billet_scheduling.eviction.victims import VictimPicker, cost
from billet_scheduling.index.columns import Mask
from billet_scheduling.index.shapes import scheduling_key
from billet_scheduling.model.amounts import needs_of, total_of
from billet_scheduling.model.holds import freed_by, holds
from billet_scheduling.model.resource_models import with_models
from billet_scheduling.model.time import Alarm
from billet_scheduling.select import estimates, fit
from billet_scheduling.select.choose import Chooser
from billet_scheduling.select.claims import Claim, Member
from billet_scheduling.select.filters import eligible_for, first_against
from billet_scheduling.select.gang_packing import (
    eligible_for_any,
    hardest_first,
    pack_claim,
    smallest_needs,
)
from billet_scheduling.select.scope import Scope
from billet_scheduling.select.trial import Assignment, Trial, Victim

_DOMAINS_COMPARED = 4
_TARGETS_COMPARED = 16
_LARGEST_COMPARED_GANG = 32
_LARGEST_REPACKING = 256
"""Sparing a victim may move the members elsewhere if members times victims is at most this."""
_LARGEST_REPACKING_OF_PODS = 32

_STEPS_TO_COMPARE = 2000
"""After this much work for one member, the best that was found will do."""
_STEPS_TO_ESTIMATE = 20
_STEPS_TO_SEARCH_A_TARGET = 5
_STEPS_TO_SCREEN_ONE = 0.1


class VictimSearch:
    def __init__(
        self,
        start: Trial,
        claim: Claim,
        policies: Sequence[EvictionPolicy],
        bounds: Sequence[Bound],
        *,
        relieves_limits: bool,
    ) -> None:
        self.effort = Effort()
        """The work that it has done, for the action to charge to its budget."""
        self.retry = Alarm()
        """When a workload that it had to pass over is worth another try."""
        self._start, self._claim, self._relieves_limits = start, claim, relieves_limits
        self._bounds = bounds
        self._picker = VictimPicker(policies, self.retry, self.effort)
        self._choose = Chooser().choose
        self.exempt = _belonging_with(start, claim)
        """The keys of the workloads that this claimant may not evict, though another may."""
        self._candidates = [self._candidates_of(policy, self.exempt) for policy in policies]

    @property
    def has_candidates(self) -> bool:
        return bool(self._candidates[-1])

    def run(self) -> Trial | None:
        """A trial with the victims and the claim's targets. None if no eviction is of any use."""
        self.effort.spend(_STEPS_TO_ESTIMATE)
        self.effort.spend(len(self._claim.members) * _STEPS_TO_SCREEN_ONE)
        if not self.has_candidates or pack_claim(self._start, self._claim):
            return None
        is_large = self._claim.count > _LARGEST_COMPARED_GANG
        found: list[Trial] = []
        with suppress(GaveUp):
            search = partial(self._sweep if is_large else self._assign_claim, self._within_bounds())
            found.extend(islice(filter(None, map(search, self._scopes())), _DOMAINS_COMPARED))
        return min(found, key=cost, default=None)

    def _scopes(self) -> Iterator[Scope]:
        """The scopes that would have enough room if every candidate went."""
        claim, room, scope = self._claim, self._start.room, self._claim.scope
        if len(claim.members) == 1:
            yield scope
            return
        freed = self._candidates[-1].freed
        copies = estimates.copies_after(room, smallest_needs(claim), claim.count, freed)
        copies[~eligible_for_any(room, claim)] = 0
        if scope.together_by is None or scope.domain is not None:
            if copies.sum() >= claim.count:
                yield scope
            return
        domains = room.targets.labels.domains(scope.together_by)
        per_domain = np.bincount(domains.codes, copies)
        for value, code in domains.values.items():
            if per_domain[code] >= claim.count:
                yield replace(scope, domain=value)

    def _within_bounds(self) -> Trial:
        """Step 1: a trial in which the claimant's queues are within each bound that can be met."""
        trial = self._start
        for bound in self._bounds:
            if excess_in(trial, bound):
                inside = self._candidates[-1].in_queue(bound.queue)
                self.effort.spend(len(inside) * _STEPS_TO_SCREEN_ONE)
                trial = self._picker.take(trial, inside, partial(excess_in, bound=bound)) or trial
        return trial

    def _assign_claim(self, trial: Trial, scope: Scope) -> Trial | None:
        claim = self._claim
        to_spare = len(claim.members) - claim.count
        for member in hardest_first(trial.room, claim):
            if assigned := self._assign_member(trial, member, scope):
                trial, scope = assigned, _beside_last(assigned, scope)
                if len(trial.assignments) == claim.count:
                    return self._without_needless_victims(trial)
            elif (to_spare := to_spare - 1) < 0:
                break
        return None

    def _assign_member(self, start: Trial, member: Member, scope: Scope) -> Trial | None:
        """A fork in which one more member has a target, at the least cost."""
        workload, needs = member.workload, member.needs
        trial = self._under_limits(start, member)
        if trial and not self._choose(trial.room, workload, needs, scope):
            trial = self._with_room(trial, member, eligible_for(trial.room, workload, scope))
        if trial and (choice := self._choose(trial.room, workload, needs, scope)):
            trial.assign(workload, choice)
            return trial
        return None

    def _under_limits(self, start: Trial, member: Member) -> Trial | None:
        """Step 2: a fork in which its queues allow the member."""

        def exceeded(trial: Trial) -> set[str]:
            return {excess.resource for excess in trial.excesses(member.workload, member.needs)}

        if start.full_store([(member.workload, member.needs)]):
            return None
        if not exceeded(start):
            return start.fork()
        if not self._relieves_limits:
            return None
        own = self._candidates[-1].in_queue(member.workload.request.queue)
        return self._picker.take(start, own, exceeded)

    def _with_room(self, start: Trial, member: Member, eligible: Mask) -> Trial | None:
        """Steps 3 and 4: a fork in which some target has room, by as few policies as will do."""
        for count, candidates in enumerate(self._candidates, 1):
            self.effort.spend(_STEPS_TO_ESTIMATE)
            picker, best, compared = self._picker.with_first(count), None, 0
            compare_until = self.effort.steps + _STEPS_TO_COMPARE
            for estimate in candidates.estimates(start.room, member.needs, eligible):
                # The estimate ignores the extra cost of the victims that later policies allow, so
                # stop early only under the first.
                if best and count == 1 and not estimate.may_beat(cost(best), len(start.victims)):
                    break
                self.effort.spend(_STEPS_TO_SEARCH_A_TARGET)
                search = TargetVictimSearch(start, picker, member, estimate.target)
                here = candidates.on(estimate.target)
                self.effort.spend(len(here) * _STEPS_TO_SCREEN_ONE)
                if found := search.cheapest(here):
                    best = min(best or found, found, key=cost)
                    compared += 1
                    if compared == _TARGETS_COMPARED or self.effort.steps > compare_until:
                        break
            if best:
                return best
        return None

    def _without_needless_victims(self, trial: Trial) -> Trial | None:
        """Step 5."""
        if not trial.victims:
            return None
        in_place = partial(self._with_assignments, trial.assignments)
        has_pods = any(workload.pods for workload, _ in trial.assignments)
        largest = _LARGEST_REPACKING_OF_PODS if has_pods else _LARGEST_REPACKING
        if len(trial.assignments) * len(trial.victims) > largest:
            return self._picker.spare(self._start, trial, in_place, self._is_needed_in(trial))

        def anywhere(fewer: Trial) -> Trial | None:
            return in_place(fewer) or pack_claim(fewer, self._claim)

        return self._picker.spare(self._start, trial, anywhere, lambda *_: False)

    def _is_needed_in(self, found: Trial) -> Callable[[Trial, Victim], bool]:
        """A cheap test of whether a victim must go, if the claim's members keep their targets."""
        used, claimed = {choice.target for _, choice in found.assignments}, self._claim.least_needs
        queue = self._claim.first.request.queue

        def is_needed(trial: Trial, victim: Victim) -> bool:
            freed = {r: amount for r, amount in freed_by(victim.workloads).items() if r in claimed}
            is_own = victim.workloads[0].request.queue == queue
            if self._relieves_limits and is_own and trial.over_limit(queue, freed):
                return True
            if any(is_needed_for(trial, victim, bound) for bound in self._bounds):
                return True
            return any(
                fit.to_free(trial.room, workload.target, needs_of(holds(workload).occupied))
                or fit.parts_must_lose(trial.room, workload.target, workload.key)
                for workload in victim.workloads
                if workload.target and workload.target in used
            )

        return is_needed

    def _with_assignments(self, assignments: list[Assignment], start: Trial) -> Trial | None:
        """A fork in which the members have these same targets, if they all still fit."""
        self.effort.spend(len(assignments) // 2)
        trial = start.fork()
        for workload, choice in assignments:
            needs = with_models(
                start.index.waiting.group_of[workload.key].needs, choice.hardware.models
            )
            if (
                not fit.fits_on(trial.room, choice.target, needs, workload.pods)
                or trial.excesses(workload, needs)
                or first_against(trial.room, workload, self._claim.scope, choice.target)
            ):
                return None
            hardware = fit.hardware_on(trial.room, choice.target, needs, workload.pods)
            trial.assign(workload, replace(choice, hardware=hardware))
        return trial

    def _sweep(self, start: Trial, scope: Scope) -> Trial | None:
        """Steps 1 to 5 for a large gang, taking all the members of one shape at a time."""
        trial: Trial | None = start.fork()
        members = hardest_first(self._start.room, self._claim)[: self._claim.count]
        for _, group in groupby(members, lambda member: scheduling_key(member.workload)):
            alike = list(group)
            total = Member(alike[0].workload, total_of(member.needs for member in alike))
            if trial and trial.full_store((member.workload, member.needs) for member in alike):
                return None
            if trial and trial.excesses(total.workload, total.needs):
                trial = self._under_limits(trial, total)
            while trial and alike:
                trial = self._sweep_once(trial, alike, scope)
            if trial is None:
                return None
            scope = _beside_last(trial, scope)
        return trial and self._without_needless_victims(trial)

    def _sweep_once(self, trial: Trial, alike: list[Member], scope: Scope) -> Trial | None:
        """Fill target after target, taking the members off `alike`. None if no member fitted."""
        workload, needs, count_before = alike[0].workload, alike[0].needs, len(alike)
        is_capped = workload.request.constraints.max_per_domain is not None

        def assign_those_that_fit() -> None:
            while alike and (choice := self._choose(trial.room, workload, needs, scope)):
                self.effort.spend(1)
                trial.assign(alike.pop(0).workload, choice)

        assign_those_that_fit()
        policies = enumerate(self._picker.policies, 1)
        for (count, policy), lowest_only in product(policies, (True, False)):
            if len(alike) < count_before:
                break
            self.effort.spend(_STEPS_TO_ESTIMATE)
            picker = self._picker.with_first(count)
            candidates = self._candidates_of(policy, self.exempt | trial.evicted)
            eligible = eligible_for(trial.room, workload, scope)
            for estimate in candidates.estimates(trial.room, needs, eligible):
                self.effort.spend(_STEPS_TO_SEARCH_A_TARGET)
                if is_capped and first_against(trial.room, workload, scope, estimate.target):
                    continue
                here = candidates.on(estimate.target)
                if lowest_only:
                    here = [w for w in here if w.request.priority <= estimate.top_priority]
                most = 1 if is_capped else len(alike)
                trial = room_for_several(trial, picker, alike[0], most, here) or trial
                assign_those_that_fit()
                if not alike:
                    break
        return trial if len(alike) < count_before else None

    def _candidates_of(self, policy: EvictionPolicy, exempt: Collection[str]) -> VictimCandidates:
        candidates = VictimCandidates(self._start.index, policy, exempt)
        self.retry.set(candidates.more_at)
        return candidates


def _belonging_with(start: Trial, claim: Claim) -> set[str]:
    """The claimant's own gang and bundle. It needs them beside it, so they are never victims."""
    gang = claim.first.request.gang
    bundles = {member.workload.request.constraints.bundle for member in claim.members}
    keys = {key for bundle in bundles if bundle for key in start.room.bundle(bundle)}
    return keys.union(start.index.gangs.members[gang.name].placed) if gang else keys


def _beside_last(trial: Trial, scope: Scope) -> Scope:
    return scope.beside(trial.pool.targets[trial.assignments[-1].choice.target])
