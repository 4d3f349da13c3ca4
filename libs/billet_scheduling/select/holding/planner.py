"""Finding when, and where, the known durations free enough room for a claim.

The workloads that have an end are taken off a trial in the order of their ends, until the claim
fits. More room never hurts, so the search doubles its stride and then halves it, and the claim is
tried only a few times. Room that is being released counts as free from the start.

Only room is given back. Filters, quotas and shared resources must allow the claim as they are now,
since it begins to hold its targets now.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from billet_scheduling.index.ends import End, end_of
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import ONE, Amounts, add_to, needs_of
from billet_scheduling.model.holds import holds
from billet_scheduling.model.resource_models import with_models
from billet_scheduling.model.time import NEVER, SECOND, Alarm
from billet_scheduling.model.workload import Hardware, Workload
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.claims import Claim
from billet_scheduling.select.find_targets import find_targets
from billet_scheduling.select.gang_packing import eligible_for_any
from billet_scheduling.select.trial import Assignment, Trial

GRACE_US = SECOND
"""A workload that ends on time has not overrun, though Billet hears of it a moment later."""

_MOST_ENDS = 20_000
_STEPS_TO_FREE_ONE = 0.02

_Find = Callable[[Trial], list[Assignment]]

_ONCE_RELEASED = 0
"""The time of a plan for which the room that is being released is enough. It is before any end."""


class Plan(NamedTuple):
    at: int
    """When the room is free."""
    assignments: list[Assignment]

    def start(self, if_only_releasing: int) -> int:
        """The planned start to announce. If the plan waits for no end, it is the time given."""
        return if_only_releasing if self.at == _ONCE_RELEASED else self.at


def patience_us(index: PoolIndex) -> int:
    """For how long after its end a workload on a held target is still expected to leave."""
    return max(index.pool.policy.eviction_timeout_us, GRACE_US)


def expected_ends(index: PoolIndex, target: str) -> list[End]:
    """Those of the workloads on one target, the earliest first."""
    workloads, after = index.pool.workloads, index.pool.now - patience_us(index)
    ends = (end_of(workloads[key]) for key in index.holders.on_target[target])
    return sorted(end for end in ends if end and end[0] > after)


class Planner:
    def __init__(self, index: PoolIndex, holding: Sequence[Workload] = ()) -> None:
        """`holding` are the members of the claim, if they hold room already."""
        self.steps = 0.0
        """The work that it has done, for the action to charge to its budget."""
        self.recheck = Alarm()
        """When a workload that a plan counts on will have overrun for too long."""
        self._index, self._holding = index, holding

    def soonest(self, claim: Claim, before: int = NEVER) -> Plan | None:
        """The plan with the earliest start, if there is one before that time."""
        index = self._index
        start = Trial(index, include_releasing=True).give_back(self._holding)
        eligible, rows = eligible_for_any(start.room, claim).tolist(), index.targets.rows
        coming = index.ends.between(index.pool.now - GRACE_US, before)
        ends = list(islice((end for end in coming if eligible[rows[end[2]]]), _MOST_ENDS))

        def find(trial: Trial) -> list[Assignment]:
            self.steps += len(claim.members)
            return find_targets(trial, claim)

        # There is seldom a plan before the present one, and one try with all ends can tell.
        if before < NEVER and not find(self._after(start, ends)):
            return None
        found = self._first_fit(start, ends, find)
        plan = found and self.on_these_targets(found.assignments)
        return plan if plan and plan.at < before else None

    def on_these_targets(self, assignments: list[Assignment]) -> Plan | None:
        """When these workloads can all have these targets and models, and on which devices."""
        index, at = self._index, _ONCE_RELEASED
        planned: dict[str, Assignment] = {}
        wanted: defaultdict[str, list[Assignment]] = defaultdict(list)
        holding: defaultdict[str | None, list[Workload]] = defaultdict(list)
        for one in sorted(assignments, key=lambda one: one.workload.arrival):
            wanted[one.choice.target].append(one)
        for workload in self._holding:
            holding[workload.target].append(workload)
        for target, here in wanted.items():
            start = Trial(index, include_releasing=True).give_back(holding[target])
            ends = expected_ends(index, target)
            self.steps += len(here) + len(index.holders.on_target[target]) * _STEPS_TO_FREE_ONE
            plan = self._first_fit(start, ends, partial(_all_on_their_target, here))
            if plan is None or not index.targets.open[index.targets.rows[target]]:
                return None
            self.recheck.set(ends[0][0] + patience_us(index) if ends else NEVER)
            at, is_named = max(at, plan.at), self._may_name_devices(target)
            for one in plan.assignments:
                planned[one.workload.key] = one if is_named else without_devices(one)
        return Plan(at, [planned[one.workload.key] for one in assignments])

    def _may_name_devices(self, target: str) -> bool:
        """Where others' devices are only guessed, naming some would change the guess."""
        occupancy = self._index.targets.parts.of.get(target)
        return not (occupancy and occupancy.guessed.keys() - self._index.nominees.starving)

    def _first_fit(self, start: Trial, ends: list[End], find: _Find) -> Plan | None:
        """The plan that waits for the fewest of these ends."""
        if found := find(start):
            return Plan(_ONCE_RELEASED, found)
        too_few, enough, stride, best = 0, len(ends) + 1, 1, None
        while too_few + 1 < enough:
            count = (too_few + enough) // 2 if best else min(too_few + stride, len(ends))
            trial = self._after(start, ends[too_few:count])
            if found := find(trial):
                enough, best = count, Plan(ends[count - 1][0], found)
            else:
                start, too_few, stride = trial, count, 2 * stride
        return best

    def _after(self, start: Trial, ends: list[End]) -> Trial:
        """A fork in which these workloads have ended."""
        self.steps += len(ends) * _STEPS_TO_FREE_ONE
        trial, workloads = start.fork(), start.pool.workloads
        keys: defaultdict[str, list[str]] = defaultdict(list)
        freed: defaultdict[str, Amounts] = defaultdict(dict)
        for _, key, target in ends:
            keys[target].append(key)
            add_to(freed[target], holds(workloads[key]).occupied)
        for target, size in freed.items():
            trial.room.free_up_to_all(target, size)
            trial.room.free_parts(target, keys[target])
        return trial


def without_devices(one: Assignment) -> Assignment:
    """A nominee that names no devices keeps whichever are the emptiest at any time."""
    unnamed = Hardware(models=one.choice.hardware.models)
    return Assignment(one.workload, replace(one.choice, hardware=unnamed))


def _all_on_their_target(wanted: list[Assignment], start: Trial) -> list[Assignment]:
    """These workloads with their devices, if their one target has room for them all."""
    trial = start.fork()

    def needs(one: Assignment) -> Amounts:
        return needs_of(with_models(trial.pool.size_of(one.workload), one.choice.hardware.models))

    for one in sorted(wanted, key=lambda one: -sum(needs(one).values())):
        workload, choice = one
        if not fit.fits_on(trial.room, choice.target, needs(one), workload.pods):
            return []
        devices = _devices_to_hold(trial.room, trial.room_now, choice.target, needs(one))
        hardware = Hardware(devices=devices, models=choice.hardware.models)
        trial.assign(workload, replace(choice, hardware=hardware))
    return trial.assignments


def _devices_to_hold(
    then: Availability, now: Availability, target: str, needs: Amounts
) -> dict[str, tuple[str, ...]]:
    """Of the whole devices that will be free, the busiest now, so that idle ones stay usable."""
    parts, today = then.parts(target), now.parts(target)
    if parts is None or today is None:
        return {}
    chosen = parts.devices_for(needs)
    for resource, names in chosen.items():
        if needs[resource] >= ONE:
            free = (name for name, left in parts.devices[resource].items() if left >= ONE)
            busiest = sorted(free, key=today.devices[resource].__getitem__)
            chosen[resource] = tuple(busiest[: len(names)])
    return chosen
