"""Why workloads wait, in today's figures.

A record's `wait` is stored only when its reason or causes change, so its counts and words age.
"""

from collections.abc import Callable

from billet_scheduling.model.workload import QUEUED, Wait, Workload
from billet_scheduling.placing.board import Board
from billet_scheduling.placing.claims import claim_of, why_over_quota
from billet_scheduling.placing.fitting import fit_claim, why_claim_waits
from billet_scheduling.placing.line import Cohort
from billet_scheduling.placing.reasons import why_no_fit
from billet_scheduling.placing.trial import Trial


def has_figures(workload: Workload) -> bool:
    """Whether it waits for a reason whose words can age."""
    wait = workload.wait if workload.phase == "waiting" else None
    return wait is not None and (bool(wait.detail) or wait.reason == "quota")


class Waits:
    """Good for one snapshot. Each cohort is tried once, and the board is asked for only then."""

    def __init__(self, board: Callable[[], Board]) -> None:
        self._board = board
        self._found: dict[Cohort, Wait | None] = {}

    def of(self, workload: Workload) -> Wait:
        """The reason and causes are always those of its latest event."""
        stored = workload.wait or QUEUED
        if not has_figures(workload):
            return stored
        board = self._board()
        cohort = board.line.cohort_of.get(workload.key)
        if cohort is None:
            return stored
        if cohort not in self._found:
            mates = board.line.with_its_gang(cohort)
            self._found |= dict.fromkeys(mates, _try(board, cohort))
        fresh = self._found[cohort]
        return fresh if fresh and fresh.tells_the_same(stored) else stored


def _try(board: Board, cohort: Cohort) -> Wait | None:
    claim = claim_of(board, cohort)
    if isinstance(claim, Wait):
        return claim
    if wait := why_over_quota(board, claim):
        return wait
    if fit_claim(Trial(board), claim):
        return None
    if len(claim.members) > 1:
        return why_claim_waits(Trial(board), claim)
    return why_no_fit(board.room, claim.first, claim.members[0].needs, claim.scope)
