"""A round of placement."""

from collections.abc import Callable, Iterable
from functools import partial

from msgspec.structs import replace

from billet.errors import Rejected
from billet_scheduling.actions import consolidation, preempt, reclaim
from billet_scheduling.actions.allocate import allocate
from billet_scheduling.actions.claiming import RulesFor, make_room, make_room_for
from billet_scheduling.actions.drain import drain
from billet_scheduling.actions.nominations import tend_nominees
from billet_scheduling.actions.offers import take_offers
from billet_scheduling.actions.stalegangeviction import evict_stale_gangs
from billet_scheduling.actions.starvation import guard_starving
from billet_scheduling.intents.apply import apply_intent
from billet_scheduling.intents.shortcut import place_at_once
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.messages.answers import answer, reject
from billet_scheduling.model.time import NEVER, SECOND
from billet_scheduling.model.workload import QUEUED
from billet_scheduling.placing.board import Board
from billet_scheduling.placing.budget import Budget
from billet_scheduling.state.capacity import learned_sizes
from billet_scheduling.state.events import announce
from billet_scheduling.state.reservations import store_workload

_RULES: dict[str, RulesFor] = {
    "consolidation": consolidation.rules_for,
    "reclaim": reclaim.rules_for,
    "preempt": preempt.rules_for,
}
_CHORES: dict[str, Callable[[Board, Budget], bool]] = {
    "allocate": allocate,
    **{action: partial(make_room, action, rules_for) for action, rules_for in _RULES.items()},
    "stalegangeviction": evict_stale_gangs,
    "drain": drain,
    "starvation": guard_starving,
}
_LEARNING_US_PER_TARGET = 100


def run_round(board: Board, letters: Iterable[ParsedMessage]) -> None:
    """Act on what other writers changed, then on each intent as if it had come alone."""
    pool, budget = board.pool, Budget()
    is_settled = _settle(board, budget)
    for letter in letters:
        first_event = len(pool.changes.events)
        try:
            if not (is_settled and place_at_once(board, letter)):
                apply_intent(board, letter)
                is_settled = _settle(board, budget)
        except Rejected as rejection:
            reject(pool, letter, rejection)
        else:
            answer(pool, letter, first_event)
    _plan_next_round(board, is_settled)


def _settle(board: Board, budget: Budget) -> bool:
    """Do the chores until none has anything new to look at. False if steps ran out first."""
    pool = board.pool
    # 1. Take in what changed.
    board.sync()
    if board.due:
        _learn(board)
        _lift_restraints(board)
    order = (*pool.policy.actions.names, "drain", "starvation")
    while True:
        # 2. Those who were promised room have first call on it.
        starving = tend_nominees(board)
        last_seq = pool.seq
        if starving:
            _choose_afresh(board, starving, budget)
        if board.offered:
            take_offers(board)
        # 3. The actions run in order. One that runs out of steps holds back those after it, but
        #    never `allocate`: a plain request is not kept waiting for a search for victims.
        is_settled = all(_CHORES[name](board, budget) for name in order)
        if not is_settled:
            allocate(board, budget)
        if not is_settled or not _has_work(board):
            break
        if pool.seq == last_seq and not starving and not any(board.claimants.values()):
            break
    # 4. Whoever was not reached is at least told so.
    for key in sorted(board.line.unannounced):
        announce(pool, replace(pool.workloads[key], wait=QUEUED))
    return is_settled


def _choose_afresh(board: Board, key: str, budget: Budget) -> None:
    """Give a starving workload's room out again before anyone else can take it.

    As a nominee it could evict nobody, so it has its chance at that first.
    """
    cohort = board.line.cohort_of[key]
    actions = (name for name in board.pool.policy.actions.names if name in _RULES)
    if not any(make_room_for(cohort, name, _RULES[name], board, budget, set()) for name in actions):
        guard_starving(board, budget)


def _has_work(board: Board) -> bool:
    """Whether anything is left that another pass could do something for."""
    nominees = board.nominees
    return bool(board.line.cohorts or nominees.keys or board.draining or board.crews.changed)


def _learn(board: Board) -> None:
    pool = board.pool
    if not pool.policy.learn:
        board.take("learning")
    elif pool.now >= board.learn_at and board.take("learning"):
        # It reads every report, so a large fleet does it less often.
        board.learn_at = pool.now + min(SECOND, len(pool.targets) * _LEARNING_US_PER_TARGET)
        if (learned := learned_sizes(pool)) != pool.state.learned:
            pool.put_state(replace(pool.state, learned=learned))
            board.sync()


def _lift_restraints(board: Board) -> None:
    pool = board.pool
    for key in sorted(board.restrained) if board.take("restraints") else ():
        workload = pool.workloads[key]
        assert workload.restraint
        claimant = pool.workloads.get(workload.restraint.claimant)
        last_cause = max(
            pool.state.configured_seq,
            board.last_release.get(workload.request.queue, 0),
            max(claimant.released_seq, claimant.arrival) if claimant else NEVER,
        )
        if last_cause > workload.restraint.since_seq:
            store_workload(pool, replace(workload, restraint=None))


def _plan_next_round(board: Board, is_settled: bool) -> None:
    pool = board.pool
    is_attentive = bool(
        board.line.sleeping
        or board.nominees.keys
        or board.draining
        or board.crews.by_name
        or board.restrained
        or pool.policy.learn
        or not is_settled
    )
    if is_attentive != pool.state.attentive:
        pool.put_state(replace(pool.state, attentive=is_attentive))
    learn_at = board.learn_at if pool.policy.learn and "learning" in board.due else NEVER
    at = min(board.alarm, board.fleet.expires_at, learn_at) if is_settled else pool.now
    pool.changes.round_at = max(at, pool.now) if is_attentive and at < NEVER else None
