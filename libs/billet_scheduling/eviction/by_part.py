"""Ordering a target's candidates so that they clear one device or node after another.

Taken by cost alone, victims would be scattered, and hundreds might go before any node was free.
"""

from collections import defaultdict
from itertools import zip_longest

from billet_scheduling.model.amounts import Amounts, beyond
from billet_scheduling.model.workload import Pods, Workload
from billet_scheduling.parts.footprint import PartName
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability

_Holders = list[tuple[Workload, Amounts]]


def victims_by_part(
    room: Availability, target: str, needs: Amounts, pods: Pods, candidates: list[Workload]
) -> list[list[Workload]]:
    """For each part, the victims that would let it take one more share or pod, cheapest first.

    `candidates` must be in that order too.
    """
    occupancy = room.targets.parts.of[target]
    holders: defaultdict[PartName, _Holders] = defaultdict(list)
    for workload in candidates:
        for part, held in occupancy.footprint(workload.key).by_part().items():
            holders[part].append((workload, held))
    each_kind = []
    for gaps in fit.gaps_on(room, target, needs, pods):
        on_each_part = (_enough(on_it, gaps.get(part)) for part, on_it in holders.items())
        each_kind.append(sorted(filter(None, on_each_part), key=_cost))
    return [victims for in_turn in zip_longest(*each_kind) for victims in in_turn if victims]


def _enough(holders: _Holders, gap: Amounts | None) -> list[Workload]:
    """The cheapest that fill the gap, or one of no higher priority that does so alone."""
    if not gap:
        return []
    taken, lacking = [], dict(gap)
    for workload, held in holders:
        if any(map(held.get, lacking)):
            taken.append(workload)
            lacking = beyond(lacking, held)
    if lacking:
        return []
    alone = ([w] for w, held in holders if not beyond(gap, held))
    return min([taken, *alone], key=_cost)


def _cost(victims: list[Workload]) -> tuple[int, int, int]:
    return victims[-1].request.priority, len(victims), -max(victim.attempt for victim in victims)
