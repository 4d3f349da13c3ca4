"""The filters, which rule targets out for a workload before their room is looked at."""

from pkgutil import resolve_name

import numpy as np

from billet_scheduling.index.changes import Change, Topic
from billet_scheduling.index.columns import Mask
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.time import NEVER, SECOND
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import Filter, Terms, terms_of
from billet_scheduling.select.scope import Scope, scope_of

# Each is a module of this package and a name in it. A target that several of them rule out is
# counted under the first.
FILTERS: list[Filter] = [
    resolve_name(f"{__name__}.{name}")
    for name in (
        "cordoned:CORDONED",
        "selector:SELECTOR",
        "selector:AVOID",
        "pods:POD_SELECTOR",
        "taint:TAINT",
        "pods:POD_TAINT",
        "pods:POD_DEVICES",
        "stale_and_unhealthy:STALE",
        "stale_and_unhealthy:UNHEALTHY",
        "refused:REFUSED",
        "refused:NOT_READY",
        "still_present:STILL_PRESENT",
        "probes:NEEDS_PROBE",
        "probes:PROBE_GATED",
        "probes:PROBE_UNSCHEDULABLE",
        "probes:PROBE_TIMEOUT",
        "domains:GANG_LABEL",
        "domains:GANG_DOMAIN",
        "domains:GROUP_LABEL",
        "domains:GROUP_SPREAD",
        "bundle:BUNDLE",
        "failover:FAILOVER",
    )
]


def verdicts(room: Availability, terms: Terms) -> list[tuple[Filter, Mask]]:
    """Each filter that applies, in order, with the targets that it rules out."""
    return [(one, one.rules_out(room, terms)) for one in FILTERS if one.applies(terms)]


def not_considered(room: Availability, scope: Scope) -> Mask:
    """The targets that are no candidates to begin with, and so need no cause."""
    if scope.only:
        return ~room.targets.named(scope.only)
    return (
        room.targets.named(scope.leaving)
        if scope.leaving
        else np.zeros(len(room.targets.names), np.bool_)
    )


def eligible_under(room: Availability, terms: Terms) -> Mask:
    ruled_out = not_considered(room, terms.scope)
    for _, mask in verdicts(room, terms):
        ruled_out |= mask
    return ~ruled_out


def eligible_for(room: Availability, workload: Workload, scope: Scope) -> Mask:
    return eligible_under(room, terms_of(workload, scope, room.pool.now))


def first_against(room: Availability, workload: Workload, scope: Scope, name: str) -> Filter | None:
    """The first filter that rules out the target of this name, if any does."""
    terms, row = terms_of(workload, scope, room.pool.now), room.targets.rows[name]
    return next((one for one, mask in verdicts(room, terms) if mask[row]), None)


def topics_of(terms: Terms) -> set[Topic]:
    """Everything that can change which targets are eligible."""
    return {topic for one in FILTERS if one.applies(terms) for topic in one.depends_on(terms)}


def has_cacheable_filters(terms: Terms) -> bool:
    """Whether the eligible targets stay the same until `Change.ELIGIBILITY` is reported."""
    return topics_of(terms) == {Change.ELIGIBILITY}


def topics_for(index: PoolIndex, workload: Workload) -> set[Topic]:
    return topics_of(terms_of(workload, scope_of(index, workload), index.pool.now))


def recheck_at(topics: set[Topic], now: int) -> int:
    """Nothing announces the end of a verdict that depends on time, so it is checked each second."""
    return now + SECOND if Change.TIME in topics else NEVER
