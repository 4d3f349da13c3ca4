"""Adding victims to a trial, sparing them again, and comparing what sets of victims cost."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from billet_scheduling.eviction.effort import Effort
from billet_scheduling.eviction.policy import EvictionPolicy
from billet_scheduling.index.evictable import is_evictable
from billet_scheduling.model.holds import holds
from billet_scheduling.model.time import Alarm
from billet_scheduling.model.workload import Workload
from billet_scheduling.parts.node_table import POD_SLOTS
from billet_scheduling.select.filters import recheck_at, topics_for
from billet_scheduling.select.trial import Trial, Victim
from billet_scheduling.state.min_runtime import safe_until

_STEPS_TO_JUDGE_ONE = 0.25
_STEPS_TO_LOOK_AT_A_MEMBER = 0.005


class Cost(NamedTuple):
    """What a set of victims costs. Lower is better, and an earlier field counts for more."""

    in_quota: int
    """How many of them only `in_quota_reclaim` allows."""
    depths: tuple[int, int]
    """The greatest and the least `Victim.depth`. A victim in a more distant queue costs less."""
    top_priority: int
    victims: int
    ages: list[int]
    """Their attempts, negated and sorted, so that the most recently placed cost least."""


def cost(trial: Trial) -> Cost:
    return _cost_of(trial.victims)


def _cost_of(victims: Sequence[Victim]) -> Cost:
    workloads = [workload for victim in victims for workload in victim.workloads]
    return Cost(
        in_quota=sum(victim.is_in_quota for victim in victims),
        depths=(max(victim.depth for victim in victims), min(victim.depth for victim in victims)),
        top_priority=max(workload.request.priority for workload in workloads),
        victims=len(victims),
        ages=sorted(-workload.attempt for workload in workloads),
    )


class VictimPicker(Struct, frozen=True):
    policies: Sequence[EvictionPolicy]
    """A later one allows more, and is used only where the earlier ones are not enough."""
    retry: Alarm
    """It is set to when a workload that was passed over is worth another try."""
    effort: Effort
    refused_gangs: set[tuple[EvictionPolicy, str]] = set()
    """Gangs that a policy refused as the first victim. Judging them on each target is slow."""

    def with_first(self, count: int) -> Self:
        return replace(self, policies=self.policies[:count])

    def take(
        self, start: Trial, candidates: list[Workload], lacking: Callable[[Trial], Collection[str]]
    ) -> Trial | None:
        """A fork in which no resource is `lacking`, if evicting in this order gets there.

        Candidates that hold none of what is lacking are passed over, as are the protected ones.
        """
        trial = start.fork()
        lack = lacking(trial)
        for policy in self.policies:
            for workload in candidates:
                if workload.key in trial.evicted or not _holds_any(workload, lack):
                    continue
                if victim := self.victim(policy, trial, workload):
                    trial.evict(victim)
                    if not (lack := lacking(trial)):
                        return trial
        return None

    def spare(
        self,
        start: Trial,
        trial: Trial,
        goal: Callable[[Trial], Trial | None],
        is_plainly_needed: Callable[[Trial, Victim], bool],
    ) -> Trial:
        """Drop each victim taken since `start` that the goal can do without, the costliest first.

        `goal` gets a trial with one victim fewer, and returns the trial to go on with, if any.
        `is_plainly_needed` is a cheap test that saves building that trial.
        """
        picked = trial.victims[len(start.victims) :]
        for victim in sorted(picked, key=lambda victim: _cost_of([victim]), reverse=True):
            if len(picked) > 1 and not is_plainly_needed(trial, victim):
                rest = [other for other in picked if other is not victim]
                fewer = self._take_again(start, rest)
                if met := fewer and goal(fewer):
                    trial, picked = met, rest
        return trial

    def victim(self, policy: EvictionPolicy, trial: Trial, workload: Workload) -> Victim | None:
        gang = None if policy.moves or trial.victims else workload.request.gang
        if gang and (policy, gang.name) in self.refused_gangs:
            return None
        workloads = (workload,) if policy.moves else self._with_its_gang(trial, workload)
        self.effort.spend(1 if policy.moves else _STEPS_TO_JUDGE_ONE * len(workloads))
        victim = policy.victim(trial, workloads) if workloads else None
        if gang and victim is None and len(workloads) != 1:
            self.refused_gangs.add((policy, gang.name))
        if policy.moves and victim is None:
            self.retry.set(recheck_at(topics_for(trial.index, workload), trial.pool.now))
        return victim

    def _take_again(self, start: Trial, victims: list[Victim]) -> Trial | None:
        """Judge these victims again, without the one that was spared.

        A gang may now stay whole, or an earlier policy may now be enough. Those nearest to the
        claimant's queue go first, since what they give up counts when the others are judged.
        """
        trial = start.fork()
        self.effort.spend(_STEPS_TO_JUDGE_ONE * len(victims))
        for old in sorted(victims, key=lambda victim: -victim.depth):
            if (picked := old.workloads[0]).key in trial.evicted:
                continue
            # A move keeps its destination, which has no less room now.
            allowed = [old] if old.to else (self.victim(p, trial, picked) for p in self.policies)
            if (victim := next(filter(None, allowed), None)) is None:
                return None
            trial.evict(victim)
        return trial

    def _with_its_gang(self, trial: Trial, workload: Workload) -> tuple[Workload, ...]:
        """All that must go if this workload does, or nothing if any of that is protected."""
        pool, gang = trial.pool, workload.request.gang
        if gang is None:
            return (workload,)
        members = trial.index.gangs.members[gang.name]
        self.effort.spend(_STEPS_TO_LOOK_AT_A_MEMBER * len(members.placed))
        left = members.placed - trial.evicted
        if len(left) > gang.size:
            return (workload,)
        others = [pool.workloads[key] for key in sorted(left - {workload.key})]
        if members.nominated or not all(map(is_evictable, others)):
            return ()
        if (until := max((safe_until(pool, other) for other in others), default=0)) > pool.now:
            self.retry.set(until)
            return ()
        return (workload, *others)


def _holds_any(workload: Workload, resources: Collection[str]) -> bool:
    has_slots = bool(workload.pods) and POD_SLOTS in resources
    return has_slots or any(map(holds(workload).occupied.get, resources))
