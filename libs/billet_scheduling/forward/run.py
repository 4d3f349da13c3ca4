"""A pool run forward by the live rules, with an ideal provisioner and ideal targets.

The clock jumps from one moment at which something is due to the next, and stands still while the
pool comes to rest. The provisioner creates, stops, migrates and resizes at once and never refuses.
An evicted workload begins its time anew when it is placed again; one that is moved goes on.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import heappop, heappush

from msgspec.structs import replace

from billet import messages
from billet.quantities import format_resources
from billet_scheduling.agenda import Agenda
from billet_scheduling.facts.provisioning import apply_provisioning
from billet_scheduling.facts.reports import apply_report
from billet_scheduling.facts.timers import due_at, fire_timers
from billet_scheduling.forward.ideal_targets import IdealTargets
from billet_scheduling.forward.idle_repeats import IdleRepeats
from billet_scheduling.intents.workloads import delete
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.model.policy import Policy
from billet_scheduling.model.time import NEVER, SECOND
from billet_scheduling.model.workload import PRESENT, Workload
from billet_scheduling.round import run_round
from billet_scheduling.state.pool import Changes, Pool

Arrival = tuple[int, Sequence[ParsedMessage]]
"""A time, and the intents that come then."""
EndsAt = Callable[[Workload], int | None]
"""When a workload that is on a target ends. None if it never does."""

_FOR_EVER_US = NEVER // 4


class ForwardRun:
    """It changes the pool that it is given, and drops each workload that is archived."""

    def __init__(self, pool: Pool, ends_at: EndsAt) -> None:
        self.pool, self._ends_at = pool, ends_at
        pool.begin(pool.now)
        self._longest_pause_us = _longest_pause(pool.policy)
        _stop_the_ageing_of_reports(pool)
        self.agenda, self._targets = Agenda(pool), IdealTargets(pool)
        self._ends, self._timers = _Deadlines(), _Deadlines()
        self._round_at = pool.now
        self._changed = set(pool.workloads)
        """The workloads that the provisioner and the targets have yet to look at."""
        for workload in pool.workloads.values():
            self._set_deadlines(workload)
        spared = (workload.spared_until for workload in pool.workloads.values())
        distrusted = (target.ceiling_retry_at for target in pool.targets.values())
        self._last_change_at = max([pool.now, *spared, *distrusted])
        """When a workload last arrived, started or stopped, or when a pause from before ends."""
        self._last_due_at = pool.now
        """When an arrival, an end or a timer was last due."""
        self._repeats = IdleRepeats(self._longest_pause_us)

    def transactions(self, arrivals: Iterable[Arrival] = ()) -> Iterator[Changes]:
        """Run until nothing more can happen. The caller may look at the pool after each one."""
        pool, coming = self.pool, iter(arrivals)
        arrives_at, intents = next(coming, (NEVER, ()))
        yield from self._come_to_rest()
        while (at := self._next_time(arrives_at)) < NEVER:
            pool.begin(max(at, pool.now))
            yield from self._come_to_rest()
            if arrives_at <= pool.now:
                yield self._round(intents)
                yield from self._come_to_rest()
                arrives_at, intents = next(coming, (NEVER, ()))

    def _next_time(self, arrives_at: int) -> int:
        """When an arrival, an end, a timer or a round is next due. `NEVER` ends the run."""
        at = min(arrives_at, self._ends.earliest(), self._timers.earliest())
        if at < NEVER:
            changed_at = max(self._last_change_at, self._last_due_at)
            index = self.agenda.index
            self._round_at = self._repeats.next_round(index, self._round_at, changed_at, at)
        if at <= self._round_at:
            self._last_due_at = at
            return at
        # Some alarms repeat for as long as anything waits, so they alone keep no run going.
        is_quiet = self._round_at > self._last_change_at + self._longest_pause_us
        return NEVER if at == NEVER and is_quiet else self._round_at

    def _come_to_rest(self) -> Iterator[Changes]:
        """Every fact is in before the next round, so what ends together frees its room together."""
        pool = self.pool
        while True:
            for key in self._ends.take_due(pool.now):
                workload = pool.workloads[key]
                delete(pool, workload.id, None, workload.request.queue)
                pool.wake_placement_if_waiting()
            for key in self._timers.take_due(pool.now):
                fire_timers(pool, key)
            if pool.changes.workloads:
                yield self._commit()
            elif self._changed:
                yield from self._carry_out_orders()
            elif self._round_at <= pool.now:
                yield self._round(())
            else:
                return

    def _carry_out_orders(self) -> Iterator[Changes]:
        pool, keys = self.pool, sorted(self._changed)
        for key in keys:
            if answer := _answer_for(pool.workloads[key]):
                apply_provisioning(pool, answer, None)
        if pool.changes.workloads:
            pool.wake_placement_if_waiting()
            yield self._commit()
            return
        self._changed.clear()
        for observation in self._targets.reports_on(keys):
            apply_report(pool, observation)
        yield self._commit()
        pool.drop_archived(key for key in keys if key not in self._changed)

    def _round(self, intents: Sequence[ParsedMessage]) -> Changes:
        run_round(self.agenda, intents)
        self._round_at = NEVER
        return self._commit()

    def _commit(self) -> Changes:
        pool, changes = self.pool, self.pool.changes
        if changes.round_at is not None:
            self._round_at = min(self._round_at, changes.round_at)
        for key, old in changes.workloads.items():
            new = pool.workloads[key]
            self._changed.add(key)
            self._set_deadlines(new)
            if old is None or old.phase in PRESENT or new.phase in (*PRESENT, "released"):
                self._last_change_at = max(self._last_change_at, pool.now)
        pool.begin(pool.now)
        return changes

    def _set_deadlines(self, workload: Workload) -> None:
        self._ends.set(workload.key, self._ends_at(workload) if workload.phase in PRESENT else None)
        at = due_at(workload, self.pool.policy)
        self._timers.set(workload.key, at if at and at < _FOR_EVER_US else None)


class _Deadlines:
    """At most one time for each key."""

    def __init__(self) -> None:
        self._at: dict[str, int] = {}
        self._earliest_first: list[tuple[int, str]] = []
        """A heap. An entry that is not in `_at` any more is dropped when it comes first."""

    def set(self, key: str, at: int | None) -> None:
        if at is None:
            self._at.pop(key, None)
        elif self._at.get(key) != at:
            self._at[key] = at
            heappush(self._earliest_first, (at, key))

    def earliest(self) -> int:
        heap = self._earliest_first
        while heap and self._at.get(heap[0][1]) != heap[0][0]:
            heappop(heap)
        return heap[0][0] if heap else NEVER

    def take_due(self, now: int) -> Iterator[str]:
        while self.earliest() <= now:
            _, key = heappop(self._earliest_first)
            del self._at[key]
            yield key


def _answer_for(workload: Workload) -> messages.ProvisioningMessage | None:
    """What the provisioner says once it has done what it was told. A report tells of a start."""
    id_, attempt = workload.id, workload.attempt
    if workload.phase == "probing" and workload.target and not workload.probes[workload.target]:
        return messages.ProbeAnswered(workload=id_, target=workload.target, answer="reserved")
    if workload.moving_to:
        return messages.WorkloadProvisioned(workload=id_, target=workload.moving_to)
    if workload.phase == "evicting":
        return messages.WorkloadStopped(workload=id_, attempt=attempt)
    if workload.phase in PRESENT and workload.resize and workload.resize.awaits_answer:
        return messages.WorkloadProvisioned(
            workload=id_,
            target=workload.target,
            resources={**format_resources(workload.resize.resources)},
        )
    return None


def _stop_the_ageing_of_reports(pool: Pool) -> None:
    """A target reports only what changes, so nothing may go stale or time out meanwhile."""
    for target in list(pool.targets.values()):
        if pool.is_stale(target):
            pool.load_target(replace(target, current=False, down=False))
    policy = replace(
        pool.policy,
        report_ttl_us=_FOR_EVER_US,
        provision_timeout_us=_FOR_EVER_US,
        ready_timeout_us=None,
    )
    pool.load_state(replace(pool.state, policy=policy))


def _longest_pause(policy: Policy) -> int:
    """For how long the rules may wait on the clock alone before they start or stop a workload."""
    rebalance = policy.rebalance
    first_wait_us = max(
        policy.min_runtime_us,
        policy.stale_gang_after_us,
        policy.starvation_after_us or 0,
        rebalance.after_us + rebalance.cooldown_us if rebalance else 0,
    )
    # A nomination may then have to run out, before anyone looks for victims again.
    return first_wait_us + 2 * policy.eviction_timeout_us + SECOND
