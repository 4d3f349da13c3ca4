"""What a workload holds, where, and of what kind.

Reservations, quotas and evictions all count from `holds`, and not from a workload's phase or size.
So a new way to hold room needs only a new entry here.
"""

from collections.abc import Iterable
from enum import StrEnum, auto

from msgspec import Struct

from billet_scheduling.model.amounts import Amounts, total_of
from billet_scheduling.model.workload import HOLDING, Workload


class HoldKind(StrEnum):
    STAYING = auto()
    """It runs on the target or was promised it, and has not been told to stop."""
    EVICTING = auto()
    """It is on the target, and has been told to stop or to move."""
    ARRIVING = auto()
    """The target is the destination of its move."""
    LEAVING = auto()
    """It has gone from the target, whose reports may still show it."""
    RESERVED = auto()
    """Room that the target's report does not show yet. This comes on top of another hold."""


OCCUPYING = frozenset({HoldKind.STAYING, HoldKind.EVICTING, HoldKind.ARRIVING})
"""The holds that make a workload one of a target's own."""
RELEASING = frozenset({HoldKind.EVICTING, HoldKind.LEAVING})
"""The holds whose room will soon be free."""
ALLOCATED = frozenset({HoldKind.STAYING, HoldKind.ARRIVING})
"""The holds in a queue's allocation. A move counts once, and a workload that must stop does not."""
DEMANDED = frozenset({HoldKind.STAYING, HoldKind.EVICTING})
"""The holds in a queue's demand. A victim will wait again, so evicting it changes no fair share."""


class Hold(Struct, frozen=True, gc=False):
    kind: HoldKind
    target: str
    size: Amounts
    since: int


def holds(workload: Workload | None) -> list[Hold]:
    if workload is None:
        return []
    target, size, eviction = workload.target, workload.size, workload.eviction
    found = [Hold(HoldKind.RESERVED, name, size, workload.since) for name in workload.reserved]
    if target and eviction and workload.phase == "evicting":
        found.append(Hold(HoldKind.EVICTING, target, size, eviction.since))
        if eviction.to:
            found.append(Hold(HoldKind.ARRIVING, eviction.to, size, eviction.since))
    elif target and workload.phase in HOLDING:
        found.append(Hold(HoldKind.STAYING, target, size, workload.since))
    for name, departure in workload.departures.items():
        found.append(Hold(HoldKind.LEAVING, name, departure.size, departure.since))
    return found


def reserved_sizes(held: list[Hold]) -> dict[str, Amounts]:
    """The size that these holds reserve on each target."""
    return {hold.target: hold.size for hold in held if hold.kind is HoldKind.RESERVED}


def freed_by(victims: Iterable[Workload], target: str | None = None) -> Amounts:
    """The room that evicting these workloads would free: on one target, or on all of them."""
    return total_of(
        hold.size
        for victim in victims
        for hold in holds(victim)
        if hold.kind is HoldKind.STAYING and target in (None, hold.target)
    )
