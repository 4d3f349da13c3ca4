"""Why a claim waits. If several reasons apply, it is the first in this module."""

from msgspec.structs import replace

from billet.errors import quoted
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.fault import PLACING
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.workload import Wait
from billet_scheduling.select.claims import Claim
from billet_scheduling.select.failover.guard import with_unsafe_targets
from billet_scheduling.select.gang_packing import why_gang_waits
from billet_scheduling.select.holding.held_room import HeldRoom
from billet_scheduling.select.no_fit import Blocked
from billet_scheduling.select.no_fit_cache import NoFitCache
from billet_scheduling.select.no_place import why_no_place
from billet_scheduling.select.quota import why_unknown
from billet_scheduling.select.trial import Trial

PAUSED = Wait(WaitReason.PAUSED, "the pool is paused; run `billet resume` to place again")


def why_barred(index: PoolIndex, claim: Claim) -> Wait | None:
    """What keeps a claim waiting, however much room and quota there may be."""
    request = claim.first.request
    if index.pool.state.paused:
        return PAUSED
    if request.gates:
        gates = ", ".join(map(quoted, request.gates[:8]))
        noun = "gate" if len(request.gates) == 1 else "gates"
        return Wait(WaitReason.GATED, f"held by the {noun} {gates}; request it again with no gates")
    if (fault := claim.first.fault) and fault.task in PLACING:
        message = f"it is set aside: {fault.words}. To try it now, request it again"
        return Wait(WaitReason.SET_ASIDE, message)
    if wait := why_unknown(index.queues, request.queue):
        return wait
    if request.gang and len(claim.members) < claim.count:
        name, size = quoted(request.gang.name), request.gang.size
        message = (
            f"gang {name} needs {size} members, and has fewer; request the rest, with no gates"
        )
        return Wait(WaitReason.GANG_INCOMPLETE, message)
    return None


def why_over_quota(start: Trial, claim: Claim) -> Wait | None:
    excesses = start.index.queues and start.excesses(claim.first, claim.least_needs)
    return excesses[0].wait if excesses else None


def why_store_is_full(start: Trial, claim: Claim) -> Wait | None:
    """A gang with members to spare is asked member by member, as it is packed."""
    members = claim.members if claim.count == len(claim.members) else []
    store = start.full_store((member.workload, member.needs) for member in members)
    return store.wait() if store else None


def why_stopped(start: Trial, claim: Claim) -> Wait | None:
    """What stops a claim before any target is looked at."""
    wait = why_barred(start.index, claim) or why_over_quota(start, claim)
    return wait or (why_store_is_full(start, claim) if start.index.stores.by_name else None)


def may_keep_its_hold(start: Trial, claim: Claim) -> bool:
    """Whether a nominee or a probe may go on. Its request or its queue may have changed since."""
    return not (
        any(member.workload.request.gates for member in claim.members)
        or why_unknown(start.index.queues, claim.first.request.queue)
        or start.excesses(claim.first, claim.most_needs)
        or why_store_is_full(start, claim)
    )


def why_waiting(start: Trial, claim: Claim, cache: NoFitCache | None = None) -> Blocked:
    """Why `try_claim` found no place. This is slow, so ask only if somebody will be told."""
    blocked = _why_it_has_no_place(start, claim, cache)
    more = None
    if (fault := claim.first.fault) and fault.task not in PLACING:
        more = f"No room is made for it: {fault.words}"
    elif blocked.lacks_room and start.index.nominees.starving:
        more = HeldRoom(start.index).why_not_lent(claim)
    if more is None:
        return blocked
    return replace(blocked, wait=replace(blocked.wait, message=f"{blocked.wait.message}. {more}"))


def _why_it_has_no_place(start: Trial, claim: Claim, cache: NoFitCache | None) -> Blocked:
    if wait := why_stopped(start, claim):
        return Blocked(wait)
    claim = with_unsafe_targets(start, claim)
    if len(claim.members) > 1:
        return why_gang_waits(start, claim)
    return why_no_place(start, claim.members[0], claim.scope, cache)
