"""What rules targets out for a workload, in words."""

import numpy as np

from billet import queries
from billet_scheduling.model.amounts import Amounts, in_words
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.no_fit import Causes


def ruled_out(room: Availability, causes: Causes) -> list[queries.RuledOut]:
    return [
        queries.RuledOut(
            cause=one.by.cause, count=one.count, message=one.in_words(room), advice=one.by.advice
        )
        for one in causes.exclusions
    ]


def why_not(room: Availability, causes: Causes, needs: Amounts, row: int) -> str:
    """What one target's cause and its free room leave unsaid."""
    if exclusion := next((one for one in causes.exclusions if one.first[row]), None):
        by = exclusion.by
        if by.detail:
            return by.detail(room, exclusion.terms, np.array([row]))
        return "" if by.words == by.cause else f"a target {by.words}"
    if any(mask[row] for mask in causes.fragmented.values()):
        return causes.fragmentation.on(room.targets.names[row]).words()
    real = fit.real_capacity_below(room, room.targets.names[row], needs)
    has = " and ".join(f"{in_words(amount)} {resource}" for resource, amount in real.items())
    return has and f"it really has {has}, and overcommit gives no single workload more than that"
