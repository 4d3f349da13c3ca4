"""`rank_by`: the most available of a resource comes first, or the least under `pack`."""

from functools import partial
from itertools import dropwhile

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Ints
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Policy
from billet_scheduling.select.ranking.criterion import Criterion, Ranking


def resources_to_rank_by(policy: Policy, needs: Amounts) -> tuple[str, ...]:
    """Those from the first that the workload needs. If that leaves none, it is ranked by load.

    Placing a workload does not change what is free of a resource that it does not need, so every
    such workload would go to the same target. Under `pack` that is the aim: it keeps them off the
    targets where the resource is free. One that needs nothing has no load to go by.
    """
    listed = policy.rank_by
    if not listed or not needs or policy.strategy == "pack":
        return listed
    return tuple(dropwhile(lambda resource: resource not in needs, listed))


def rank_by(resource: str, least_first: bool) -> Criterion:
    def rank(ranking: Ranking, rows: Ints) -> Ints:
        amounts = ranking.room.available(resource, ranking.basis)[rows]
        values, is_checked = amounts if least_first else -amounts, amounts < UNCHECKED
        # A target that does not check the resource ties with the best that does.
        return np.where(is_checked, values, values.min(initial=UNCHECKED, where=is_checked))

    words = f"ranked first by free {resource}"
    return Criterion(step=f"rank_by:{resource}", words=words, ranker=lambda r: partial(rank, r))
