"""Requests that no amount of waiting will place."""

from collections.abc import Iterator

import numpy as np

from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts, in_words, needs_of
from billet_scheduling.model.wording import named
from billet_scheduling.model.workload import Request, Workload
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters import verdicts
from billet_scheduling.select.filters.filter import Terms
from billet_scheduling.select.fragmentation import Fragmentation
from billet_scheduling.select.model_choice import options_for
from billet_scheduling.select.quota import Excess, over_limit, over_quota, why_unknown
from billet_scheduling.select.scope import Scope
from billet_scheduling.views.warnings.finding import Finding

NEVER = "can never fit: "


def too_large_for_queue(
    index: PoolIndex, request: Request, needs: Amounts, gang: str | None = None
) -> Iterator[Finding]:
    """Given a `gang`, the needs are those of all its members."""
    tree, who = index.queues, f"gang {named(gang)}" if gang else "it"
    if tree is None or why_unknown(tree, request.queue):
        return

    def lasting(option: Amounts) -> Excess | None:
        excesses = over_limit(tree, request.queue, option)
        excesses += [] if request.preemptible else over_quota(tree, request.queue, option)
        return next((one for one in excesses if one.is_lasting), None)

    # The members of a gang may each get another model.
    options = [] if gang else options_for(index, request.constraints, needs)
    for_each = [lasting(option) for option in options or [needs]]
    if all(for_each) and (excess := for_each[0]):
        yield _never(
            f"{who} needs {in_words(excess.needed, round_up=True)} {named(excess.resource)}, and "
            f"the whole {excess.kind} of queue {excess.queue} is {in_words(excess.bound)}; "
            f"{excess.advice}"
        )


def fits_no_target(index: PoolIndex, request: Request, needs: Amounts) -> Iterator[Finding]:
    """A target that is cordoned, stale or full counts as usable, since that may change."""
    room, pods = Availability(index), request.constraints.pods
    for resource, store in index.stores.by_name.items():
        if store.limit is not None and needs.get(resource, 0) > store.limit:
            yield _never(
                f"it needs {in_words(needs[resource], round_up=True)} {named(resource)}, and all "
                f"of that is {in_words(store.limit)}; ask for less"
            )
    usable, advice = _ever_usable(room, request)
    fragmentation = Fragmentation(room, needs, options_for(index, request.constraints, needs), pods)
    if not len(rows := np.flatnonzero(usable)):
        if room.targets.names and not _has_yet_to_report(room, np.arange(len(usable))):
            yield _never(f"it may use none of the targets; {advice}")
    elif not fragmentation.could_ever_fit(rows) and not _has_yet_to_report(room, rows):
        problem = (
            _too_much_of_one_resource(room, needs, rows)
            or fragmentation.why_never(rows)
            or "no target that it may use has all that it needs, even when empty"
        )
        yield _never(f"{problem}; ask for less, or add a larger target")


def _too_much_of_one_resource(room: Availability, needs: Amounts, rows: Ints) -> str | None:
    for resource, amount in needs.items():
        if (most := fit.most_when_empty(room, resource, rows)) < amount:
            return (
                f"it needs {in_words(amount, round_up=True)} {named(resource)}, and no target "
                f"that it may use can give it more than {in_words(most)}, even when empty"
            )
    return None


def gang_too_large(index: PoolIndex, name: str) -> Iterator[Finding]:
    """Each member may fit by itself, while the gang as a whole does not."""
    members, pool = index.gangs.members[name], index.pool
    size = members.gang.size
    if members.holding or not 1 < size <= len(members.all):
        return
    workloads = [pool.workloads[key] for key in sorted(members.all)]
    sizes = [pool.size_of(workload) for workload in workloads]
    # With members to spare, the smallest would do.
    amounts = {r: sorted(one.get(r, 0) for one in sizes) for r in set().union(*sizes)}
    total = needs_of({r: sum(each[:size]) for r, each in amounts.items()})
    yield from too_large_for_queue(index, workloads[0].request, total, name)

    smallest = needs_of({r: each[0] for r, each in amounts.items()})
    places = _most_places(Availability(index), workloads, smallest, size)
    if places is not None and 0 < places < size:
        together_by = members.gang.together_by
        where = f" in any one {named(together_by)}" if together_by else ""
        yield _never(
            f"gang {named(name)} needs {size} places at once, and even empty targets have only "
            f"{places}{where}; make the gang smaller, or add targets"
        )


def _most_places(
    room: Availability, members: list[Workload], needs: Amounts, most: int
) -> int | None:
    requests = {member.request.constraints: member.request for member in members}.values()
    usable = np.logical_or.reduce([_ever_usable(room, request)[0] for request in requests])
    if _has_yet_to_report(room, np.flatnonzero(usable)):
        return None
    places = fit.copies_when_empty(room, needs, most) * usable
    gang = members[0].request.gang
    if gang and gang.together_by:
        domains = room.targets.labels.domains(gang.together_by)
        return int(domains.sum_per_domain(places).max(initial=0))
    return int(places.sum())


def _ever_usable(room: Availability, request: Request) -> tuple[Mask, str]:
    """The targets that no lasting filter rules out, and the advice of those that rule any out."""
    gang = request.gang
    scope = Scope(may_probe=gang is None, together_by=gang.together_by if gang else None)
    usable, advice = np.ones(len(room.targets.names), np.bool_), []
    for one, ruled_out in verdicts(room, Terms(request.constraints, scope)):
        if one.is_lasting and (usable & ruled_out).any():
            usable &= ~ruled_out
            advice.append(one.advice)
    return usable, ", or ".join(advice)


def _has_yet_to_report(room: Availability, rows: Ints) -> bool:
    """Such a target may turn out to have any size, and more labels."""
    closed = rows[~room.targets.open[rows]]
    return any(not room.pool.targets[room.targets.names[row]].report.capacity for row in closed)


def _never(message: str) -> Finding:
    return Finding("never_fits", NEVER + message)
