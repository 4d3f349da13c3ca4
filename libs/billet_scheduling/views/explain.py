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
from billet_scheduling.model.resource_models import known, model_name, models_in, pinned
from billet_scheduling.model.sizes import size_after_resize
from billet_scheduling.model.time import to_datetime
from billet_scheduling.model.workload import PLACELESS, Decision, Workload
from billet_scheduling.select import fit
from billet_scheduling.select.choose import best_of, ranking_of
from billet_scheduling.select.claims import claim_alone
from billet_scheduling.select.failover.guard import with_unsafe_targets
from billet_scheduling.select.filters.pods import MODEL
from billet_scheduling.select.model_choice import allowed_options, has_preference, options_for
from billet_scheduling.select.no_fit import count_causes, insufficient, split_too_finely
from billet_scheduling.select.ranking import criteria_for, describe_step
from billet_scheduling.select.scope import ANYWHERE, Scope, scope_of
from billet_scheduling.select.trial import Trial
from billet_scheduling.views.arrival import first_target, last_change_of_target
from billet_scheduling.views.current_waits import Waits
from billet_scheduling.views.numbers import figures, number
from billet_scheduling.views.parts import split_for
from billet_scheduling.views.queues import quota_stop
from billet_scheduling.views.ruled_out import ruled_out, why_not
from billet_scheduling.views.waiting_line import place_in_line
from billet_scheduling.views.warnings import about_workload
from billet_scheduling.views.workloads import row_of, workload_named

_STEPS = {
    "targets": "in the pool",
    "fit": "eligible, with room",
    "totals": "eligible, with room in their totals",
    "name": "with the lowest name",
    "nominated": "where room was made for it",
}
_SCORE_DIGITS = 12


def explain(index: PoolIndex, request: queries.ExplainRequest) -> queries.Explanation:
    pool, waits = index.pool, Waits(lambda: index)
    workload = workload_named(pool, request.workload)
    needs = needs_of(pool.size_of(workload) or workload.request.resources)
    if workload.next_resize and workload.phase not in PLACELESS:
        # Its new size is what waits, so that is what the targets are judged for.
        needs = needs_of(size_after_resize(workload) | workload.next_resize.resources)
    trial = Trial(index).give_back([workload] if workload.held_targets else [])
    is_member = workload.phase != "released"
    scope = scope_of(index, workload) if is_member else ANYWHERE
    if workload.phase == "waiting":
        scope = with_unsafe_targets(trial, claim_alone(index, workload, scope)).scope
    judged = _Verdicts(trial, workload, needs, scope)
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
        causes=judged.counts,
        ruled_out=ruled_out(trial.room, judged.causes),
        warnings=about_workload(index, workload),
        targets=[judged.verdict(row) for row in islice(listed, request.limit)],
        free_by_model=judged.free_by_model(),
        time=pool.time,
    )


class _Verdicts:
    """Every target's rank or causes for one workload."""

    def __init__(self, trial: Trial, workload: Workload, needs: Amounts, scope: Scope) -> None:
        room, asked = trial.room, workload.request.constraints
        self._room, self._workload, self._needs = room, workload, needs
        self._stores = trial.index.stores
        self._accepted = options_for(trial.index, asked, needs)
        self._full_store = (
            trial.full_store([(workload, needs)]) if workload.phase == "waiting" else None
        )
        # If its queues allow nothing, `quotas` says so, and the targets are judged without them.
        options = allowed_options(trial, workload, needs) or self._accepted
        self.causes = count_causes(room, workload, needs, scope, options)
        self._option_on: dict[int, Amounts] = {}
        self._eligible = self.causes.eligible
        self._scores: dict[int, float] = {}
        self._unranked = self._eligible.copy()
        in_turn = (
            [[one] for one in options] if has_preference(trial.index, asked, needs) else [options]
        )
        bases = () if self._full_store else room.pool.policy.bases
        ranked = [row for basis in bases for some in in_turn for row in self._rank(some, basis)]
        self.ranks = {row: rank for rank, row in enumerate(ranked, 1)}

    @property
    def counts(self) -> dict[str, int]:
        """A shared resource that is full is lacking on every eligible target."""
        if self._full_store is None:
            return self.causes.counts
        eligible = int(np.count_nonzero(self._eligible))
        return self.causes.counts | {insufficient(self._full_store.resource): eligible}

    def best_first(self) -> Iterator[int]:
        yield from self.ranks
        misses = np.flatnonzero(self._unranked)
        distances = fit.distance(self._room, self._needs, misses)
        yield from misses[np.argsort(distances, kind="stable")].tolist()
        yield from np.flatnonzero(~self._eligible).tolist()

    def verdict(self, row: int) -> queries.Verdict:
        room, name = self._room, self._room.targets.names[row]
        first = (one.by.cause for one in self.causes.exclusions if one.first[row])
        lacking = fit.shortfall(room, name, self._needs)
        if self._full_store:
            lacking.setdefault(self._full_store.resource, self._full_store.needed)
        short = map(insufficient, lacking)
        split = (split_too_finely(r) for r, mask in self.causes.fragmented.items() if mask[row])
        option, pods, labels = (
            self._option_on.get(row),
            self._workload.pods,
            room.pool.policy.models,
        )
        grows = option is not None and not fit.fits_on(room, name, option, pods, Basis.CURRENT)
        models = models_in(option or {}, labels)
        return queries.Verdict(
            target=name,
            rank=self.ranks.get(row),
            causes=[*short, *split] if self._eligible[row] else list(first),
            needs_scale_up=grows,
            score=self._scores.get(row),
            free=self._free(name, Basis.CURRENT),
            free_at_ceiling=self._free(name, Basis.CEILING),
            why=why_not(room, self.causes, self._needs, row),
            split=split_for(room.parts(name), self._needs, pinned(pods, models, labels)),
            models=known(models),
        )

    def free_by_model(self) -> queries.Figures:
        room, labels = self._room, self._room.pool.policy.models
        models = (known(models_in(option, labels)).items() for option in self._accepted)
        names = dict.fromkeys(model_name(*pair) for pairs in models for pair in pairs)
        # A model that its queues do not allow has its free room shown all the same.
        others = (one.first for one in self.causes.exclusions if one.by is MODEL)
        rows = (
            np.flatnonzero(np.logical_or.reduce([self._eligible, *others])).tolist()
            if names
            else []
        )
        free = [
            fit.available_on(room, room.targets.names[row], names, Basis.CURRENT) for row in rows
        ]
        return {name: number(sum(max(0, on_one.get(name, 0)) for on_one in free)) for name in names}

    def _free(self, target: str, basis: Basis) -> queries.Figures:
        """What a target has available, with the shared resources that it reaches."""
        reached = self._needs.keys() & self._room.pool.targets[target].report.shared
        shared = {r: free for r in sorted(reached) if (free := self._stores.free(r)) is not None}
        return figures(fit.available_on(self._room, target, self._needs, basis) | shared)

    def _rank(self, options: list[Amounts], basis: Basis) -> list[int]:
        room, workload, needs = self._room, self._workload, self._needs
        before = self._unranked.copy()
        for option in options:
            fitting: Mask = fit.fits(room, option, workload.pods, self._unranked, basis)
            self._option_on |= dict.fromkeys(np.flatnonzero(fitting).tolist(), option)
            self._unranked &= ~fitting
        rows: Ints = np.flatnonzero(before & ~self._unranked)
        if not len(rows):
            return []
        ranking, keys = ranking_of(room, workload.request.constraints, needs, basis), []
        for criterion in criteria_for(room.pool.policy, ranking.constraints, needs):
            values = criterion.ranker(ranking)(rows)
            if values.dtype.kind == "f":
                values = values.round(_SCORE_DIGITS)
                self._scores |= zip(rows.tolist(), np.abs(values).round(6).tolist(), strict=True)
            keys.append(values)
        # Rounding could break a near tie differently from `best_of`, so its winner goes first.
        is_beaten = rows != best_of(ranking, rows)[0]
        ranked: list[int] = rows[np.lexsort([*reversed(keys), is_beaten])].tolist()
        return ranked


def _quotas(index: PoolIndex, workload: Workload) -> list[queries.QuotaStop]:
    group = index.waiting.group_of.get(workload.key)
    if group is None:
        return []
    needs, trial = index.waiting.needs_to_serve(group), Trial(index)
    options = options_for(index, workload.request.constraints, needs) or [needs]
    excesses = dict.fromkeys(excess for one in options for excess in trial.excesses(workload, one))
    return list(map(quota_stop, excesses))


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
