"""`spread_by` and `prefer_fewer_guests`: the least crowded domain or target comes first."""

from billet_scheduling.select.filters.domains import members_in_domain
from billet_scheduling.select.ranking.criterion import Criterion

SPREAD_BY = Criterion(
    step="spread_by",
    words="with the fewest of its group in the domain",
    applies=lambda _, asked: asked.spread_by,
    ranker=lambda ranking: members_in_domain(ranking.room, ranking.constraints).take,
)
FEWER_GUESTS = Criterion(
    step="guests",
    words="with the fewest guests, or of its group if it has one",
    applies=lambda policy, _: policy.prefer_fewer_guests,
    ranker=lambda ranking: ranking.room.guests(ranking.constraints.group).take,
)
