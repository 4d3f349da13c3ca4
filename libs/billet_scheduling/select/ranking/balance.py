"""The strategy `balance`, which picks the target where the workload strands the least.

Taking a size from free room that has the same proportions leaves those proportions as they were, so
no resource runs out ahead of the others. The score therefore grows with the angle between the size
and the free room, with each resource measured as a share of the pool's total.
"""

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Floats, Ints
from billet_scheduling.select.ranking.criterion import Criterion, Ranker, Ranking

_OPENING_CHARGE = 0.05
"""It is added for an empty target, to keep whole targets for the large workloads that may come."""
_TINY = np.finfo(float).tiny


def _by_imbalance(ranking: Ranking) -> Ranker:
    room, totals = ranking.room, ranking.room.targets.totals[ranking.basis]
    table, guests = room.table(sorted(totals), ranking.basis), room.guests()
    available, is_checked = table.available, table.available < UNCHECKED
    scale = table.vector({resource: 1 / total for resource, total in totals.items()})
    size, is_all_checked = table.vector(ranking.needs) * scale, is_checked.all()
    along, squares, size_squared = size * scale, scale**2, (size**2).dot(is_checked)

    def imbalance(rows: Ints) -> Floats:
        free = np.maximum(available.take(rows, 1), 0.0)
        if not is_all_checked:
            free *= is_checked.take(rows, 1)
        lengths = np.sqrt(squares.dot(free * free) * size_squared[rows])
        cosine = along.dot(free) / np.maximum(lengths, _TINY)
        scores: Floats = np.where(guests[rows], 1, 1 + _OPENING_CHARGE) - cosine
        return scores

    return imbalance


BALANCE = Criterion(
    step="balance",
    words="that would strand the least",
    applies=lambda policy, _: policy.strategy == "balance",
    ranker=_by_imbalance,
    is_cacheable=True,
)
