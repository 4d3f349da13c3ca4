"""`allocate`: place each waiting workload that fits now, and tell the others why they wait."""

from heapq import nsmallest

from msgspec.structs import replace

from billet_scheduling.model.workload import Wait, Workload
from billet_scheduling.placing.board import Board
from billet_scheduling.placing.budget import Budget
from billet_scheduling.placing.claims import Claim, claim_of, why_over_quota
from billet_scheduling.placing.fitting import fit_claim, why_claim_waits
from billet_scheduling.placing.line import ANY_ROOM, ELIGIBILITY, QUOTA, Cohort, Topic
from billet_scheduling.placing.order import in_order
from billet_scheduling.placing.ranking import Choice
from billet_scheduling.placing.reasons import why_no_fit
from billet_scheduling.placing.trial import Trial
from billet_scheduling.state import lifecycle
from billet_scheduling.state.events import announce

_NO_FIT = ("capacity_unknown", "insufficient_capacity", "no_eligible_target")
_TOLD_AT_ONCE = 1000


def allocate(board: Board, budget: Budget) -> bool:
    """False if it ran out of steps."""
    line = board.line
    while line.untried and budget.allows("allocate"):
        for cohort in in_order(board, line.untried):
            claim = claim_of(board, cohort)
            budget.spend("allocate", 1 if isinstance(claim, Wait) else len(claim.members))
            wait = claim if isinstance(claim, Wait) else _place(board, claim)
            if wait:
                # An incomplete gang's other cohorts were told as they came, and nothing is new.
                for mate in [cohort] if wait is claim else line.with_its_gang(cohort):
                    _leave_waiting(board, mate, wait, budget)
            if not budget.allows("allocate"):
                break
    return not line.untried


def take_place(board: Board, workload: Workload, choice: Choice) -> None:
    """Place a workload on its chosen target, or ask that target first."""
    pool = board.pool
    if pool.targets[choice.target].config.probe:
        lifecycle.probe(pool, workload, choice.target, choice.decision)
    else:
        lifecycle.place(pool, workload, choice.target, choice.decision)
    board.sync()


def _place(board: Board, claim: Claim) -> Wait | None:
    if wait := why_over_quota(board, claim):
        return wait
    if len(claim.members) > 1:
        if trial := fit_claim(Trial(board), claim):
            trial.commit()
            return None
        return why_claim_waits(Trial(board), claim)
    workload, needs = claim.first, claim.members[0].needs
    if choice := board.scoreboard.choose(workload, needs, claim.scope):
        take_place(board, workload, choice)
        return None
    return why_no_fit(board.room, workload, needs, claim.scope)


def _leave_waiting(board: Board, cohort: Cohort, wait: Wait, budget: Budget) -> None:
    pool = board.pool
    if not (cohort.wait and cohort.wait.tells_the_same(wait)):
        cohort.untold = set(cohort.members)
    cohort.wait = wait
    for member in nsmallest(_TOLD_AT_ONCE, cohort.untold):
        cohort.untold.remove(member)
        workload = pool.workloads[member[1]]
        if not (workload.wait and workload.wait.tells_the_same(wait)):
            budget.spend("allocate")
            announce(
                pool, replace(workload, wait=wait, short_since=_short_since(board, workload, wait))
            )
    if cohort.untold:
        return
    board.line.sleep(cohort, _topics(cohort, wait))
    if board.evictable and (wait.reason in _NO_FIT or wait.reason == "quota"):
        for claimants in board.claimants.values():
            claimants.add(cohort)


def _short_since(board: Board, workload: Workload, wait: Wait) -> int | None:
    if not any(cause.startswith("insufficient:") for cause in wait.detail):
        return workload.short_since if wait.reason == "capacity_unknown" else None
    return workload.short_since or board.pool.now


def _topics(cohort: Cohort, wait: Wait) -> tuple[Topic, ...]:
    """What could help. The line wakes everyone for a pause, a policy or a queue."""
    request = cohort.request
    if wait.reason not in _NO_FIT and wait.reason != "quota":
        return ()
    if wait.reason == "quota" and request.gang is None:
        return (QUOTA,)
    topics: list[Topic] = [ELIGIBILITY]
    if request.gang:
        topics += [ANY_ROOM, QUOTA, ("gang", request.gang.name)]
    if request.constraints.group is not None:
        topics.append(("group", request.constraints.group))
    return tuple(topics)
