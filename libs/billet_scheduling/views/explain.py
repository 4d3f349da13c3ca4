"""Why a workload waits, or went where it did."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from billet import queries
from billet.subjects import workload_key
from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts, needs_of
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.time import to_datetime
from billet_scheduling.model.workload import PLACELESS, Decision, Workload
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.choose import choose_among
from billet_scheduling.select.no_fit import count_causes, insufficient
from billet_scheduling.select.ranking import criteria_for, describe_step
from billet_scheduling.select.ranking.criterion import Ranking
from billet_scheduling.select.scope import ANYWHERE, Scope, scope_of
from billet_scheduling.select.trial import Trial
from billet_scheduling.views.arrival import first_target, last_change_of_target
from billet_scheduling.views.current_waits import Waits
from billet_scheduling.views.numbers import figures
from billet_scheduling.views.queues import quota_stop
from billet_scheduling.views.ruled_out import ruled_out, why_not
from billet_scheduling.views.waiting_line import place_in_line
from billet_scheduling.views.warnings import about_workload
from billet_scheduling.views.workloads import row_of, workload_named

_STEPS = {
    "targets": "in the pool",
    "fit": "eligible, with room",
    "name": "with the lowest name",
    "nominated": "where room was made for it",
}
_SCORE_DIGITS = 12


def explain(index: PoolIndex, request: queries.ExplainRequest) -> queries.Explanation:
    pool, waits = index.pool, Waits(lambda: index)
    workload = workload_named(pool, request.workload)
    needs = needs_of(pool.size_of(workload) or workload.request.resources)
    trial = Trial(index).give_back([workload] if workload.held_targets else [])
    is_member = workload.phase != "released"
    judged = _Verdicts(
        trial.room, workload, needs, scope_of(index, workload) if is_member else ANYWHERE
    )
    names, part = index.targets.names, request.target.lower()
    listed = (row for row in judged.best_first() if part in names[row])
    in_pool, in_queue = place_in_line(index, workload)
    return queries.Explanation(
        **row_of(pool, workload, waits),
        needs=figures(needs),
        position=in_pool.position,
        in_line=in_pool.length,
        queue_position=in_queue.position,
        queue_in_line=in_queue.length,
        quotas=_quotas(index, workload),
        decision=_decided(workload),
        eviction=_evicted(workload),
        victims=[queries.WorkloadView(**row_of(pool, w, waits)) for w in _victims(index, workload)],
        total=len(names),
        fitting=len(judged.ranks),
        causes=judged.causes.counts,
        ruled_out=ruled_out(trial.room, judged.causes),
        warnings=about_workload(index, workload),
        targets=[judged.verdict(row) for row in islice(listed, request.limit)],
    )


class _Verdicts:
    """Every target's rank or causes for one workload."""

    def __init__(
        self, room: Availability, workload: Workload, needs: Amounts, scope: Scope
    ) -> None:
        self._room, self._workload, self._needs = room, workload, needs
        self.causes = count_causes(room, workload, needs, scope)
        self._eligible = self.causes.eligible
        self._scores: dict[int, float] = {}
        self._unranked = self._eligible.copy()
        ranked = [row for basis in room.pool.policy.bases for row in self._rank(basis)]
        self.ranks = {row: rank for rank, row in enumerate(ranked, 1)}

    def best_first(self) -> Iterator[int]:
        yield from self.ranks
        misses = np.flatnonzero(self._unranked)
        distances = fit.distance(self._room, self._needs, misses)
        yield from misses[np.argsort(distances, kind="stable")].tolist()
        yield from np.flatnonzero(~self._eligible).tolist()

    def verdict(self, row: int) -> queries.Verdict:
        room, name = self._room, self._room.targets.names[row]
        first = (one.by.cause for one in self.causes.exclusions if one.first[row])
        short = (insufficient(resource) for resource in fit.shortfall(room, name, self._needs))
        grows = row in self.ranks and bool(fit.shortfall(room, name, self._needs, Basis.CURRENT))
        return queries.Verdict(
            target=name,
            rank=self.ranks.get(row),
            causes=list(short if self._eligible[row] else first),
            needs_scale_up=grows,
            score=self._scores.get(row),
            free=figures(fit.available_on(room, name, self._needs, Basis.CURRENT)),
            free_at_ceiling=figures(fit.available_on(room, name, self._needs, Basis.CEILING)),
            why=why_not(room, self.causes, self._needs, row),
        )

    def _rank(self, basis: Basis) -> list[int]:
        room, workload, needs = self._room, self._workload, self._needs
        fitting: Mask = self._unranked & fit.fits(room, needs, basis)
        self._unranked &= ~fitting
        rows: Ints = np.flatnonzero(fitting)
        winner = choose_among(room, workload, needs, fitting)
        if winner is None:
            return []
        ranking, keys = Ranking(room, workload.request.constraints, needs, basis), []
        for criterion in criteria_for(room.pool.policy, ranking.constraints, needs):
            values = criterion.ranker(ranking)(rows)
            if values.dtype.kind == "f":
                values = values.round(_SCORE_DIGITS)
                self._scores |= zip(rows.tolist(), np.abs(values).round(6).tolist(), strict=True)
            keys.append(values)
        # Rounding could break a near tie differently from `choose_among`, so its winner goes first.
        is_beaten = rows != room.targets.rows[winner.target]
        ranked: list[int] = rows[np.lexsort([*reversed(keys), is_beaten])].tolist()
        return ranked


def _quotas(index: PoolIndex, workload: Workload) -> list[queries.QuotaStop]:
    group = index.waiting.group_of.get(workload.key)
    if group is None:
        return []
    needs = index.waiting.needs_to_serve(group)
    return [quota_stop(excess) for excess in Trial(index).excesses(workload, needs)]


def _decided(workload: Workload) -> queries.Decided | None:
    placement = workload.placement
    if workload.probe_decision and workload.target:
        return _as_decided(workload.probe_decision, workload.target, workload.since)
    if placement is None or workload.phase in PLACELESS:
        return None
    for relocation in reversed(placement.relocations):
        if (move := relocation.move) and move.decision:
            return _as_decided(move.decision, relocation.target, move.since)
    if placement.decision:
        return _as_decided(placement.decision, first_target(workload), placement.at)
    return None


def _as_decided(decision: Decision, target: str | None, at: int) -> queries.Decided:
    return queries.Decided(
        target=target,
        at=to_datetime(at),
        basis="current" if decision.basis == Basis.CURRENT else "ceiling",
        needs_scale_up=decision.needs_scale_up,
        score=decision.score,
        steps=[
            queries.Step(step=step, left=left, message=_STEPS.get(step) or describe_step(step))
            for step, left in decision.narrowed
        ],
    )


def _evicted(workload: Workload) -> queries.Evicted | None:
    eviction = workload.eviction
    if eviction is None and workload.placement and workload.phase not in PLACELESS:
        relocation = last_change_of_target(workload.placement)
        eviction = relocation.move if relocation else None
    if eviction is None:
        return None
    return queries.Evicted(
        reason=eviction.reason,
        rule=eviction.rule,
        for_workload=eviction.claimant,
        to=eviction.to,
        at=to_datetime(eviction.since),
    )


def _victims(index: PoolIndex, claimant: Workload) -> list[Workload]:
    if claimant.phase not in PLACELESS:
        return []
    gang = claimant.request.gang
    claimants = index.gangs.members[gang.name].all if gang else {claimant.key}
    victims = (
        workload
        for workload in index.pool.workloads.values()
        if workload.phase == "evicting"
        and workload.eviction
        and workload_key(workload.eviction.claimant or "") in claimants
    )
    return sorted(victims, key=lambda workload: workload.key)
