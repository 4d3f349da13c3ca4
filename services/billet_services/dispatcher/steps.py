"""What to do next about one Job, from all that is known of it. Pure."""

from enum import Enum, auto
from typing import NamedTuple

from billet.events import AnyWorkloadEvent, WorkloadEvicting, WorkloadPlaced, WorkloadReleased
from billet.messages import WorkloadRequested
from billet_scheduling.model.workload import PRESENT
from billet_services.dispatcher import marks
from billet_services.dispatcher.batch_job import Job
from billet_services.dispatcher.requests import is_placement_for


class Stage(Enum):
    UNKNOWN = auto()
    """Its member cannot be seen, so it may be running."""
    STARTING = auto()
    """Its copy is recorded on the hub, and still suspended."""
    RUNNING = auto()
    ENDED = auto()
    STOPPING = auto()
    GONE = auto()
    """Nothing of it can run any more, and the hub still records it."""


class Run(NamedTuple):
    """A Job's time on one member."""

    member: str
    stage: Stage
    copy: Job | None = None
    """On one cluster, the Job itself."""
    trouble: str | None = None
    """Why the stage is unknown."""
    is_kept: bool = False
    """It has ended, and its copy is to stay for a while, for its logs."""


class Whereabouts(NamedTuple):
    run: Run | None = None
    has_strays: bool = False
    """A copy or a pod that the hub does not record runs or could run, as after a deletion."""
    is_clearing: bool = False
    """There is no run, but pods or a copy of one are still on their way out."""


class Asking(NamedTuple):
    """What a Job that wants to run would ask for now, or why it cannot."""

    request: WorkloadRequested | None = None
    is_sent: bool = False
    problem: str | None = None


class Facts(NamedTuple):
    job: Job | None
    """None once it is deleted."""
    state: AnyWorkloadEvent | None
    where: Whereabouts
    is_held: bool = False
    """Its owner does not want it to run now."""
    asking: Asking = Asking()


class Step(Enum):
    REQUEST = auto()
    MARK = auto()
    """Note on the Job that it was requested, so that a release by someone else is recognised."""
    START = auto()
    RESUME = auto()
    CONFIRM = auto()
    SHOW = auto()
    """Nothing is to be done but to show on the Job how it stands."""
    STOP = auto()
    REFUSE_TO_STOP = auto()
    REMOVE_STRAYS = auto()
    REMOVE_ENDED = auto()
    REMOVE_RECORD = auto()
    SEND_STOPPED = auto()
    UNMARK = auto()
    RELEASE = auto()
    HOLD = auto()
    """Someone released its workload, so keep it out of the line until its owner resumes it."""
    FAIL = auto()
    """It had no place in time."""


CHECKED_STEPS = {Step.STOP, Step.REMOVE_STRAYS, Step.REMOVE_RECORD, Step.SEND_STOPPED, Step.RELEASE}
"""These stop work or give up room, so they are taken only on fresh reads. A watch may lag."""


def next_step(facts: Facts) -> Step:
    if facts.where.has_strays:
        return Step.REMOVE_STRAYS
    if facts.where.run:
        return _with_a_run(facts, facts.where.run)
    if facts.where.is_clearing:
        return Step.SHOW
    return _with_no_run(facts)


def _with_a_run(facts: Facts, run: Run) -> Step:
    state = facts.state
    match run.stage:
        case Stage.UNKNOWN | Stage.STOPPING:
            return Step.SHOW
        case Stage.GONE:
            return Step.REMOVE_RECORD
        case Stage.ENDED:
            return _after_the_end(facts, run)
    if _is_wrongly_taken_for_stuck(state, run) and not facts.is_held:
        return Step.REFUSE_TO_STOP
    if facts.is_held or (state and state.phase in ("evicting", "released")):
        return Step.STOP
    if run.stage is Stage.STARTING:
        return Step.RESUME if _is_placed_on(state, run.member) else Step.STOP
    # After a restore or a failover, Billet may be wrong about a Job that runs. It is told so.
    if state is None:
        return Step.REQUEST if facts.asking.request else Step.SHOW
    is_confirmed = _is_placed_on(state, run.member) and not isinstance(state, WorkloadPlaced)
    return Step.SHOW if is_confirmed else Step.CONFIRM


def _is_wrongly_taken_for_stuck(state: AnyWorkloadEvent | None, run: Run) -> bool:
    """A Job of many short pods always has one starting, so no report may ever show it ready."""
    is_timeout = isinstance(state, WorkloadEvicting) and state.reason == "not_ready"
    return is_timeout and run.copy is not None and run.copy.has_succeeded_in_part


def _after_the_end(facts: Facts, run: Run) -> Step:
    # The member's report releases the workload, as finished or failed. It needs the copy for that.
    if not (facts.job and facts.job.ending) or _is_placed_on(facts.state, run.member):
        return Step.SHOW
    if _is_live(facts.state):
        return Step.RELEASE
    return Step.SHOW if run.is_kept else Step.REMOVE_ENDED


def _with_no_run(facts: Facts) -> Step:
    job, state, request = facts.job, facts.state, facts.asking.request
    give_up = Step.RELEASE if _is_live(state) else Step.SHOW
    if job is None or job.ending:
        return give_up
    is_marked = marks.is_requested(job.metadata)
    if not request or (isinstance(state, WorkloadPlaced) and not is_placement_for(state, request)):
        # Remove the mark before releasing, or the release would look like someone else's.
        return Step.UNMARK if is_marked else give_up
    if isinstance(state, WorkloadReleased) and state.reason == "expired":
        return Step.FAIL
    # The Job has not ended, so a report that said `finished` was wrong. It is requested again.
    if isinstance(state, WorkloadReleased) and state.reason != "finished" and is_marked:
        return Step.HOLD
    if state is None or state.phase == "released":
        return Step.REQUEST
    if not is_marked:
        return Step.MARK
    if state.phase == "waiting" and not facts.asking.is_sent:
        return Step.REQUEST
    if isinstance(state, WorkloadPlaced):
        return Step.START
    return Step.SEND_STOPPED if state.phase in (*PRESENT, "lost") else Step.SHOW


def _is_live(state: AnyWorkloadEvent | None) -> bool:
    return state is not None and state.phase != "released"


def _is_placed_on(state: AnyWorkloadEvent | None, member: str) -> bool:
    return state is not None and state.phase in PRESENT and state.target == member
