"""Requesting and deleting workloads."""

from msgspec.structs import replace

from billet.errors import Rejected, invalid, quoted
from billet.subjects import workload_key
from billet_scheduling.facts.reconciling import reconcile
from billet_scheduling.intents.targets import unknown_target
from billet_scheduling.model.amounts import needs_of
from billet_scheduling.model.workload import HOLDING, Request, Workload
from billet_scheduling.placing.board import Board
from billet_scheduling.state import lifecycle
from billet_scheduling.state.events import announce
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload
from billet_scheduling.state.resource_names import admit_resources

_REFS_REMEMBERED = 8


def request(board: Board, asked: Request, ref: str | None, traceparent: str | None) -> None:
    pool, key = board.pool, workload_key(asked.id)
    old = pool.workloads.get(key)
    if old and ref in old.refs:
        announce(pool, old)
        return
    if old and old.phase in HOLDING:
        _check_unchanged(pool, old, asked)
    if asked.gang:
        _check_gang_agrees(board, key, asked)
    if old and old.phase != "released":
        admit_resources(pool, asked.resources)
        _ask_again(pool, old, replace(asked, id=old.id), ref)
        return
    if asked.running_on is not None and not pool.live_target(asked.running_on):
        raise unknown_target("running_on", asked.running_on)
    admit_resources(pool, asked.resources)
    workload = newcomer(pool, key, asked, ref, traceparent)
    if old:
        refs = _with_ref(old, ref)
        workload = replace(workload, attempt=old.attempt, departures=old.departures, refs=refs)
    if asked.running_on is not None:
        workload = lifecycle.place(pool, workload, asked.running_on, decision=None)
    reconcile(pool, workload)


def newcomer(
    pool: Pool, key: str, asked: Request, ref: str | None, traceparent: str | None
) -> Workload:
    """A workload that takes the next place in line. It is not stored yet."""
    return Workload(
        key=key,
        request=asked,
        arrival=pool.next_seq(),
        phase="waiting",
        refs=() if ref is None else (ref,),
        traceparent=traceparent,
    )


def delete(pool: Pool, workload_id: str, ref: str | None) -> None:
    key = workload_key(workload_id)
    old = pool.workloads.get(key)
    if old and ref in old.refs:
        announce(pool, old)
    elif old is None:
        # Remembered, so that a resend cannot delete a workload that takes the ID meanwhile.
        never_seen = Workload(
            key=key,
            request=Request(id=workload_id),
            arrival=0,
            phase="released",
            since=pool.now,
            release_reason="deleted",
            refs=_with_ref(None, ref),
        )
        announce(pool, never_seen)
    elif old.phase == "released":
        announce(pool, replace(old, refs=_with_ref(old, ref)))
    else:
        lifecycle.release(pool, replace(old, refs=_with_ref(old, ref)), "deleted")


def _ask_again(pool: Pool, old: Workload, asked: Request, ref: str | None) -> None:
    workload = replace(old, request=asked, refs=_with_ref(old, ref))
    if old.restraint and asked.queue != old.request.queue:
        # What its new queue released before it came is no reason to let it evict.
        workload = replace(workload, restraint=replace(old.restraint, since_seq=pool.seq))
    if old.phase != "waiting":
        announce(pool, workload)
        return
    # With no `wait`, the round tries it and answers with what it finds.
    workload = store_workload(pool, replace(workload, wait=None))
    if asked.gates or asked.gang or asked.resources != old.request.resources:
        lifecycle.cancel_probes(pool, workload, workload.probes)


def _with_ref(old: Workload | None, ref: str | None) -> tuple[str, ...]:
    refs = old.refs if old else ()
    return refs if ref is None else (*refs, ref)[-_REFS_REMEMBERED:]


def _check_unchanged(pool: Pool, held: Workload, asked: Request) -> None:
    before = held.request
    is_same_size = asked.resources == before.resources or needs_of(held.size) == needs_of(
        pool.default_size | asked.resources
    )
    for field, is_same in (
        ("resources", is_same_size),
        ("queue", asked.queue == before.queue),
        ("gang", asked.gang == before.gang),
    ):
        if not is_same:
            raise Rejected(
                "immutable",
                f"{field}: it cannot change while the workload holds a target; "
                "delete the workload and request it anew",
            )


def _check_gang_agrees(board: Board, key: str, asked: Request) -> None:
    assert asked.gang
    crew = board.crews.by_name.get(asked.gang.name)
    mate = next((other for other in crew.members if other != key), None) if crew else None
    if mate is None:
        return
    agreed = board.pool.workloads[mate].request
    assert agreed.gang
    for field, own, theirs in (
        ("gang.size", asked.gang.size, agreed.gang.size),
        ("gang.together_by", asked.gang.together_by, agreed.gang.together_by),
        ("queue", asked.queue, agreed.queue),
        ("preemptible", asked.preemptible, agreed.preemptible),
    ):
        if own != theirs:
            raise invalid(
                f"{field}: the other members of gang {quoted(asked.gang.name)} have "
                f"{quoted(theirs)}; give the same"
            )
