"""Replaying a trace of jobs on a pool, and noting what became of each."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from billet import events
from billet.errors import Rejected, quoted
from billet_scheduling.forward.jobs import Job, Splitter
from billet_scheduling.forward.run import Arrival, ForwardRun
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.workload import Wait, Workload
from billet_scheduling.select.claims import claim_of
from billet_scheduling.select.trial import Trial
from billet_scheduling.select.wait_reasons import why_waiting
from billet_scheduling.state.pool import Pool

_PREFIX = "job:"
_HELD_IN_VAIN = Wait(WaitReason.INSUFFICIENT_CAPACITY, "room was held for it, and never came free")


class Fate(Struct, gc=False):
    """What became of one job. Times count from the arrival of the trace's first job."""

    job: Job
    submitted_at: int
    runs: list[tuple[int, int]] = []
    """When each attempt began and ended. Each was evicted, except the last if it finished."""
    evictions: list[str] = []
    """The reason of each."""
    moves: int = 0
    running_since: int | None = None
    is_finished: bool = False
    stopped_by: tuple[str, str] | None = None
    """If it never finished, the reason and the words of its last wait or of its rejection."""


class Replayed(Struct, frozen=True):
    fates: list[Fate]
    """In the order of arrival."""
    capacity: Amounts
    """The sum of the targets' limits."""
    targets: int


def replay(pool: Pool, jobs: Sequence[Job], on_finish: Callable[[], None]) -> Replayed:
    """The pool is changed. Workloads that it has already end at their durations, if at all."""
    return _Replay(pool, jobs, on_finish).run()


class _Replay:
    def __init__(self, pool: Pool, jobs: Sequence[Job], on_finish: Callable[[], None]) -> None:
        in_order = sorted(jobs, key=lambda job: job.submitted_at)
        self._pool, self._start, self._on_finish = pool, pool.now, on_finish
        self._fates = [Fate(job, job.submitted_at - in_order[0].submitted_at) for job in in_order]
        self._fate_of: dict[str, Fate] = {}
        """By the key of each workload that is not released yet."""
        self._forward = ForwardRun(pool, self._ends_at)

    def run(self) -> Replayed:
        pool = self._pool
        for changes in self._forward.transactions(self._arrivals()):
            for event in changes.events:
                self._note(event)
        self._forward.agenda.refresh()
        index = self._forward.agenda.index
        for group in index.waiting.groups.values():
            wait = why_waiting(Trial(index), claim_of(index, group)).wait
            for _, key in group.members:
                self._leave_waiting(key, wait)
        for key in index.nominees.keys:
            self._leave_waiting(key, _HELD_IN_VAIN)
        capacity = index.targets.totals[pool.policy.widest_basis]
        return Replayed(self._fates, capacity, len(index.targets.names))

    def _leave_waiting(self, key: str, wait: Wait) -> None:
        if fate := self._fate_of.get(key):
            # The message names the gang that was made up for the job, and should name the job.
            gang = quoted(key.rpartition(".")[0])
            fate.stopped_by = wait.reason, wait.message.replace(gang, quoted(fate.job.id))

    def _ends_at(self, workload: Workload) -> int | None:
        fate = self._fate_of.get(workload.key)
        if fate and workload.placement:
            return workload.placement.at + fate.job.run_us
        return workload.ends_at

    def _arrivals(self) -> Iterator[Arrival]:
        splitter = Splitter(self._pool)
        for number, fate in enumerate(self._fates):
            try:
                requests = splitter.requests(fate.job, f"{_PREFIX}{number}")
            except Rejected as rejection:
                fate.stopped_by = rejection.reason, rejection.message
                continue
            self._fate_of |= dict.fromkeys((request.id for request in requests), fate)
            intents = [ParsedMessage("", request, request.id) for request in requests]
            yield self._start + fate.submitted_at, intents

    def _note(self, event: events.AnyEvent) -> None:
        """The members of a gang start and stop together, so the first event stands for all."""
        key = getattr(event, "workload", None) or ""
        if (fate := self._fate_of.get(key)) is None:
            return
        now = self._pool.now - self._start
        match event:
            case events.WorkloadPlaced() if fate.running_since is None:
                fate.running_since = now
            case events.WorkloadEvicting(to=str()):
                fate.moves += 1
            case events.WorkloadEvicting() if fate.running_since is not None:
                fate.runs.append((fate.running_since, now))
                fate.evictions.append(event.reason)
                fate.running_since = None
            case events.WorkloadReleased():
                del self._fate_of[key]
                if fate.running_since is not None:
                    fate.runs.append((fate.running_since, now))
                    fate.running_since, fate.is_finished = None, True
                    self._on_finish()
                elif not fate.is_finished:
                    fate.stopped_by = event.reason, "its wait_timeout ran out"
            case events.InputRejected():
                fate.stopped_by = event.reason, event.message
