"""Probes that answered `reserved` late, or while the pool was paused."""

from msgspec.structs import replace

from billet_scheduling.model.amounts import needs_of
from billet_scheduling.model.workload import Decision, Workload
from billet_scheduling.placing.board import Board
from billet_scheduling.placing.claims import why_barred
from billet_scheduling.placing.filtering import ANYWHERE, eligible_for
from billet_scheduling.placing.ranking import choose_among
from billet_scheduling.placing.trial import Trial
from billet_scheduling.state import lifecycle


def take_offers(board: Board) -> None:
    """Place each such workload there if it still fits, and cancel the probe if not."""
    pool = board.pool
    if pool.state.paused:
        return
    offered = (pool.workloads[key] for key in board.offered)
    for workload in sorted(offered, key=lambda w: (-w.request.priority, w.arrival)):
        names = sorted(name for name, is_reserved in workload.probes.items() if is_reserved)
        if found := _best_offer(board, workload, names):
            lifecycle.place(pool, workload, *found)
        else:
            lifecycle.cancel_probes(pool, workload, names)
        board.sync()


def _best_offer(board: Board, workload: Workload, names: list[str]) -> tuple[str, Decision] | None:
    if workload.probe_decision and workload.target in names:
        return workload.target, workload.probe_decision
    trial, needs = Trial(board).give_back([workload]), needs_of(board.pool.size_of(workload))
    if why_barred(board, workload) or trial.excesses(workload, needs):
        return None
    skips = {name: skip for name, skip in workload.skips.items() if name not in names}
    eligible = eligible_for(trial.room, replace(workload, skips=skips), ANYWHERE)
    eligible &= board.fleet.labels.domains("name").having(tuple(names))
    choice = choose_among(trial.room, workload, needs, eligible)
    return (choice.target, choice.decision) if choice else None
