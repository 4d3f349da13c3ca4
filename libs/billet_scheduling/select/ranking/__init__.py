"""The criteria that rank the targets with room. Each only breaks the ties of the one before."""

from billet_scheduling.model.policy import Policy
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.ranking.balance import Balance
from billet_scheduling.select.ranking.criterion import Criterion
from billet_scheduling.select.ranking.fewest_guests import FewestGuests, FewestInDomain
from billet_scheduling.select.ranking.prefer import Prefer
from billet_scheduling.select.ranking.rank_by import RankBy
from billet_scheduling.select.ranking.spread_and_pack import Pack, Spread

CRITERIA = (Prefer, FewestInDomain, FewestGuests, Spread, Pack, Balance, RankBy)
"""In order. If they leave a tie, the lowest name wins."""


def criteria_for(policy: Policy, workload: Workload) -> list[Criterion]:
    """The criteria that apply to a workload, in order."""
    constraints = workload.request.constraints
    return [found for kind in CRITERIA for found in kind.of(policy, constraints)]
