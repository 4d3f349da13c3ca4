"""Each eviction and move must have the grounds that its reason names."""

from tests.soak.amounts import total
from tests.soak.checks import rebalancing
from tests.soak.checks.books import LEAST, MOST, PRESENT
from tests.soak.checks.promises import UNLAWFUL_EVICTION
from tests.soak.loads import QUEUES, READY_TIMEOUT_S, path_of

_FOR_A_CLAIMANT = ("preempt", "reclaim", "consolidation")
_UNASKED_MOVES = ("consolidation", "drain", "rebalance", "resize")


def judge(step):
    if step.is_eviction:
        step.count(f"evictions: {step.event['reason']}")
        for objection in _objections(step):
            yield UNLAWFUL_EVICTION, objection
    elif step.is_nomination and step.event["target"] in step.books.reports:
        books, target = step.books, step.event["target"]
        free = books.free(target, without=[step.entry]) + books.going_from(target)
        if not free.covers(step.entry.order.sizes[LEAST]):
            yield UNLAWFUL_EVICTION, f"the claimant will find only {free} free"
    elif step.entry.to and step.event["target"] == step.entry.to:
        step.count("moves by restart" if step.is_placement else "live moves")


def _objections(step):
    entry, reason = step.entry, step.event["reason"]
    if entry.phase not in PRESENT:
        yield f"it was {entry.phase}"
    if reason in _UNASKED_MOVES and not entry.order.is_movable:
        yield "it is not movable"
    if (reason in (*_UNASKED_MOVES, "requested")) != bool(step.event["to"]):
        yield "a move has somewhere to go, and any other eviction has not"
    if reason in _FOR_A_CLAIMANT:
        claimant = step.books.entries[step.event["for_workload"]]
        if not step.is_followed_by("workload.nominated", claimant.order.name):
            yield "its claimant is not nominated"
    if reason in ("preempt", "reclaim") and not entry.order.is_preemptible:
        yield "it is not preemptible"
    yield from _BY_REASON.get(reason, _unknown)(step)


def _preempt(step):
    victim, claimant = step.entry.order, step.books.entries[step.event["for_workload"]].order
    if victim.queue != claimant.queue or victim.priority >= claimant.priority:
        yield "the claimant is of another queue, or has no higher priority"


def _reclaim(step):
    """A queue that is above its fair share is above its quota too, so both rules need that."""
    claimant = step.books.entries[step.event["for_workload"]].order
    branch = [q for q in path_of(step.entry.order.queue) if q not in path_of(claimant.queue)]
    if not branch:
        yield "the claimant is of its own queue"
        return
    # The events of a transaction's victims need not be in the order in which they were chosen.
    held = total(
        entry.charged(MOST)
        for entry in step.books.entries.values()
        if branch[-1] in path_of(entry.order.queue)
        and (entry.is_allocated or entry.evicted_at == step.event["time"])
    )
    if held.cpu <= QUEUES[branch[-1]]["quota"]["cpu"]:
        yield f"{branch[-1]} holds only {held.cpu} cpu, which is within its quota"


def _stale_gang(step):
    mates, time = step.books.mates(step.entry), step.event["time"]
    if all(mate.is_allocated or mate.evicted_at == time for mate in mates):
        yield "its gang is whole"


def _not_ready(step):
    entry = step.entry
    if entry.phase == "running":
        yield "it is ready"
    if entry.placed_at and step.seconds_since(entry.placed_at) < READY_TIMEOUT_S:
        yield f"it was placed only at {entry.placed_at}"


def _drain(step):
    if step.books.draining.get(step.entry.target) is False:
        yield "its target is not draining"


def _requested(step):
    if step.message.get("type") != "workload.move_requested":
        yield "nobody asked for it"
    elif step.message["to"] not in (None, step.event["to"]):
        yield f"it was asked to go to {step.message['to']}"


def _resize(step):
    if step.size.cpu <= step.entry.own_size(LEAST).cpu:
        yield "it does not grow"


def _unknown(_):
    yield "nothing in the pool calls for that reason"


_BY_REASON = {
    "preempt": _preempt,
    "reclaim": _reclaim,
    "consolidation": lambda _: (),
    "stale_gang": _stale_gang,
    "not_ready": _not_ready,
    "drain": _drain,
    "requested": _requested,
    "resize": _resize,
    "rebalance": rebalancing.objections,
}
