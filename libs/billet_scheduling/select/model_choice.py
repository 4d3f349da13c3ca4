"""Choosing a model: the first that the workload accepts, its queues allow, and has room.

Each way to choose is an *option*: the workload's needs with one model of each resource in them.
"""

from collections.abc import Callable
from itertools import islice, product

import numpy as np
from msgspec.structs import replace

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.resource_models import (
    accepted,
    models_in,
    selected,
    with_models,
    without_models,
)
from billet_scheduling.model.workload import Constraints, Workload
from billet_scheduling.select.choose import Choice, best_of, ranking_of
from billet_scheduling.select.claims import Claim, Member
from billet_scheduling.select.trial import Trial

_MOST_OPTIONS = 256


def options_for(index: PoolIndex, asked: Constraints, needs: Amounts) -> list[Amounts]:
    """In the order of preference. Needs that have no model to choose are their own only option."""
    if not (labels := index.pool.policy.models):
        return [needs]
    chosen = models_in(needs, labels)
    choices = [
        [
            (resource, model)
            for model in accepted(asked, resource, label, index.targets.models(resource))
        ]
        for resource, label in labels.items()
        if resource in needs and resource not in chosen
    ]
    return [with_models(needs, dict(models)) for models in islice(product(*choices), _MOST_OPTIONS)]


def allowed_options(trial: Trial, workload: Workload, needs: Amounts) -> list[Amounts]:
    options = options_for(trial.index, workload.request.constraints, needs)
    return [option for option in options if not trial.excesses(workload, option)]


def choose_with_model(
    trial: Trial, workload: Workload, needs: Amounts, choose: Callable[[Amounts], Choice | None]
) -> Choice | None:
    """The best of the targets that `choose` gives for each option that the queues allow."""
    asked, policy, found = workload.request.constraints, trial.pool.policy, []
    for option in allowed_options(trial, workload, needs):
        if choice := choose(option):
            if choice.decision.basis == policy.bases[0] and has_preference(
                trial.index, asked, needs
            ):
                return choice
            found.append(choice)
    if len(found) < 2 or has_preference(trial.index, asked, needs):
        return found[0] if found else None
    basis = min(choice.decision.basis for choice in found)
    rows = trial.index.targets.rows
    by_row = {rows[c.target]: c for c in reversed(found) if c.decision.basis == basis}
    row, _, _ = best_of(ranking_of(trial.room, asked, needs, basis), np.array(sorted(by_row)))
    return by_row[row]


def has_preference(index: PoolIndex, asked: Constraints, needs: Amounts) -> bool:
    """Whether the order of its options is the request's own."""
    labels = index.pool.policy.models.items()
    return any(selected(asked, r, label) for r, label in labels if r in needs)


def claims_by_model(index: PoolIndex, claim: Claim) -> list[Claim]:
    """The claim once for each model. A member that does not accept it has its first choice."""
    labels = index.pool.policy.models
    if not labels:
        return [claim]
    options = [options_for(index, m.workload.request.constraints, m.needs) for m in claim.members]
    wanted = dict.fromkeys(
        frozenset(models_in(one, labels).items()) for own in options for one in own
    )

    def member_with(
        models: frozenset[tuple[str, str]], member: Member, own: list[Amounts]
    ) -> Member:
        matching = (one for one in own if models.issuperset(models_in(one, labels).items()))
        return Member(member.workload, next(matching, own[0]))

    return [
        replace(claim, members=members)
        for models in islice(filter(None, wanted) if any(wanted) else wanted, _MOST_OPTIONS)
        if len(
            members := [
                member_with(models, m, own)
                for m, own in zip(claim.members, options, strict=True)
                if own
            ]
        )
        >= claim.count
    ]


def with_any_model(index: PoolIndex, claim: Claim) -> Claim:
    """The claim without the models that its members have now."""
    labels = index.pool.policy.models
    members = [Member(m.workload, without_models(m.needs, labels)) for m in claim.members]
    return replace(claim, members=members)
