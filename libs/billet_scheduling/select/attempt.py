"""`try_claim`: the checks that every placement passes, and the search for its targets."""

from collections.abc import Callable

from msgspec import Struct

from billet.errors import quoted
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.workload import Wait
from billet_scheduling.select.choose import choose_target
from billet_scheduling.select.claims import Claim
from billet_scheduling.select.gang_packing import pack_claim, why_gang_waits
from billet_scheduling.select.quota import why_unknown
from billet_scheduling.select.trial import Assignment, Trial
from billet_scheduling.select.wait_reasons import Blocked, why_no_fit

_PAUSED = Wait(WaitReason.PAUSED, "the pool is paused; resume it to place again")


class Attempt(Struct, frozen=True):
    start: Trial
    claim: Claim
    assignments: list[Assignment]
    """Where the claim would go. It is empty if the claim must wait."""
    stopped_by: Wait | None = None
    """What stopped the claim before any target was looked at."""

    def why(self) -> Blocked:
        """Why the claim must wait. This is slow, so ask only if somebody will be told."""
        if self.stopped_by:
            return Blocked(self.stopped_by)
        if len(self.claim.members) > 1:
            return why_gang_waits(self.start, self.claim)
        (member,) = self.claim.members
        return why_no_fit(self.start.room, member.workload, member.needs, self.claim.scope)


def find_targets(start: Trial, claim: Claim) -> list[Assignment]:
    """The best targets for all of a claim, or none."""
    if len(claim.members) > 1:
        trial = pack_claim(start, claim)
        return trial.assignments if trial else []
    choice = choose_target(start.room, claim.first, claim.members[0].needs, claim.scope)
    return [Assignment(claim.first, choice)] if choice else []


def try_claim(
    start: Trial, claim: Claim, find: Callable[[Trial, Claim], list[Assignment]] = find_targets
) -> Attempt:
    """Work out whether and where a claim could be placed now. It changes nothing.

    A caller that knows a better way to `find` the targets still gets all the checks.
    """
    if wait := why_barred(start.index, claim) or why_over_quota(start, claim):
        return Attempt(start, claim, [], wait)
    return Attempt(start, claim, find(start, claim))


def why_barred(index: PoolIndex, claim: Claim) -> Wait | None:
    """What keeps a claim waiting, however much room and quota there may be."""
    request = claim.first.request
    if index.pool.state.paused:
        return _PAUSED
    if request.gates and not claim.ignores_gates:
        gates = ", ".join(map(quoted, request.gates[:8]))
        return Wait(WaitReason.GATED, f"held by {gates}; request it again with no gates")
    if wait := why_unknown(index.queues, request.queue):
        return wait
    if request.gang and len(claim.members) < claim.count:
        name, size = quoted(request.gang.name), request.gang.size
        message = f"gang {name} has fewer than {size} members that are ready to go"
        return Wait(WaitReason.GANG_INCOMPLETE, message)
    return None


def why_over_quota(start: Trial, claim: Claim) -> Wait | None:
    excesses = start.index.queues and start.excesses(claim.first, claim.least_needs)
    return excesses[0].wait if excesses else None
