"""`consolidation`, `reclaim` and `preempt`: go down the line, and find victims for who waits."""

from abc import abstractmethod
from collections.abc import Sequence

from msgspec.structs import replace

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import MAY_GIVE_ROOM, Action, Context
from billet_scheduling.actions.allocate import Allocate
from billet_scheduling.actions.coming_room import ComingRoom
from billet_scheduling.actions.gang_records import GangRecords
from billet_scheduling.eviction.candidates import victims_could_help
from billet_scheduling.eviction.combined import combined_policies
from billet_scheduling.eviction.consolidation import consolidation_policies
from billet_scheduling.eviction.giving_up import Bound, OwnBranch
from billet_scheduling.eviction.policy import EvictionPolicy
from billet_scheduling.eviction.preempt import outranks_a_victim, preempt_policies
from billet_scheduling.eviction.reclaim import reclaim_policies
from billet_scheduling.eviction.search import VictimSearch
from billet_scheduling.eviction.victims import Cost, cost
from billet_scheduling.index.changes import Change
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.reasons import EvictionReason, WaitReason
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.claims import Claim, claim_of
from billet_scheduling.select.failover.guard import keeps_the_reserve
from billet_scheduling.select.gang_packing import pack_claim
from billet_scheduling.select.model_choice import claims_by_model
from billet_scheduling.select.serving_order import in_order
from billet_scheduling.select.trial import Trial
from billet_scheduling.select.wait_reasons import why_barred

_GROUPS_SCREENED_PER_STEP = 20
_VICTIMS_SCREENED_PER_STEP = 2000
_CHANGE_SHARES = frozenset({Change.DEMAND, Change.TOTALS, Change.SHARED_ROOM})


class MakeRoom(Action):
    follows = ("waiting",)
    wakes_on = MAY_GIVE_ROOM | {Change.COVER}
    relieves_limits = False
    """It also evicts to bring a queue under its limit, and not only for room."""

    def __init__(
        self, context: Context, allocate: Allocate, gang_records: GangRecords, coming: ComingRoom
    ) -> None:
        super().__init__(context)
        self.claimants: set[ShapeGroup] = set()
        """The groups that it has yet to try."""
        self._allocate, self._gang_records, self._is_mid_pass = allocate, gang_records, False
        self._coming = coming
        self._exhausted: set[EvictionPolicy] = set()
        """The policies that have no candidates, for as long as nothing changes."""
        self.precedes_allocate = False
        allocate.on_blocked.append(self.claimants.update)

    @property
    @abstractmethod
    def may_have_victims(self) -> bool:
        """False if it is plain that no waiting workload could take any."""

    @abstractmethod
    def find_victims(self, claim: Claim) -> Trial | None:
        """Call `search` with the policies by which this claim may take victims."""

    def run(self) -> bool:
        claimants = self.claimants
        if self.precedes_allocate:
            claimants |= self._allocate.untried
        if not (claimants or self.is_due) or not self.may_have_victims:
            claimants.clear()
            self.is_due = self._is_mid_pass = False
            return True
        self._gang_records.run()  # A gang must be recorded as placed before it can be evicted.
        # A pass is finished before the next begins, or the end of a long line is never reached.
        begins = not self._is_mid_pass and self.has_steps and self.take_due()
        if self.has_steps:
            self._screen_claimants(adding_all=begins)
            while not self._try_claimants() and self.has_steps:
                self._screen_claimants(adding_all=False)
        # What woke it in the middle of a pass may concern those who were tried before that.
        owes_a_pass = self.is_due and (self._is_mid_pass or not self.has_steps)
        self._is_mid_pass = bool(claimants)
        return not claimants and not owes_a_pass

    def make_room_for(self, group: ShapeGroup) -> bool:
        """Nominate a group's first member, or its gang, if victims can be found."""
        self._exhausted.clear()
        return self._try(group)

    def _try(self, group: ShapeGroup) -> bool:
        self.work_on(self.index.waiting.head(group))
        claim = claim_of(self.index, group)
        self.spend(1 + len(claim.members) / _GROUPS_SCREENED_PER_STEP)
        if why_barred(self.index, claim) or not self._may_evict(claim):
            return False
        claim = replace(claim, scope=replace(claim.scope, may_probe=False))
        claims = claims_by_model(self.index, claim)
        # Each search checks this for its own model, but room in any model means no eviction.
        if len(claims) > 1 and pack_claim(Trial(self.index, include_releasing=True), claim):
            return False
        trials = filter(None, map(self.find_victims, claims))
        if trial := next((one for one in trials if keeps_the_reserve(one, claim)), None):
            self.spend(len(trial.evicted) + len(trial.assignments))
            commit.evict(trial)
            self._exhausted.clear()
        return trial is not None

    def search(
        self, claim: Claim, policies: Sequence[EvictionPolicy], bounds: Sequence[Bound] = ()
    ) -> Trial | None:
        if not policies or policies[-1] in self._exhausted:
            return None
        start = Trial(self.index, include_releasing=True)
        start.claimed = claim.most_needs
        search = VictimSearch(start, claim, policies, bounds, relieves_limits=self.relieves_limits)
        if not (search.has_candidates or search.exempt):
            self._exhausted.add(policies[-1])
        trial = search.run()
        self.spend(search.effort.steps)
        self.alarm.set(search.retry.at)
        return trial

    def _screen_claimants(self, *, adding_all: bool) -> None:
        """Leave out the groups that need no victims, and those that no victims could help."""
        index, claimants, coming = self.index, self.claimants, self._coming
        # A group that fits the coming room may still need victims to get under a limit.
        only_for_room = not (self.relieves_limits and index.queues and index.queues.has_limits)
        if only_for_room:
            self.spend(coming.checks / _GROUPS_SCREENED_PER_STEP)
            coming.recheck()
            claimants &= coming.uncovered
        if adding_all:
            groups = coming.uncovered if only_for_room else index.waiting.groups.values()
            claimants.update(filter(self._leads, groups))
        if not claimants:
            return
        self.spend(len(claimants) / _GROUPS_SCREENED_PER_STEP)
        if only_for_room:
            coming.take_in(claimants)
            claimants &= coming.uncovered
        if claimants:
            could_help = victims_could_help(index)
            self.spend(len(index.evictable.keys) / _VICTIMS_SCREENED_PER_STEP)
            claimants -= {g for g in claimants if self._is_hopeless(g) or not could_help(g.needs)}

    def _try_claimants(self) -> bool:
        """False if more claimants have joined the pass, so that it must be put in order again."""
        claimants = self.claimants
        self._exhausted.clear()
        for group in in_order(self.index, claimants) if claimants else ():
            if not (has_evicted := self._try(group)):
                claimants.difference_update(self.index.waiting.with_its_gang(group))
            self.work_on(None)
            # Its nominee may have taken the coming room of others, who may be next in line.
            if has_evicted and (left_without := self._coming.recheck()):
                claimants |= left_without
                return False
            if not self.has_steps:
                break
        claimants -= {group for group in claimants if not group.members}
        return True

    def _leads(self, group: ShapeGroup) -> bool:
        """The groups of a gang make one claim, so the first of them stands for them all."""
        return group.request.gang is None or self.index.waiting.with_its_gang(group)[0] is group

    def _is_hopeless(self, group: ShapeGroup) -> bool:
        """It has gone, or has gates, or filters rule out every target whatever its room."""
        if not group.members or group.request.gates:
            return True
        was_tried = group not in self._allocate.untried and not group.request.gang
        wait = self._allocate.waits.get(group) if was_tried else None
        return wait is not None and wait.reason == WaitReason.NO_ELIGIBLE_TARGET

    def _may_evict(self, claim: Claim) -> bool:
        gang, gangs = claim.first.request.gang, self.index.gangs
        # Room is being made for the gang already. Its spare members come one by one, afterwards.
        if gang and gangs.members[gang.name].nominated and gangs.missing(gang.name):
            return False
        workloads = (member.workload for member in claim.members)
        return not any(w.restraint or w.fault or w.expires_by(self.pool.now) for w in workloads)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        # Nothing was evicted for it, nor for its gang or those of its shape behind it.
        if old and old.expires_by(self.pool.now):
            self.is_due = True


class Consolidation(MakeRoom):
    name = "consolidation"

    @property
    def may_have_victims(self) -> bool:
        return self.index.evictable.movable > 0

    def find_victims(self, claim: Claim) -> Trial | None:
        return self.search(claim, consolidation_policies(self.index, claim))


class Preempt(MakeRoom):
    name = "preempt"
    relieves_limits = True

    @property
    def may_have_victims(self) -> bool:
        return outranks_a_victim(self.index)

    def find_victims(self, claim: Claim) -> Trial | None:
        return self.search(claim, preempt_policies(self.index, claim))


class Reclaim(MakeRoom):
    name = "reclaim"
    wakes_on = MakeRoom.wakes_on | _CHANGE_SHARES
    may_preempt = False

    @property
    def may_have_victims(self) -> bool:
        return bool(self.index.queues and self.index.evictable.priorities)

    def find_victims(self, claim: Claim) -> Trial | None:
        """Of the sets of victims found, the one that takes least from the claimant's branch."""
        if not self.index.queues:
            return None
        branch, best = OwnBranch(self.index.queues, claim), None

        def rank(trial: Trial) -> tuple[int, list[float], Cost]:
            return cost(trial).in_quota, branch.losses(trial), cost(trial)

        for bounds in branch.bounds_to_try(may_preempt=self.may_preempt):
            may_do_better = best is None or branch.gives_up_too_much(best, bounds)
            if may_do_better and (trial := self.search_within(claim, bounds)):
                best = min(best or trial, trial, key=rank)
        return best

    def search_within(self, claim: Claim, bounds: list[Bound]) -> Trial | None:
        return self.search(claim, reclaim_policies(self.index, claim, bounds), bounds)


class ReclaimAndPreempt(Reclaim):
    """It runs after both of them, in a pool that has queues and both actions."""

    name = "reclaim with preempt"
    relieves_limits = may_preempt = True

    @property
    def may_have_victims(self) -> bool:
        return outranks_a_victim(self.index)

    def search_within(self, claim: Claim, bounds: list[Bound]) -> Trial | None:
        trial = self.search(claim, combined_policies(self.index, claim, bounds), bounds)
        # Reclaim alone has had its turn, and it may not evict to get under a limit.
        preempts = trial and any(v.reason == EvictionReason.PREEMPT for v in trial.victims)
        return trial if preempts else None
