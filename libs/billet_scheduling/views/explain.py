"""Why a workload waits, or went where it did."""

from itertools import islice

from billet import queries
from billet.subjects import workload_key
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import needs_of
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.sizes import size_after_resize
from billet_scheduling.model.time import to_datetime
from billet_scheduling.model.workload import PLACELESS, Decision, Workload
from billet_scheduling.select.claims import claim_alone
from billet_scheduling.select.failover.guard import with_unsafe_targets
from billet_scheduling.select.model_choice import options_for
from billet_scheduling.select.ranking import describe_step
from billet_scheduling.select.scope import ANYWHERE, scope_of
from billet_scheduling.select.trial import Trial
from billet_scheduling.views.arrival import first_target, last_change_of_target
from billet_scheduling.views.current_waits import Waits
from billet_scheduling.views.numbers import figures
from billet_scheduling.views.queues import quota_stop
from billet_scheduling.views.ruled_out import ruled_out
from billet_scheduling.views.verdicts import Verdicts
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


def explain(index: PoolIndex, request: queries.ExplainRequest) -> queries.Explanation:
    pool, waits = index.pool, Waits(lambda: index)
    workload = workload_named(pool, request.workload)
    needs = needs_of(pool.size_of(workload) or workload.request.resources)
    if workload.next_resize and workload.phase not in PLACELESS:
        # Its new size is what waits, so that is what the targets are judged for.
        needs = needs_of(size_after_resize(workload) | workload.next_resize.resources)
    trial = Trial(index).give_back([workload] if workload.held_targets else [])
    scope = ANYWHERE if workload.phase == "released" else scope_of(index, workload)
    if workload.phase == "waiting":
        scope = with_unsafe_targets(trial, claim_alone(index, workload, scope)).scope
    verdicts = Verdicts(trial, workload, needs, scope)
    names, part = index.targets.names, request.target.lower()
    listed = (row for row in verdicts.best_first() if part in names[row])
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
        fitting=len(verdicts.ranks),
        causes=verdicts.counts,
        ruled_out=ruled_out(trial.room, verdicts.causes),
        warnings=about_workload(index, workload),
        targets=[verdicts.verdict(row) for row in islice(listed, request.limit)],
        free_by_model=verdicts.free_by_model(),
        time=pool.time,
    )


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
