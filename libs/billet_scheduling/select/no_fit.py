"""Saying why a workload fits no target."""

import numpy as np
from msgspec import Struct

from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.amounts import Amounts, in_words
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.resource_models import without_models
from billet_scheduling.model.wording import some_of
from billet_scheduling.model.workload import Wait, Workload
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters import not_considered, verdicts
from billet_scheduling.select.filters.filter import Filter, Terms, terms_of
from billet_scheduling.select.filters.pods import MODEL
from billet_scheduling.select.fragmentation import Fragmentation
from billet_scheduling.select.scope import Scope

_MOST_RESOURCES_NAMED = 3
_MOST_TARGETS_NAMED = 3
_MOST_ADVICE = 3
_TOO_LARGE = "ask for less or add a larger target"


class Blocked(Struct, frozen=True):
    wait: Wait
    lacks_room: bool = False
    """Some eligible target has too little of a resource."""


class Exclusion(Struct, frozen=True):
    """The targets that one filter rules out."""

    by: Filter
    terms: Terms
    first: Mask
    """Those that no earlier filter rules out. They are the ones that are counted under it."""
    every: Mask

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.first))

    def in_words(self, room: Availability) -> str:
        """What follows the count: the filter's words, with its detail or else the targets."""
        if self.by.detail:
            detail = self.by.detail(room, self.terms, np.flatnonzero(self.every))
        else:
            rows = np.flatnonzero(self.first)
            names = [room.targets.names[row] for row in rows[:_MOST_TARGETS_NAMED]]
            detail = some_of(names, total=len(rows))
        return f"{self.by.words} ({detail})"


class Causes(Struct, frozen=True):
    """How many targets each cause rules out for one workload."""

    exclusions: list[Exclusion]
    short: dict[str, int]
    """By resource. An eligible target is counted once for each resource that it lacks."""
    eligible: Mask
    fragmented: dict[str, Mask]
    """By resource, the eligible targets whose totals would do, and whose parts would not."""
    fragmentation: Fragmentation

    @property
    def filtered(self) -> dict[str, int]:
        """By cause. Each target is counted under the first filter that rules it out."""
        counts: dict[str, int] = {}
        for exclusion in self.exclusions:
            counts[exclusion.by.cause] = counts.get(exclusion.by.cause, 0) + exclusion.count
        return counts

    @property
    def counts(self) -> dict[str, int]:
        split = {split_too_finely(r): int(np.count_nonzero(m)) for r, m in self.fragmented.items()}
        return self.filtered | {insufficient(r): count for r, count in self.short.items()} | split


def insufficient(resource: str) -> str:
    """The cause for a target that has too little of a resource."""
    return f"insufficient:{resource}"


def split_too_finely(resource: str) -> str:
    """The cause for a target that has enough of a resource, but not on one device or node."""
    return f"fragmented:{resource}"


def count_causes(
    room: Availability,
    workload: Workload,
    needs: Amounts,
    scope: Scope,
    options: list[Amounts] | None = None,
) -> Causes:
    """Give `options` if the workload has yet to get its models."""
    terms = terms_of(workload, scope, room.pool.now)
    options = [needs] if options is None else options
    needs = without_models(needs, room.pool.policy.models)
    eligible, exclusions = ~not_considered(room, scope), []
    for one, ruled_out in (*verdicts(room, terms), *_other_models(room, needs, options)):
        if np.count_nonzero(first := eligible & ruled_out):
            exclusions.append(Exclusion(one, terms, first, ruled_out))
            eligible &= ~ruled_out
    short, has_totals = {}, eligible.copy()
    for resource, is_short in fit.short_of(room, needs).items():
        if count := int(np.count_nonzero(eligible & is_short)):
            short[resource] = count
            has_totals &= ~is_short
    fragmentation = Fragmentation(room, needs, options, workload.pods)
    split = fragmentation.among(has_totals) if has_totals.any() else {}
    return Causes(exclusions, short, eligible, split, fragmentation)


def _other_models(
    room: Availability, needs: Amounts, options: list[Amounts]
) -> list[tuple[Filter, Mask]]:
    """The targets that have the resource, but in none of these models."""
    if options == [needs]:
        return []
    others = fit.having(room, room.pool.policy.models.keys() & needs.keys())
    for option in options:
        others &= ~fit.having(room, option.keys() - needs.keys())
    return [(MODEL, others)]


def why_no_fit(
    room: Availability,
    workload: Workload,
    needs: Amounts,
    scope: Scope,
    options: list[Amounts] | None = None,
) -> Blocked:
    causes = count_causes(room, workload, needs, scope, options)
    needs = without_models(needs, room.pool.policy.models)
    lacks_room = bool(causes.short or causes.fragmented)
    if any(exclusion.by.hides_capacity for exclusion in causes.exclusions):
        reason = WaitReason.CAPACITY_UNKNOWN
    elif lacks_room or any(exclusion.by.keeps_room for exclusion in causes.exclusions):
        reason = WaitReason.INSUFFICIENT_CAPACITY
    else:
        reason = WaitReason.NO_ELIGIBLE_TARGET
    message = _message(room, needs, causes, scope)
    return Blocked(Wait(reason, message, causes.counts), lacks_room=lacks_room)


def _message(room: Availability, needs: Amounts, causes: Causes, scope: Scope) -> str:
    """What stands in the way, and then what to do about it."""
    others = ", ".join(f"{one.count} {one.in_words(room)}" for one in causes.exclusions)
    is_move = bool(scope.leaving)
    target = "other target" if is_move else "target"
    # A workload's own constraints are usually meant, so the advice about them comes last.
    filters = sorted((one.by for one in causes.exclusions), key=lambda one: one.is_lasting)
    advice = [one.advice for one in filters if one.advice]
    if len(rows := causes.eligible.nonzero()[0]):
        could_fit = causes.fragmentation.could_ever_fit(rows)
        if not could_fit and (words := causes.fragmentation.why_never(rows)):
            is_final = all(one.is_lasting for one in filters)
            problem = f"it can never fit{'' if is_final else ' an eligible target'}: {words}"
        elif causes.fragmented:
            problem = causes.fragmentation.in_words(causes.fragmented)
        else:
            problem = _nearest_miss(room, needs, rows, causes.short)
        problem += f"; ruled out: {others}" if others else ""
        advice.insert(0, "free some room or add a target" if could_fit else _TOO_LARGE)
    elif others:
        problem = f"{' and '.join(scope.only) or f'every {target}'} is ruled out: {others}"
    else:
        problem = f"the pool has no {target}s"
        advice = ["add one with `billet agent` or `billet report`"]
    steps = ", or ".join(list(dict.fromkeys(advice))[:_MOST_ADVICE]) or "add a target"
    return f"{problem}. To {'move' if is_move else 'place'} it, {steps}"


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
