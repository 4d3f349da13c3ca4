"""Resizing and moving a workload on request."""

from msgspec.structs import replace

from billet.errors import Rejected, invalid, quoted
from billet.messages import WorkloadMoveRequested
from billet.subjects import workload_key
from billet_scheduling.actions import commit
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.intents.refs import ref_of_kind, with_ref
from billet_scheduling.intents.targets import existing_target
from billet_scheduling.intents.workloads import refuse_model_names
from billet_scheduling.messages.commands import ResizeRequest
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.reasons import EvictionReason
from billet_scheduling.model.sizes import asking_for, with_resize_begun
from billet_scheduling.model.workload import PLACELESS, Resize, Workload
from billet_scheduling.select.movers import PAUSED_WORDS, MoveTerms, first_obstacle, with_its_bundle
from billet_scheduling.select.moves import find_move, why_no_room
from billet_scheduling.select.trial import Assignment
from billet_scheduling.state import lifecycle, resizing
from billet_scheduling.state.events import announce
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload
from billet_scheduling.state.resource_names import admit_resources


def resize(pool: Pool, asked: ResizeRequest, ref: str | None) -> None:
    """Put the resize in line. The round then tries it, and answers with what it finds."""
    ref = ref_of_kind("resize", ref)
    workload = _named(pool, asked.workload, ref)
    if ref in workload.refs:
        resizing.answer_again(pool, workload)
        return
    _check_resources(pool, workload, asked.resources)
    admit_resources(pool, asked.resources)
    workload = replace(workload, refs=with_ref(workload.refs, ref))
    if workload.phase in PLACELESS:
        _change_request(pool, workload, asked.resources)
    elif workload.resize and workload.resize.resources == asked.resources:
        resizing.answer_again(pool, replace(workload, next_resize=None))
    else:
        # Asking again for the same keeps its place in line.
        old = workload.next_resize
        arrival = old.arrival if old and old.resources == asked.resources else pool.next_seq()
        waiting = Resize(resources=asked.resources, arrival=arrival, since=pool.now)
        store_workload(pool, replace(workload, next_resize=waiting))


def move(index: PoolIndex, asked: WorkloadMoveRequested, ref: str | None) -> None:
    pool, ref = index.pool, ref_of_kind("move", ref)
    workload = _named(pool, asked.workload, ref)
    if ref in workload.refs:
        announce(pool, workload)
        return
    if asked.to is not None:
        existing_target(pool, "to", asked.to)
    workload = replace(workload, refs=with_ref(workload.refs, ref))
    has_nothing_to_do = asked.to == workload.home if asked.to else workload.moving_to is not None
    if has_nothing_to_do and workload.phase not in PLACELESS:
        announce(pool, workload)
        return
    if pool.state.paused:
        raise Rejected("not_movable", PAUSED_WORDS)
    movers, terms = with_its_bundle(index, workload), MoveTerms(to=asked.to, is_requested=True)
    if obstacle := first_obstacle(pool, movers, terms):
        raise Rejected("not_movable", obstacle.words)
    moves = _move_with_room_to_grow(index, movers, terms) or find_move(index, movers, terms)
    if not moves:
        wait = why_no_room(index, movers, terms)
        assert wait
        raise Rejected("no_room", wait.message)
    commit.move(index, moves, EvictionReason.REQUESTED, "the move was requested")


def _move_with_room_to_grow(
    index: PoolIndex, movers: list[Workload], terms: MoveTerms
) -> list[Assignment]:
    """A move to a target on which their waiting resizes would fit too, if there is one.

    They move at their present sizes. The resizes keep their places in line, and are decided there.
    """
    if terms.to or not any(mover.next_resize for mover in movers):
        return []
    now = index.pool.now
    grown = [with_resize_begun(m, now, by_move=True) if m.next_resize else m for m in movers]
    if not (if_grown := find_move(index, grown, terms)):
        return []
    return find_move(index, movers, replace(terms, to=if_grown[0].choice.target))


def _named(pool: Pool, workload_id: str, ref: str | None) -> Workload:
    workload = pool.workloads.get(workload_key(workload_id))
    if workload is None or (workload.phase == "released" and ref not in workload.refs):
        state = "was released" if workload else "is unknown"
        raise Rejected(
            "unknown_workload", f"workload {quoted(workload_id)} {state}; request it first"
        )
    return workload


def _check_resources(pool: Pool, workload: Workload, resources: Amounts) -> None:
    refuse_model_names(pool, replace(workload.request, resources=resources))
    for resource, amount in resources.items():
        if any(resource in dict(one.needs) for one in workload.pods):
            raise invalid(
                f"resources: its {quoted(resource)} comes from its pods, which a resize cannot "
                "change; stop it, and request it again with other pods"
            )
        is_new = amount and workload.phase not in PLACELESS and not workload.size.get(resource)
        if is_new and resource in pool.policy.models:
            raise invalid(
                f"resources: it has no {quoted(resource)} yet, and only a placement chooses a "
                "model; stop it, and then resize it"
            )


def _change_request(pool: Pool, workload: Workload, resources: Amounts) -> None:
    """Room that is held for the old size is given up. With no `wait`, the round tries it anew."""
    changed = replace(asking_for(workload, resources), next_resize=None)
    if workload.target:
        changed = lifecycle.without_place(changed)
    lifecycle.cancel_probes(pool, replace(changed, wait=None), workload.probes)
