"""The criteria that rank the targets with room. Each only breaks the ties of the one before."""

from msgspec.structs import replace

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Policy
from billet_scheduling.model.workload import Constraints
from billet_scheduling.select.ranking.balance import BALANCE
from billet_scheduling.select.ranking.criterion import Criterion
from billet_scheduling.select.ranking.prefer import PREFER
from billet_scheduling.select.ranking.rank_by import rank_by, resources_to_rank_by
from billet_scheduling.select.ranking.spread_and_pack import PACK, SPREAD
from billet_scheduling.select.ranking.spread_by_and_guests import FEWER_GUESTS, SPREAD_BY

CRITERIA = (PREFER, SPREAD_BY, FEWER_GUESTS, SPREAD, PACK, BALANCE)


def criteria_for(policy: Policy, asked: Constraints, needs: Amounts) -> list[Criterion]:
    """The criteria that apply to a workload, in order. After them, the lowest name wins."""
    if (resources := resources_to_rank_by(policy, needs)) != policy.rank_by:
        policy = replace(policy, rank_by=resources)
    by_resource = [rank_by(resource, policy.strategy == "pack") for resource in policy.rank_by]
    return [criterion for criterion in CRITERIA if criterion.applies(policy, asked)] + by_resource


def describe_step(step: str) -> str:
    named = (criterion for criterion in CRITERIA if criterion.step == step)
    return next(named, rank_by(step.partition(":")[2], least_first=False)).words
