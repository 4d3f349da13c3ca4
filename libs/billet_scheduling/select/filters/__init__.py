"""The filters, which rule targets out for a workload before their room is looked at."""

from pkgutil import resolve_name

import numpy as np

from billet_scheduling.index.columns import Mask
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import Filter
from billet_scheduling.select.scope import Scope
from billet_scheduling.state.pool import Pool

# Each is a module of this package and a class in it. A target that several of them rule out is
# counted under the first.
FILTERS: list[type[Filter]] = [
    resolve_name(f"{__name__}.{name}")
    for name in (
        "cordoned:Cordoned",
        "selector:Selector",
        "taint:Taint",
        "stale:Stale",
        "unhealthy:Unhealthy",
        "refused:Refused",
        "still_present:StillPresent",
        "probes:NeedsProbe",
        "probes:ProbeGated",
        "probes:ProbeUnschedulable",
        "probes:ProbeTimeout",
        "spread:GangDomain",
        "spread:GroupSpread",
    )
]


def filters_for(pool: Pool, workload: Workload, scope: Scope) -> list[Filter]:
    """The filters that apply to a workload, in order."""
    return [found for kind in FILTERS if (found := kind.of(pool, workload, scope))]


def eligible_for(room: Availability, workload: Workload, scope: Scope) -> Mask:
    """The targets that no filter rules out."""
    ruled_out = np.zeros(len(room.targets.names), np.bool_)
    for one in filters_for(room.pool, workload, scope):
        ruled_out |= one.rules_out(room)
    return ~ruled_out


def first_against(
    room: Availability, workload: Workload, scope: Scope, target: str
) -> Filter | None:
    """The first filter that rules one target out, if any does."""
    filters, row = filters_for(room.pool, workload, scope), room.targets.rows[target]
    return next((one for one in filters if one.rules_out(room)[row]), None)


def describe(cause: str) -> str:
    """The words that follow a count of the targets which a cause rules out."""
    return next((kind.words for kind in FILTERS if kind.cause == cause), cause)
