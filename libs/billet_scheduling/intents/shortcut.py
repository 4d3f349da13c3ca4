"""The short way for the commonest intent: a new workload that fits, and concerns no other.

It skips the line and the round's chores, and ends exactly as the long way would.
"""

from billet.subjects import workload_key
from billet_scheduling.intents.workloads import newcomer
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.model.amounts import needs_of
from billet_scheduling.model.workload import Request
from billet_scheduling.placing.board import Board
from billet_scheduling.placing.claims import why_barred
from billet_scheduling.placing.filtering import ANYWHERE
from billet_scheduling.placing.trial import Trial
from billet_scheduling.state import lifecycle


def place_at_once(board: Board, letter: ParsedMessage) -> bool:
    """On a settled pool, place the workload that a letter asks for. False: take the long way."""
    pool, asked = board.pool, letter.command
    if type(asked) is not Request or asked.gang or asked.running_on is not None:
        return False
    key = workload_key(asked.id)
    if (
        key in pool.workloads
        or key in pool.listed_on
        or not pool.state.resources.issuperset(asked.resources)
        or _concerns_others(board, asked)
    ):
        return False
    seq = pool.seq
    workload = newcomer(pool, key, asked, letter.ref, letter.traceparent)
    needs = needs_of(pool.size_of(workload))
    is_barred = why_barred(board, workload) or (
        board.tree and Trial(board).excesses(workload, needs)
    )
    choice = None if is_barred else board.scoreboard.choose(workload, needs, ANYWHERE)
    if choice is None or pool.targets[choice.target].config.probe:
        pool.seq = seq
        return False
    lifecycle.place(pool, workload, choice.target, choice.decision)
    board.sync()
    return True


def _concerns_others(board: Board, asked: Request) -> bool:
    """Taking free room helps nobody, unless it moves shares, a group or room on its way."""
    if not board.line.cohorts and not board.nominees.keys:
        return False
    return bool(board.tree or board.fleet.coming) or asked.constraints.group is not None
