"""`rank_by`: the most available of a resource comes first, or the least under `pack`."""

from functools import partial

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Ints
from billet_scheduling.select.ranking.criterion import Criterion, Ranking


def rank_by(resource: str, least_first: bool) -> Criterion:
    def rank(ranking: Ranking, rows: Ints) -> Ints:
        amounts = ranking.room.available(resource, ranking.basis)[rows]
        values, is_checked = amounts if least_first else -amounts, amounts < UNCHECKED
        # A target that does not check the resource ties with the best that does.
        return np.where(is_checked, values, values.min(initial=UNCHECKED, where=is_checked))

    words = f"ranked first by free {resource}"
    return Criterion(step=f"rank_by:{resource}", words=words, ranker=lambda r: partial(rank, r))
