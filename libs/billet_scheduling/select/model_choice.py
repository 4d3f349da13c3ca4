"""Choosing a model: the first that the workload accepts, its queues allow, and has room.

Each way to choose is an *option*: the workload's needs with one model of each resource in them.
"""

from collections import ChainMap, defaultdict
from collections.abc import Callable
from itertools import islice, product

import numpy as np
from msgspec.structs import replace

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.resource_models import (
    Models,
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
    chosen, by_label = models_in(needs, labels), defaultdict(list)
    for resource, label in labels.items():
        if resource in needs and resource not in chosen:
            by_label[label].append(resource)
    choices = [_choices(index, asked, label, resources) for label, resources in by_label.items()]
    combinations = islice(product(*choices), _MOST_OPTIONS)
    return [with_models(needs, dict(ChainMap(*each))) for each in combinations]


def _choices(
    index: PoolIndex, asked: Constraints, label: str, resources: list[str]
) -> list[Models]:
    """A node has one value of a label, so the resources that share it get the same model."""
    first, *others = (accepted(asked, r, label, index.targets.models(r)) for r in resources)
    return [dict.fromkeys(resources, m) for m in first if all(m in models for models in others)]


def allowed_options(trial: Trial, workload: Workload, needs: Amounts) -> list[Amounts]:
    if trial.full_store([(workload, needs)]):
        return []
    options = options_for(trial.index, workload.request.constraints, needs)
    return [option for option in options if not trial.excesses(workload, option)]


def choose_with_model(
    trial: Trial, workload: Workload, needs: Amounts, choose: Callable[[Amounts], Choice | None]
) -> Choice | None:
    """The best of the targets that `choose` gives for each option that the queues allow."""
    asked, policy, found = workload.request.constraints, trial.pool.policy, []
    is_ordered = has_preference(trial.index, asked, needs)
    for option in allowed_options(trial, workload, needs):
        if choice := choose(option):
            if is_ordered and choice.decision.basis == policy.bases[0]:
                return choice
            found.append(choice)
    if len(found) < 2 or is_ordered:
        return found[0] if found else None
    # Rank the winners of each option against each other. On one target, the earlier option wins.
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
    each = (
        (m.workload, options_for(index, m.workload.request.constraints, m.needs))
        for m in claim.members
    )
    able = [(workload, options) for workload, options in each if options]
    if len(able) < claim.count:
        return []
    wanted = {tuple(sorted(models_in(one, labels).items())): None for _, own in able for one in own}

    def with_these(models: Models) -> Claim:
        def matches(option: Amounts) -> bool:
            return models_in(option, labels).items() <= models.items()

        members = [Member(workload, next(filter(matches, own), own[0])) for workload, own in able]
        return replace(claim, members=members)

    each_model = islice(filter(None, wanted), _MOST_OPTIONS)
    return [with_these(dict(models)) for models in each_model] or [with_these({})]


def with_any_model(index: PoolIndex, claim: Claim) -> Claim:
    """The claim without the models that its members have now."""
    labels = index.pool.policy.models
    members = [Member(m.workload, without_models(m.needs, labels)) for m in claim.members]
    return replace(claim, members=members)
