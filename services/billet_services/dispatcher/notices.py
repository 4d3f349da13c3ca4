"""What the dispatcher tells a Job's owner, in events and in an annotation. Pure."""

from typing import NamedTuple

from billet.events import (
    WorkloadEvicting,
    WorkloadNominated,
    WorkloadProbing,
    WorkloadReleased,
    WorkloadWaiting,
)
from billet_services.dispatcher import marks
from billet_services.dispatcher.steps import Facts, Run, Stage
from billet_services.wording.workloads import why_released

_RELEASED = "Released"
_LONGEST = 1000
_EVICTIONS = {
    "reclaim": "another queue takes back room that it had lent",
    "preempt": "a Job of its queue with a higher priority needs the room",
    "consolidation": "it is moved to make room for another workload",
    "drain": "that cluster is being drained",
    "not_ready": "its pods were not ready within the pool's ready_timeout",
    "overrun": "it ran past its duration, on room that was held for another workload",
}


class Notice(NamedTuple):
    reason: str
    message: str
    is_warning: bool = False

    @property
    def short_message(self) -> str:
        return self.message[:_LONGEST]

    def __str__(self) -> str:
        return f"{self.reason}: {self.short_message}"


def notice_of(facts: Facts, how_to_resume: str) -> Notice | None:
    """How a Job stands when there is nothing to do. With None, the last notice stays."""
    job, state, run = facts.job, facts.state, facts.where.run
    if job is None:
        return None
    if ending := job.ending:
        member = job.metadata.annotations.get(marks.MEMBER)
        if not member:
            return None
        if ending.condition == "Complete":
            return Notice("Finished", f"it completed on {member}")
        why = ": ".join(filter(None, (ending.reason, ending.message)))
        return Notice("Failed", f"it failed on {member}: {why}", is_warning=True)
    if run:
        return _of_a_run(run)
    if facts.is_held:
        was_released = job.metadata.annotations.get(marks.STATUS, "").startswith(_RELEASED)
        return None if was_released else Notice("Held", f"it is not in line; {how_to_resume}")
    if problem := facts.asking.problem:
        return Notice("Invalid", problem, is_warning=True)
    match state:
        case WorkloadWaiting() if state.reason != "queued":
            return Notice("Waiting", f"{state.reason}: {state.message}")
        case WorkloadNominated():
            return Notice("Waiting", f"room is being made for it on {state.target}")
        case WorkloadProbing():
            return Notice("Waiting", f"{state.target} is asked whether it can take it")
    return None


def _of_a_run(run: Run) -> Notice | None:
    if run.stage is Stage.RUNNING:
        return Notice("Started", f"it runs on {run.member}, where its pods and logs are")
    if run.stage is Stage.STOPPING:
        return Notice("Stopping", f"it waits for its pods on {run.member} to be gone")
    if run.stage is Stage.UNKNOWN and run.trouble:
        message = f"it may still run on {run.member}, so it starts nowhere else: {run.trouble}"
        return Notice("MemberUnreachable", message, is_warning=True)
    return None


def evicted(order: WorkloadEvicting) -> Notice:
    """It leaves out the claimant, which may belong to another team."""
    why = ": ".join(filter(None, (order.reason, _EVICTIONS.get(order.reason))))
    message = f"it is stopped on {order.target}, and goes back in line ({why})"
    return Notice("Evicted", message, is_warning=True)


def refused(member: str, words: str) -> Notice:
    return Notice("Refused", f"{member} did not take it: {words}", is_warning=True)


def released(event: WorkloadReleased, how_to_resume: str) -> Notice:
    why = why_released(event.reason, failed=False) or "an operator asked for that"
    message = f"Billet released it ({event.reason}: {why}), so it is suspended; {how_to_resume}"
    return Notice(_RELEASED, message, is_warning=True)


def expired(event: WorkloadReleased) -> Notice:
    why = ": ".join(filter(None, (event.wait_reason, event.message)))
    message = f"it had no place within its {marks.WAIT_TIMEOUT} ({why or 'it was never tried'})"
    return Notice("WaitTimeout", message, is_warning=True)


def stuck(words: str) -> Notice:
    return Notice("Stuck", f"a cluster refuses the dispatcher's call: {words}", is_warning=True)


def caveat(words: str) -> Notice:
    return Notice("NotChecked", words, is_warning=True)
