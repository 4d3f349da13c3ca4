"""Saying why a workload fits no target."""

from collections import Counter

import numpy as np
from msgspec import Struct

from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.amounts import Amounts, in_words
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.workload import Wait, Workload
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters import describe, verdicts
from billet_scheduling.select.filters.filter import terms_of
from billet_scheduling.select.scope import Scope

_MOST_RESOURCES_NAMED = 3


class Blocked(Struct, frozen=True):
    wait: Wait
    lacks_room: bool = False
    """Some eligible target has too little of a resource."""


class Causes(Struct, frozen=True):
    """How many targets each cause rules out for one workload."""

    filtered: dict[str, int]
    """By cause. Each target is counted under the first filter that rules it out."""
    short: dict[str, int]
    """By resource. An eligible target is counted once for each resource that it lacks."""
    eligible: Mask
    is_capacity_hidden: bool

    @property
    def counts(self) -> dict[str, int]:
        return self.filtered | {insufficient(r): count for r, count in self.short.items()}


def insufficient(resource: str) -> str:
    """The cause for a target that has too little of a resource."""
    return f"insufficient:{resource}"


def count_causes(room: Availability, workload: Workload, needs: Amounts, scope: Scope) -> Causes:
    eligible, is_hidden = np.ones(len(room.targets.names), np.bool_), False
    filtered: Counter[str] = Counter()
    for one, ruled_out in verdicts(room, terms_of(workload, scope, room.pool.now)):
        if count := int(np.count_nonzero(eligible & ruled_out)):
            filtered[one.cause] += count
            eligible &= ~ruled_out
            is_hidden |= one.hides_capacity
    short = {
        resource: count
        for resource, is_short in fit.short_of(room, needs).items()
        if (count := int(np.count_nonzero(eligible & is_short)))
    }
    return Causes(dict(filtered), short, eligible, is_hidden)


def why_no_fit(room: Availability, workload: Workload, needs: Amounts, scope: Scope) -> Blocked:
    causes = count_causes(room, workload, needs, scope)
    if causes.is_capacity_hidden:
        reason = WaitReason.CAPACITY_UNKNOWN
    else:
        reason = WaitReason.INSUFFICIENT_CAPACITY if causes.short else WaitReason.NO_ELIGIBLE_TARGET
    others = ", ".join(f"{count} {describe(cause)}" for cause, count in causes.filtered.items())
    if len(rows := np.flatnonzero(causes.eligible)):
        miss = _nearest_miss(room, needs, rows, causes.short)
        message = f"{miss} (ruled out: {others})" if others else miss
    else:
        message = f"every target is ruled out: {others}" if others else "the pool has no targets"
    return Blocked(Wait(reason, message, causes.counts), lacks_room=bool(causes.short))


def _nearest_miss(room: Availability, needs: Amounts, rows: Ints, short: dict[str, int]) -> str:
    """Name what all of these targets lack, or else what the one that comes closest does."""
    misses = []
    for resource in (resource for resource, count in short.items() if count == len(rows)):
        name, most = fit.roomiest(room, resource, rows)
        words = "the most free is"
        if fit.real_capacity_below(room, name, needs).get(resource) == most:
            words = "overcommit does not let one workload pass the real capacity, which is"
        misses.append(
            f"needs {in_words(needs[resource], round_up=True)} {resource}; {words} "
            f"{in_words(max(0, most))}, on {name}"
        )
    if misses:
        return "; ".join(misses[:_MOST_RESOURCES_NAMED])
    nearest = room.targets.names[rows[fit.distance(room, needs, rows).argmin()]]
    lacking = fit.free_on(room, nearest, fit.shortfall(room, nearest, needs))
    lacks = " and ".join(
        f"{in_words(needs[resource], round_up=True)} {resource} "
        f"where {in_words(max(0, free))} is free"
        for resource, free in list(lacking.items())[:_MOST_RESOURCES_NAMED]
    )
    return f"no target has all that it needs; on the nearest, {nearest}, it needs {lacks}"
