"""Nominees: place each once its room is really free, or let it wait again."""

from msgspec.structs import replace

from billet_scheduling.actions.allocate import take_place
from billet_scheduling.actions.stalegangeviction import track_gangs
from billet_scheduling.model.amounts import needs_of
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.time import SECOND
from billet_scheduling.model.workload import Decision, Workload
from billet_scheduling.placing.board import Board
from billet_scheduling.placing.claims import Claim, Member
from billet_scheduling.placing.filtering import cause_on
from billet_scheduling.placing.fitting import fit_claim, narrowed_to
from billet_scheduling.placing.ranking import Choice, choose_target
from billet_scheduling.placing.trial import Trial
from billet_scheduling.state import lifecycle

# These may pass, and the room is worth keeping meanwhile.
_PASSING_CAUSES = ("stale", "unhealthy")
# With no patience at all, a claimant would be nominated and withdrawn for ever in one round.
_LEAST_PATIENCE_US = SECOND // 2


def tend_nominees(board: Board) -> str | None:
    """Look at the nominees that something has changed for, the earliest first.

    Returns the key of the starving nominee if its time ran out. It waits again only after all the
    others are seen to, so that the caller can choose afresh before anyone takes its room.
    """
    pool, nominees = board.pool, board.nominees
    while _gather(board):
        for key in sorted(nominees.to_check, key=lambda key: _turn(pool.workloads[key])):
            if key in nominees.to_check:
                _tend(board, _claim_of(board, pool.workloads[key]))
    for key in nominees.starving:
        if _has_timed_out(board, starving := pool.workloads[key]):
            _withdraw(board, [starving])
            return key
    return None


def _gather(board: Board) -> bool:
    """Add to the nominees to check those whom time, their gang or new room concerns."""
    pool, nominees = board.pool, board.nominees
    if board.take("nominations"):
        nominees.to_check.update(
            k for k in nominees.keys if _has_timed_out(board, pool.workloads[k])
        )
    track_gangs(board)
    if nominees.room_has_risen:
        nominees.room_has_risen = False
        for needs, keys in nominees.by_needs.items():
            if (board.room.fits(dict(needs), pool.policy.bases[-1]) & board.fleet.open).any():
                nominees.to_check |= keys
    return bool(nominees.to_check)


def _tend(board: Board, claim: Claim) -> None:
    members = [member.workload for member in claim.members]
    board.nominees.to_check.difference_update(member.key for member in members)
    start = Trial(board).give_back(members)
    if len(members) < claim.count or not _queue_allows(start, claim):
        _withdraw(board, members)
        return
    here, cause = _where_nominated(start, claim)
    if not board.pool.state.paused and _place(start, claim, here):
        return
    is_ruled_out = cause is not None and cause not in _PASSING_CAUSES
    is_late = any(
        _has_timed_out(board, w) and w.key not in board.nominees.starving for w in members
    )
    if is_ruled_out or is_late:
        _withdraw(board, members)


def _claim_of(board: Board, nominee: Workload) -> Claim:
    """The nominee, with the others of its gang that must start together."""
    gang, members, count = nominee.request.gang, [nominee], 1
    if gang and (missing := board.crews.missing(gang.name)):
        keys = board.crews.by_name[gang.name].nominated
        members = sorted((board.pool.workloads[key] for key in keys), key=_turn)
        count = max(missing, len(members))
    scope = replace(board.crews.scope_of(nominee), probes=False)
    return Claim([Member(member, needs_of(member.size)) for member in members], count, scope)


def _queue_allows(start: Trial, claim: Claim) -> bool:
    """Its queue may have been changed or filled since it was nominated."""
    tree, first = start.board.tree, claim.first
    return tree is None or not (
        tree.why_unknown(first.request.queue) or start.excesses(first, claim.most_needs)
    )


def _where_nominated(start: Trial, claim: Claim) -> tuple[Trial | None, str | None]:
    """A trial that places the claim on its own targets; or else what rules one of those out."""
    trial, scope = _without_later_nominees(start, claim), claim.scope
    bases, fits, passing = start.board.pool.policy.bases, True, None
    for member in claim.members:
        workload, name = member.workload, member.workload.target or ""
        cause = cause_on(trial.room, workload, scope, name)
        if cause and cause not in _PASSING_CAUSES:
            return None, cause
        fitting = [basis for basis in Basis if not trial.room.shortfall(name, member.needs, basis)]
        fits, passing = fits and bases[-1] in fitting, passing or cause
        basis = bases[0] if bases[0] in fitting else bases[-1]
        decision = Decision(basis, Basis.CURRENT not in fitting, (("nominated", 1),))
        trial.hold(workload, Choice(name, decision))
        scope = narrowed_to(trial, scope, name)
    return (trial if fits and not passing else None), passing


def _without_later_nominees(start: Trial, claim: Claim) -> Trial:
    """A fork in which only earlier nominees hold room on the claim's targets."""
    board, trial = start.board, start.fork()
    own = {member.workload.key for member in claim.members}
    for name in {member.workload.target or "" for member in claim.members}:
        for key in board.nominees.on_target[name] - own:
            if _turn(other := board.pool.workloads[key]) > _turn(claim.first):
                trial.room.free(name, other.size)
    return trial


def _place(start: Trial, claim: Claim, where_nominated: Trial | None) -> bool:
    """Place the claim where it was nominated, or else wherever it fits. False if nowhere."""
    board, first = start.board, claim.first
    if trial := where_nominated or fit_claim(start, claim):
        trial.commit()
        return True
    if first.key in board.nominees.starving:
        # It evicted nobody, so nothing keeps it from a target that must be asked first.
        scope = board.crews.scope_of(first)
        if choice := choose_target(start.room, first, claim.members[0].needs, scope):
            take_place(board, first, choice)
            return True
    return False


def _withdraw(board: Board, members: list[Workload]) -> None:
    # The event comes first, so that nobody who follows events sees the room given out twice.
    for workload in members:
        lifecycle.wait_again(board.pool, workload)
    board.sync()


def _has_timed_out(board: Board, nominee: Workload) -> bool:
    """If it has not, the board is reminded of when it will."""
    deadline = nominee.since + max(board.pool.policy.eviction_timeout_us, _LEAST_PATIENCE_US)
    if deadline > board.pool.now:
        board.remind(deadline)
    return deadline <= board.pool.now


def _turn(nominee: Workload) -> int:
    assert nominee.nomination
    return nominee.nomination.order
