"""Requesting and deleting workloads."""

from msgspec.structs import replace

from billet.errors import Rejected, invalid, quoted
from billet.subjects import workload_key
from billet_scheduling.facts.adoption_and_drift import reconcile
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.intents.refs import with_ref
from billet_scheduling.intents.targets import unknown_target
from billet_scheduling.model.amounts import needs_of
from billet_scheduling.model.holds import held_needs
from billet_scheduling.model.reasons import ReleaseReason
from billet_scheduling.model.resource_models import models_in
from billet_scheduling.model.sizes import asked_size
from billet_scheduling.model.target import NO_DETAILS
from billet_scheduling.model.workload import HOLDING, PLACELESS, PRESENT, Request, Workload
from billet_scheduling.select.quota import over_quota
from billet_scheduling.state import lifecycle
from billet_scheduling.state.events import announce
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload
from billet_scheduling.state.resource_names import admit_resources


def request(index: PoolIndex, asked: Request, ref: str | None, traceparent: str | None) -> None:
    pool, key = index.pool, workload_key(asked.id)
    old = pool.workloads.get(key)
    if old and ref in old.refs:
        announce(pool, old)
        return
    refuse_model_names(pool, asked)
    if old and not old.request.from_report and (old.phase in HOLDING or old.phase == "lost"):
        _check_unchanged(pool, old, asked)
        _check_quota(index, old, asked)
    if asked.gang:
        _check_gang_agrees(index, key, asked)
    if old and old.phase != "released":
        admit_resources(pool, asked.resources)
        _ask_again(pool, old, asked if old.request.from_report else replace(asked, id=old.id), ref)
        if old.fault and asked.gang:
            _try_gang_again(index, asked.gang.name)
        return
    if asked.running_on is not None and not pool.live_target(asked.running_on):
        raise unknown_target("running_on", asked.running_on)
    admit_resources(pool, asked.resources)
    workload = new_workload(pool, key, asked, ref, traceparent)
    if old:
        workload = replace(workload.succeeding(old), refs=with_ref(old.refs, ref))
    if asked.running_on is not None:
        workload = lifecycle.place(pool, workload, asked.running_on, decision=None)
    reconcile(pool, workload)


def refuse_model_names(pool: Pool, asked: Request) -> None:
    """A need of `gpu:a100` alone would take GPUs without counting against `gpu`."""
    for resource, model in models_in(asked.resources, pool.policy.models).items():
        raise invalid(
            f"resources: {quoted(f'{resource}:{model}')} is a model; ask for {quoted(resource)}, "
            f"with a selector on the label {quoted(pool.policy.models[resource])}"
        )


def new_workload(
    pool: Pool, key: str, asked: Request, ref: str | None, traceparent: str | None
) -> Workload:
    """A workload that takes the next place in line. It is not stored yet."""
    return Workload(
        key=key,
        request=asked,
        arrival=pool.next_seq(),
        phase="waiting",
        expires_at=_expiry(pool, asked),
        refs=() if ref is None else (ref,),
        traceparent=traceparent,
    )


def _expiry(pool: Pool, asked: Request) -> int | None:
    return None if asked.wait_timeout_us is None else pool.now + asked.wait_timeout_us


def delete(pool: Pool, workload_id: str, ref: str | None, queue: str) -> None:
    """`queue` is the one in which to remember the deletion of an unknown ID."""
    key = workload_key(workload_id)
    old = pool.workloads.get(key)
    if old and ref in old.refs:
        announce(pool, old)
    elif old is None:
        # The deletion is remembered, so that a resend cannot delete a later workload of that ID.
        never_seen = Workload(
            key=key,
            request=Request(id=workload_id, queue=queue),
            arrival=0,
            phase="released",
            since=pool.now,
            release_reason=ReleaseReason.DELETED,
            refs=with_ref((), ref),
        )
        announce(pool, lifecycle.gone(pool, never_seen))
    elif old.phase == "released":
        announce(pool, lifecycle.gone(pool, replace(old, refs=with_ref(old.refs, ref))))
    else:
        lifecycle.release(pool, replace(old, refs=with_ref(old.refs, ref)), ReleaseReason.DELETED)


def _ask_again(pool: Pool, old: Workload, asked: Request, ref: str | None) -> None:
    workload = replace(old, request=asked, refs=with_ref(old.refs, ref), fault=None, failures=0)
    if old.request.from_report:
        workload = _taken_over(pool, workload)
    elif asked.resources != old.request.resources:
        # A new size replaces what resizes and reports made of an earlier attempt.
        workload = replace(workload, resized={}, reported=old.reported if old.target else {})
    if asked.wait_timeout_us != old.request.wait_timeout_us:
        # The same one again must not put the deadline off, since a client may repeat its request.
        workload = replace(workload, expires_at=_expiry(pool, asked))
    if asked.duration_us != old.request.duration_us:
        workload = replace(workload, overran=False)
    if old.restraint and asked.queue != old.request.queue:
        # Only releases from now on may lift its restraint, not earlier ones in its new queue.
        workload = lifecycle.restrained(pool, workload, old.restraint.claimant)
    if old.phase != "waiting":
        announce(pool, workload)
        return
    # With no `wait`, the round tries it and answers with what it finds.
    workload = store_workload(pool, replace(workload, wait=None))
    is_resized = (asked.resources, workload.pods) != (old.request.resources, old.pods)
    if asked.gates or asked.gang or is_resized:
        lifecycle.cancel_probes(pool, workload, workload.probes)


def _taken_over(pool: Pool, workload: Workload) -> Workload:
    """The reported size stands. The request gives only the resources that no report has named."""
    if workload.phase not in PRESENT and workload.phase != "lost":
        return workload
    details = pool.targets[workload.target or ""].report.details.get(workload.key, NO_DETAILS)
    # After a resize, `reported` lacks the resized amounts until the next report.
    named = {r: amount for r, amount in workload.size.items() if r in details.resources}
    reported = named | workload.reported
    size = workload.size | workload.request.resources | reported
    return replace(workload, size=size, reported=reported)


def _try_gang_again(index: PoolIndex, gang: str) -> None:
    """A gang is set aside as a whole, so asking again for one member brings back all of them."""
    members = index.gangs.members.get(gang)
    for key in sorted(members.all if members else ()):
        if (member := index.pool.workloads[key]).fault:
            store_workload(index.pool, replace(member, fault=None, failures=0, wait=None))


def _check_unchanged(pool: Pool, held: Workload, asked: Request) -> None:
    before = held.request
    why = "holds a target; stop it and send workload.stopped, and then request it again"
    if held.phase == "lost":
        why = "is lost, since it may come back; if it is really gone, send workload.stopped first"
    is_what_it_holds = needs_of(held.size) == needs_of(pool.default_size | asked.resources)
    is_same_size = is_what_it_holds or asked.resources in (before.resources, asked_size(held))
    if not is_same_size and asked.constraints.pods == held.pods and held.phase != "lost":
        raise Rejected(
            "immutable",
            "resources: a request cannot change them while the workload holds a target; "
            "use `billet resize`, or send workload.resize_requested",
        )
    for field, is_same in (
        ("pods", asked.constraints.pods == held.pods),
        ("resources", is_same_size),
        ("queue", asked.queue == before.queue),
        ("gang", asked.gang == before.gang),
    ):
        if not is_same:
            raise Rejected("immutable", f"{field}: it cannot change while the workload {why}")


def _check_quota(index: PoolIndex, held: Workload, asked: Request) -> None:
    """A workload that was placed on borrowed room must stay preemptible."""
    tree, gives_up = index.queues, held.request.preemptible and not asked.preemptible
    if not tree or not gives_up or held.phase in PLACELESS:
        return
    needs = held_needs(held)
    if not held.is_staying and not tree.governed.isdisjoint(needs):
        # Its queue does not count it now, so the quota may be given to others before it is back.
        raise Rejected(
            "immutable",
            f"preemptible: it must stay true while the workload is {held.phase}; "
            "ask again once it runs or waits",
        )
    if excesses := over_quota(tree, asked.queue, needs):
        raise Rejected(
            "immutable",
            f"preemptible: it must stay true, because the workload {excesses[0].words}; "
            "raise that quota first",
        )


def _check_gang_agrees(index: PoolIndex, key: str, asked: Request) -> None:
    assert asked.gang
    members = index.gangs.members.get(asked.gang.name)
    other = next((other for other in members.all if other != key), None) if members else None
    if other is None:
        return
    agreed = index.pool.workloads[other].request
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
