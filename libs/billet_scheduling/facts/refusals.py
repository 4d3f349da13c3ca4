"""Applying `workload.refused`, which may be about a resize, an eviction or a placement."""

from enum import Enum, auto

from msgspec.structs import replace

from billet.errors import quoted
from billet.messages import WorkloadProvisioned, WorkloadRefused
from billet_scheduling.messages import fields
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.reasons import ReleaseReason, SkipCause
from billet_scheduling.model.workload import Refusal, Workload
from billet_scheduling.state import lifecycle
from billet_scheduling.state.events import announce
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload

_LONGEST_REFUSAL = 4096


class _Order(Enum):
    RESIZE = auto()
    EVICTION = auto()
    PLACEMENT = auto()


def apply_refusal(
    pool: Pool, workload: Workload, message: WorkloadRefused, ref: str | None
) -> Workload:
    words = f": {quoted(message.message, _LONGEST_REFUSAL)}" if message.message else ""
    refusal = Refusal(pool.now, f"on {workload.target}{words}", ref)
    refused = replace(workload, refusal=refusal)
    match _what_is_refused(workload, message, ref):
        case _Order.RESIZE:
            # An event during an eviction would order that eviction again.
            store = store_workload if workload.phase == "evicting" else announce
            return store(pool, replace(_staying(refused), resize=None))
        case _Order.EVICTION:
            return _keep_its_place(pool, _staying(refused))
        case _Order.PLACEMENT:
            return _give_up_its_place(pool, refused, is_final=message.final)
    return workload


def names_size(message: WorkloadProvisioned | WorkloadRefused, size: Amounts) -> bool:
    """Whether a message has `resources`, and they have all of these amounts."""
    stated = fields.size("resources", message.resources)
    return bool(stated) and all(stated.get(r, 0) == amount for r, amount in size.items())


def _what_is_refused(
    workload: Workload, message: WorkloadRefused, ref: str | None
) -> _Order | None:
    """None for a late or repeated refusal of an order that is over."""
    assert workload.placement
    resize = workload.resize
    if resize and names_size(message, resize.resources):
        return _Order.EVICTION if resize.by_move else _Order.RESIZE
    # A provisioner may copy `resources` from any order. Only another size points to a resize.
    may_have_had_a_resize = workload.placement.confirmed
    if message.resources and may_have_had_a_resize and not names_size(message, workload.size):
        return None
    if workload.phase == "evicting":
        return _Order.EVICTION
    if resize:
        is_repeat = ref is not None and workload.refusal is not None and workload.refusal.ref == ref
        return None if is_repeat or message.resources else _Order.RESIZE
    is_open = workload.phase == "placed" and not workload.placement.refused_eviction
    return _Order.PLACEMENT if is_open else None


def _staying(workload: Workload) -> Workload:
    """A refusal to stop or to resize, sent twice, must not be read as a refusal to create."""
    assert workload.placement
    return replace(workload, placement=replace(workload.placement, refused_eviction=True))


def _keep_its_place(pool: Pool, workload: Workload) -> Workload:
    resize = workload.resize
    spared = replace(
        workload,
        spared_until=pool.now + pool.policy.retry_after_us,
        moved_at=pool.now if workload.moving_to else workload.moved_at,
        resize=None if resize and resize.by_move else resize,
    )
    return lifecycle.end_eviction(pool, spared)


def _give_up_its_place(pool: Pool, workload: Workload, *, is_final: bool) -> Workload:
    if is_final:
        return lifecycle.release(pool, workload, ReleaseReason.REFUSED)
    if workload.target in pool.listed_on.get(workload.key, ()):
        # Otherwise the report that lists it would have it adopted there again at once.
        workload = lifecycle.leaving(pool, workload, [workload.target], pool.now)
    return lifecycle.wait_again(pool, workload, skipping=SkipCause.REFUSED)
