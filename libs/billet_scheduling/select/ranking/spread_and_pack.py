"""The strategies `spread` and `pack`, which rank by load unless `rank_by` applies.

A target's load is the share of its limit that it would have given out with the workload on it,
averaged over the checked resources that the workload needs.
"""

import numpy as np

from billet_scheduling.index.columns import Floats, Ints
from billet_scheduling.select.ranking.criterion import TINY, Criterion, Ranker, Ranking

_MOST_CELLS_COPIED = 16_000
"""Copying more than this out of the table takes longer than scoring every target in place."""


def _by_load(ranking: Ranking, sign: float) -> Ranker:
    room, needs, basis = ranking.room, ranking.needs, ranking.basis
    table = room.table(needs, basis)
    available, weight = table.available, room.targets.columns.weight[basis, table.columns]
    is_needed = table.vector(dict.fromkeys(needs, 1.0))
    size, is_all_checked = table.vector(needs)[:, None], not any(room.targets.unchecked.values())
    # Arithmetic on an array with no axes is quicker than on a Python number.
    usual = np.array(float(len(needs))), np.array(sign / (len(needs) + TINY))
    most_rows_copied = _MOST_CELLS_COPIED // max(1, len(is_needed))

    def load(rows: Ints) -> Floats:
        checked, scale = usual
        if not is_all_checked:
            checked = is_needed.dot(np.sign(weight.take(rows, 1)))
            scale = sign / (checked + TINY)
        if len(rows) <= most_rows_copied:
            spare = is_needed.dot((available.take(rows, 1) - size) * weight.take(rows, 1))
        else:
            before = np.einsum("r,rt,rt->t", is_needed, available, weight)
            spare = (before - size[:, 0].dot(weight))[rows]
        loads: Floats = (checked - spare) * scale
        return loads

    return load


SPREAD = Criterion(
    step="spread",
    words="with the lowest load",
    applies=lambda policy, _: policy.strategy == "spread" and not policy.rank_by,
    ranker=lambda ranking: _by_load(ranking, 1),
    is_cacheable=True,
)
PACK = Criterion(
    step="pack",
    words="with the highest load",
    applies=lambda policy, _: policy.strategy == "pack" and not policy.rank_by,
    ranker=lambda ranking: _by_load(ranking, -1),
    is_cacheable=True,
)
