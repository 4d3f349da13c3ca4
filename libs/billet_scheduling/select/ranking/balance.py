"""The strategy `balance`, which picks the target where the least room is left unusable.

Taking a size from free room that has the same proportions leaves those proportions as they were, so
no resource runs out ahead of the others. The score therefore grows with the angle between the size
and the free room, with each resource measured as a share of the pool's total.

What a fraction leaves on its device can go only to a smaller one, so that adds to the score too.
"""

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Floats, Ints
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.resource_models import without_models
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.ranking.criterion import TINY, Criterion, Ranker, Ranking

OPENING_CHARGE = 0.05
"""It is added for an empty target, to keep whole targets for the large workloads that may come."""
_REMAINDER_CHARGE = 0.3


def totals_to_balance(room: Availability, basis: Basis) -> Amounts:
    return without_models(room.targets.totals[basis], room.pool.policy.models)


def _by_imbalance(ranking: Ranking) -> Ranker:
    room, left_on_device = ranking.room, fit.left_on_device(ranking.room, ranking.needs)
    totals = totals_to_balance(room, ranking.basis)
    table, guests = room.table(sorted(totals), ranking.basis), room.guests()
    scale = table.vector({resource: 1 / total for resource, total in totals.items()})
    size, is_all_checked = (
        table.vector(ranking.needs) * scale,
        not any(room.targets.unchecked.values()),
    )
    along, squares, whole_size_squared = size * scale, scale**2, size.dot(size)

    def imbalance(rows: Ints) -> Floats:
        available = table.available.take(rows, 1)
        free, size_squared = np.maximum(available, 0.0), whole_size_squared
        if not is_all_checked:
            is_checked = available < UNCHECKED
            free, size_squared = free * is_checked, (size**2).dot(is_checked)
        lengths = np.sqrt(squares.dot(free * free) * size_squared)
        cosine = along.dot(free) / np.maximum(lengths, TINY)
        scores: Floats = np.where(guests[rows], 1, 1 + OPENING_CHARGE) - cosine
        return scores + _REMAINDER_CHARGE * left_on_device(rows) if left_on_device else scores

    return imbalance


BALANCE = Criterion(
    step="balance",
    words="that would leave the least room unusable",
    applies=lambda policy, _: policy.strategy == "balance",
    ranker=_by_imbalance,
    is_cacheable=True,
)
