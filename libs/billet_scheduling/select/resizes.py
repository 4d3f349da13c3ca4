"""Deciding a resize: it happens where the workload is, or by a move, or it waits."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts, in_words
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.resource_models import with_models, without_models
from billet_scheduling.model.sizes import charged_size, growth_of, with_resize_begun
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.wording import named
from billet_scheduling.model.workload import Wait, Workload
from billet_scheduling.select import fit
from billet_scheduling.select.failover.guard import loss_made_worse
from billet_scheduling.select.failover.outlook import Outlook
from billet_scheduling.select.filters.failover import FAILOVER, loss_in_words
from billet_scheduling.select.filters.stale_and_unhealthy import STALE, UNHEALTHY
from billet_scheduling.select.movers import MoveTerms, first_obstacle, with_its_bundle
from billet_scheduling.select.moves import find_move, why_no_room
from billet_scheduling.select.no_fit import insufficient
from billet_scheduling.select.quota import why_unknown
from billet_scheduling.select.trial import Assignment, Trial
from billet_scheduling.select.wait_reasons import PAUSED
from billet_scheduling.state.pool import Pool


class Granted(Struct, frozen=True):
    workload: Workload
    """With the resize under way. It is not stored yet."""
    moves: list[Assignment] = []


def decide_resize(index: PoolIndex, waiting: Workload) -> Granted | Wait:
    """What to do about a workload's `next_resize`. Nothing is changed, and nobody is evicted."""
    pool = index.pool
    if wait := _why_not_yet(pool, waiting):
        return wait
    workload = with_resize_begun(waiting, pool.now)
    if not (growth := with_models(growth_of(workload), workload.hardware.models)):
        return Granted(workload)
    # This also gives back the growth of an earlier resize, which the new one takes over.
    start = Trial(index).give_back([waiting])
    size = with_models(charged_size(workload), workload.hardware.models)
    grown = {resource: size[resource] for resource in growth}
    if wait := _why_stopped(start, waiting, grown):
        return wait
    if (here := _why_not_here(start, workload, grown)) is None:
        return Granted(workload)
    return _by_move(index, with_resize_begun(waiting, pool.now, by_move=True), here)


def given_up_at(pool: Pool, workload: Workload) -> int:
    """When a later resize may take over from one that was answered, but that no report shows.

    An order with no answer may yet be carried out, and so is never given up.
    """
    resize = workload.resize
    if resize is None or resize.done_at is None or resize.resources.keys() - workload.reported:
        return NEVER
    return resize.done_at + pool.policy.provision_timeout_us


def _why_not_yet(pool: Pool, workload: Workload) -> Wait | None:
    if workload.next_resize and workload.next_resize.is_set_aside:
        return workload.next_resize.wait
    is_created = workload.placement is not None and workload.placement.confirmed
    if workload.phase not in ("placed", "running") or not is_created:
        return Wait(WaitReason.QUEUED, f"it is {workload.phase}, and is resized once it is up")
    if workload.resize and pool.now < given_up_at(pool, workload):
        message = "an earlier resize is under way, until a report shows it or it is refused"
        return Wait(WaitReason.QUEUED, message)
    return None


def _why_stopped(start: Trial, waiting: Workload, grown: Amounts) -> Wait | None:
    """What stops the growth on any target."""
    if start.pool.state.paused:
        return PAUSED
    if wait := why_unknown(start.index.queues, waiting.request.queue):
        return wait
    if excesses := start.excesses(waiting, grown):
        words, advice = excesses[0].words, excesses[0].advice
        return Wait(WaitReason.QUOTA, f"at its new size it {words}. To resize it, {advice}")
    counted = waiting.in_stores if waiting.target in waiting.reserved else waiting.size
    store = start.full_store([(replace(waiting, in_stores=counted), grown)])
    return store.wait("resize") if store else None


def _why_not_here(start: Trial, workload: Workload, grown: Amounts) -> Wait | None:
    pool, name = start.pool, workload.target or ""
    target = pool.targets[name]
    if pool.is_stale(target):
        return Wait(WaitReason.CAPACITY_UNKNOWN, f"{name} has no fresh report", {STALE.cause: 1})
    if not target.is_healthy:
        return Wait(WaitReason.NO_ELIGIBLE_TARGET, f"{name} is unhealthy", {UNHEALTHY.cause: 1})
    if lacking := fit.shortfall(start.room, name, grown):
        lacks = without_models(lacking, pool.policy.models) or lacking
        words = " and ".join(f"{in_words(n, round_up=True)} {named(r)}" for r, n in lacks.items())
        detail = {insufficient(resource): 1 for resource in lacks}
        return Wait(WaitReason.INSUFFICIENT_CAPACITY, f"{name} is short of {words}", detail)
    if on_devices := sorted(grown.keys() & target.report.devices.keys()):
        message = f"it gets more {named(on_devices[0])} only by a move, which chooses its devices"
        return Wait(WaitReason.NO_ELIGIBLE_TARGET, message, {"devices": 1})
    now, after = Outlook(start.index), Outlook(start.index, growing=workload)
    if start.index.cover and (domain := loss_made_worse(now, after)) is not None:
        message = f"if it grew on {name}, {loss_in_words(pool.policy, [domain])}"
        return Wait(WaitReason.INSUFFICIENT_CAPACITY, message, {FAILOVER.cause: 1})
    return None


def _by_move(index: PoolIndex, workload: Workload, here: Wait) -> Granted | Wait:
    movers, terms = with_its_bundle(index, workload), MoveTerms()
    if obstacle := first_obstacle(index.pool, movers, terms):
        says_the_same = obstacle.words.startswith(here.message)
        words = obstacle.words if says_the_same else f"{here.message}, and {obstacle.words}"
        return replace(here, message=words)
    if moves := find_move(index, movers, terms):
        return Granted(workload, moves)
    elsewhere = why_no_room(index, movers, terms)
    assert elsewhere
    # Of the two reasons, give the one that `WaitReason` lists first.
    reasons = (here.reason, elsewhere.reason)
    reason = next(one for one in WaitReason if one in reasons)
    detail = Counter(here.detail) + Counter(elsewhere.detail)
    return Wait(reason, f"{here.message}. Elsewhere: {elsewhere.message}", dict(detail))
