"""The moves that rebalancing would make now. The pool is changed: give it a copy."""

from msgspec.structs import replace

from billet import messages, queries
from billet_scheduling.actions import commit
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.messages.commands import rebalance_policy
from billet_scheduling.model.policy import RebalancePolicy
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.rebalancing.loads import Loads
from billet_scheduling.select.rebalancing.next_move import MoveSearch, is_uneven
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.moves import broken_shown, move_shown

_MOST_STEPS = 100_000
_NOT_ALL = "these are only the first moves; ask again once they are done"


def rebalancing(pool: Pool, request: queries.RebalanceRequest) -> queries.Rebalancing:
    """It does not wait for `after` or `max_moves`. Like a real move, each holds both targets."""
    index, policy = PoolIndex(pool), _policy(pool, request)
    before = after = Loads(index, policy.by)
    moves: list[queries.Move] = []
    steps, is_complete = 0.0, False
    while len(moves) < request.limit and steps < _MOST_STEPS and not is_complete:
        search = MoveSearch(index, policy, len(pool.workloads))
        move = search.next_move(after if pool.policy.strategy == "spread" else None)
        steps += search.steps_taken()
        if move:
            commit.move(index, move.assignments, move.reason, move.rule)
            movers = [pool.workloads[workload.key] for workload, _ in move.assignments]
            moves += _shown(movers)
            after = Loads(index, policy.by)
        is_complete = move is None
    return queries.Rebalancing(
        enabled=pool.policy.rebalance is not None,
        by=policy.by,
        threshold=policy.threshold,
        moves=moves,
        loads=[
            queries.TargetLoad(
                target=name,
                before=round(float(before.loads[at]), 2),
                after=round(float(after.loads[at]), 2),
                resource=before.fullest(at),
            )
            for at, name in enumerate(before.names)
        ],
        gap_before=round(before.gap, 2),
        gap_after=round(after.gap, 2),
        broken=broken_shown(index),
        message=_why_no_more(pool, policy, after) if is_complete else _NOT_ALL,
    )


def _policy(pool: Pool, request: queries.RebalanceRequest) -> RebalancePolicy:
    policy = pool.policy.rebalance or rebalance_policy(messages.Rebalance())
    threshold = policy.threshold if request.threshold is None else request.threshold
    return replace(policy, by=request.by or policy.by, threshold=threshold)


def _shown(movers: list[Workload]) -> list[queries.Move]:
    """A request to move the first takes along those from its own target, and its gang.

    The members of a split bundle may come from several targets, and each needs its own request.
    """
    first, leaders, shown = movers[0], dict[str | None, str](), []
    for mover in movers:
        is_gang = mover.request.gang is not None and mover.request.gang == first.request.gang
        leader = first.id if is_gang else leaders.get(mover.target, mover.id)
        leaders.setdefault(mover.target, leader)
        shown.append(move_shown(mover, None if leader == mover.id else leader))
    return shown


def _why_no_more(pool: Pool, policy: RebalancePolicy, loads: Loads) -> str:
    if pool.policy.strategy != "spread":
        return f"loads are evened out only under the strategy spread, not {pool.policy.strategy}"
    if not loads.names and policy.by == "usage":
        return "no open target reports its usage; rebalance by requested instead"
    if not is_uneven(loads.gap, policy):
        return f"the loads are within {policy.threshold:g} points of each other"
    return (
        "no other move would lower a high load: what is there is not movable, moved lately, "
        "is too large, or has no room elsewhere until these moves are done"
    )
