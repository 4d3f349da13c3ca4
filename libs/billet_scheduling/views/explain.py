"""Why a workload waits, or went where it did."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from msgspec.structs import replace

from billet import queries
from billet.subjects import workload_key
from billet_scheduling.model.amounts import Amounts, needs_of
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.time import to_datetime
from billet_scheduling.model.workload import PLACELESS, Decision, Workload
from billet_scheduling.placing.board import Board
from billet_scheduling.placing.filtering import ANYWHERE, Scope, rule_outs
from billet_scheduling.placing.fleet import Ints, Mask
from billet_scheduling.placing.ranking import choose_among, criteria
from billet_scheduling.placing.reasons import count_rule_outs, distance_from_fitting
from billet_scheduling.placing.room import Room
from billet_scheduling.placing.trial import Trial
from billet_scheduling.views.figures import figures
from billet_scheduling.views.line import place_in_line
from billet_scheduling.views.queues import quota_stop
from billet_scheduling.views.waits import Waits
from billet_scheduling.views.workloads import row_of, workload_named

_STEPS = {
    "targets": "in the pool",
    "fit": "eligible, with room",
    "prefer": "with the most preferred labels",
    "spread_by": "with the fewest of its group in the domain",
    "guests": "with the fewest guests, or of its group if it has one",
    "spread": "with the lowest load",
    "pack": "with the highest load",
    "balance": "that would strand the least",
    "name": "with the lowest name",
    "nominated": "where room was made for it",
}
_SCORE_DIGITS = 12


def explain(board: Board, request: queries.ExplainRequest) -> queries.Explanation:
    pool, waits = board.pool, Waits(lambda: board)
    workload = workload_named(pool, request.workload)
    needs = needs_of(pool.size_of(workload) or workload.request.resources)
    trial = Trial(board).give_back([workload] if workload.held_targets else [])
    is_member = workload.phase != "released"
    judge = _Judge(
        trial.room, workload, needs, board.crews.scope_of(workload) if is_member else ANYWHERE
    )
    names, part = board.fleet.names, request.target.lower()
    listed = (row for row in judge.best_first() if part in names[row])
    position, in_line = place_in_line(board, workload.key)
    return queries.Explanation(
        **row_of(pool, workload, waits),
        needs=figures(needs),
        position=position,
        in_line=in_line,
        quotas=_quotas(board, workload),
        decision=_decided(workload),
        eviction=_evicted(workload),
        victims=[queries.WorkloadView(**row_of(pool, w, waits)) for w in _victims(board, workload)],
        total=len(names),
        fitting=len(judge.ranks),
        causes=judge.causes,
        targets=[judge.verdict(row) for row in islice(listed, request.limit)],
    )


class _Judge:
    """Every target's rank or causes for one workload."""

    def __init__(self, room: Room, workload: Workload, needs: Amounts, scope: Scope) -> None:
        self._room, self._workload, self._needs = room, workload, needs
        self._rule_outs = list(rule_outs(room, workload, scope))
        self.causes, self._eligible = count_rule_outs(room, workload, scope)
        self._widest = room.pool.policy.bases[-1]
        for resource, amount in needs.items():
            is_short = self._eligible & (room.available(resource, self._widest) < amount)
            if short := int(np.count_nonzero(is_short)):
                self.causes[f"insufficient:{resource}"] = short
        self._scores: dict[int, float] = {}
        self._unranked = self._eligible.copy()
        ranked = [row for basis in room.pool.policy.bases for row in self._rank(basis)]
        self.ranks = {row: rank for rank, row in enumerate(ranked, 1)}

    def best_first(self) -> Iterator[int]:
        yield from self.ranks
        misses = np.flatnonzero(self._unranked)
        distances = distance_from_fitting(self._room, self._needs, misses)
        yield from misses[np.argsort(distances, kind="stable")].tolist()
        yield from np.flatnonzero(~self._eligible).tolist()

    def verdict(self, row: int) -> queries.Verdict:
        room, name = self._room, self._room.fleet.names[row]
        first = islice((cause for cause, mask in self._rule_outs if mask[row]), 1)
        short = (f"insufficient:{r}" for r in room.shortfall(name, self._needs, self._widest))
        grows = row in self.ranks and bool(room.shortfall(name, self._needs, Basis.CURRENT))
        return queries.Verdict(
            target=name,
            rank=self.ranks.get(row),
            causes=list(short if self._eligible[row] else first),
            needs_scale_up=grows,
            score=self._scores.get(row),
            free=self._free(name, Basis.CURRENT),
            free_at_ceiling=self._free(name, Basis.CEILING),
        )

    def _free(self, name: str, basis: Basis) -> queries.Figures:
        free = {resource: self._room.amount(name, resource, basis) for resource in self._needs}
        return figures({r: amount for r, amount in free.items() if amount is not None})

    def _rank(self, basis: Basis) -> list[int]:
        room, workload, needs = self._room, self._workload, self._needs
        fitting: Mask = self._unranked & room.fits(needs, basis)
        self._unranked &= ~fitting
        rows: Ints = np.flatnonzero(fitting)
        winner = choose_among(room, workload, needs, fitting)
        if winner is None:
            return []
        keys = []
        for _, criterion in criteria(room, workload, needs, basis, room.pool.policy.strategy):
            values = criterion(rows)
            if values.dtype.kind == "f":
                values = values.round(_SCORE_DIGITS)
                self._scores |= zip(rows.tolist(), np.abs(values).round(6).tolist(), strict=True)
            keys.append(values)
        # Rounding could split a near tie otherwise than the rule does, so its winner leads.
        is_beaten = rows != room.fleet.rows[winner.target]
        ranked: list[int] = rows[np.lexsort([*reversed(keys), is_beaten])].tolist()
        return ranked


def _quotas(board: Board, workload: Workload) -> list[queries.QuotaStop]:
    cohort = board.line.cohort_of.get(workload.key)
    if cohort is None:
        return []
    return list(map(quota_stop, Trial(board).excesses(workload, board.needs_to_serve(cohort))))


def _decided(workload: Workload) -> queries.Decided | None:
    placement = workload.placement
    if workload.probe_decision and workload.target:
        return _told(workload.probe_decision, workload.target, workload.since)
    if placement and placement.decision and workload.phase not in PLACELESS:
        decided = _told(placement.decision, placement.target, placement.at)
        # Drift and live moves overwrite the target, so the one that won is no longer known.
        has_moved = workload.phase != "released" and workload.since > placement.at
        return replace(decided, target=None) if has_moved else decided
    return None


def _told(decision: Decision, target: str, at: int) -> queries.Decided:
    return queries.Decided(
        target=target,
        at=to_datetime(at),
        basis="current" if decision.basis == Basis.CURRENT else "ceiling",
        needs_scale_up=decision.needs_scale_up,
        score=decision.score,
        steps=[
            queries.Step(step=step, left=left, message=_in_words(step))
            for step, left in decision.narrowed
        ],
    )


def _in_words(step: str) -> str:
    return _STEPS.get(step) or f"ranked first by free {step.removeprefix('rank_by:')}"


def _evicted(workload: Workload) -> queries.Evicted | None:
    if (eviction := workload.eviction) is None:
        return None
    return queries.Evicted(
        reason=eviction.reason,
        rule=eviction.rule,
        for_workload=eviction.claimant,
        to=eviction.to,
        at=to_datetime(eviction.since),
    )


def _victims(board: Board, claimant: Workload) -> list[Workload]:
    if claimant.phase not in PLACELESS:
        return []
    gang = claimant.request.gang
    claimants = board.crews.by_name[gang.name].members if gang else {claimant.key}
    victims = (
        workload
        for workload in board.pool.workloads.values()
        if workload.phase == "evicting"
        and workload.eviction
        and workload_key(workload.eviction.claimant or "") in claimants
    )
    return sorted(victims, key=lambda workload: workload.key)
