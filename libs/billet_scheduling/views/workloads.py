"""Workloads: a row for each, and one with its intent beside reality."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from billet import queries
from billet.errors import Rejected, quoted
from billet.quantities import format_resources
from billet.subjects import workload_key
from billet_scheduling.model.amounts import add_to
from billet_scheduling.model.resource_models import known
from billet_scheduling.model.sizes import asked_size, size_after_resize
from billet_scheduling.model.target import NO_DETAILS
from billet_scheduling.model.time import duration_in_words, to_datetime, to_optional_datetime
from billet_scheduling.model.workload import PLACELESS, PRESENT, Request, Workload
from billet_scheduling.state.events import device_names, label_match, pods_as_sent
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.arrival import arrival_of, first_target
from billet_scheduling.views.current_waits import Waits
from billet_scheduling.views.listed_guests import listed_twice


def workload_named(pool: Pool, workload_id: str) -> Workload:
    if workload := pool.workloads.get(workload_key(workload_id)):
        return workload
    raise unknown_workload(pool.name, workload_id)


def unknown_workload(pool: str, workload_id: str) -> Rejected:
    return Rejected(
        "unknown_workload",
        f"pool {pool} has no workload {quoted(workload_id)}; look for it with `billet workloads`",
    )


def row_of(pool: Pool, workload: Workload, waits: Waits) -> dict[str, Any]:
    """The fields of `queries.WorkloadView`, which several replies extend."""
    reason: str | None = workload.release_reason
    message = None
    eviction = workload.eviction_under_way
    if eviction:
        reason, message = eviction.reason, eviction.rule
    elif workload.phase == "waiting":
        wait = waits.of(workload)
        reason, message = wait.reason, wait.message
    elif workload.phase == "released" and workload.last_wait:
        message = f"last waiting ({workload.last_wait.reason}): {workload.last_wait.message}"
    arrived_by, came_from = arrival_of(workload)
    placement = workload.placement
    decision = placement.decision if placement and arrived_by == "placement" else None
    grows = bool(workload.phase == "placed" and decision and decision.needs_scale_up)
    return {
        "workload": workload.id,
        "phase": workload.phase,
        "target": workload.target,
        "reason": reason,
        "message": message,
        "for_workload": eviction.claimant if eviction else None,
        "to": workload.moving_to,
        "needs_scale_up": grows,
        "resources": format_resources(pool.size_of(workload) or workload.request.resources),
        "queue": workload.request.queue,
        "priority": workload.request.priority,
        "changed_at": to_datetime(workload.changed_at),
        "arrived_by": arrived_by,
        "came_from": came_from,
        "not_ready": _is_not_ready(pool, workload),
        "overdue": workload.is_overdue,
        "listed_twice": listed_twice(pool, workload),
        "devices": device_names(workload.hardware) if workload.phase in PRESENT else {},
        "models": known(workload.hardware.models),
        "scale_up": workload.hardware.scale_up if grows else {},
        "resizes": _resizes_of(workload, waits) if workload.resize or workload.next_resize else [],
        "from_report": workload.request.from_report,
        "failed": workload.failed,
        "guarded": workload.is_guarded,
        "planned_start": to_optional_datetime(workload.planned_start),
        "held_for": workload.loan.held_for if workload.loan else None,
        "ends_at": to_optional_datetime(workload.leaves_at),
        "expires_at": to_optional_datetime(
            workload.expires_at if workload.phase in PLACELESS else None
        ),
    }


def _resizes_of(workload: Workload, waits: Waits) -> list[queries.ResizeView]:
    size, shown = size_after_resize(workload) or asked_size(workload), []
    if resize := workload.resize:
        shown.append(
            queries.ResizeView(resources=format_resources(size), since=to_datetime(resize.since))
        )
    if resize := workload.next_resize:
        wait = waits.of_resize(workload)
        shown.append(
            queries.ResizeView(
                resources=format_resources(size | resize.resources),
                since=to_datetime(resize.since),
                reason=wait.reason,
                message=wait.message,
            )
        )
    return shown


def _is_not_ready(pool: Pool, workload: Workload) -> bool:
    if workload.phase not in PRESENT or workload.target is None:
        return False
    return workload.key in pool.targets[workload.target].report.not_ready


def _problems_of(pool: Pool, workload: Workload) -> Iterator[queries.Problem]:
    if workload.is_overdue:
        yield "overdue"
    if listed_twice(pool, workload):
        yield "listed_twice"
    if _is_not_ready(pool, workload):
        yield "not_ready"


def find(pool: Pool, request: queries.FindRequest, waits: Waits) -> queries.Found:
    part = workload_key(request.name)
    target, queue = (name and name.lower() for name in (request.target, request.queue))
    queues = with_descendants(pool, queue) if queue else None
    keys, problems = set(map(workload_key, request.workloads)), set(request.problems)
    found = [
        workload
        for key, workload in pool.workloads.items()
        if (workload.phase in request.phases if request.phases else workload.phase != "released")
        and part in key
        and (not target or target in (workload.target, workload.moving_to))
        and (not queues or workload.request.queue in queues)
        and (not keys or key in keys)
        and (not problems or not problems.isdisjoint(_problems_of(pool, workload)))
    ]
    found.sort(key=lambda workload: workload.key)
    page = found[request.offset :][: request.limit]
    return queries.Found(
        time=pool.time,
        total=len(found),
        phases=Counter(workload.phase for workload in found),
        workloads=[queries.WorkloadView(**row_of(pool, workload, waits)) for workload in page],
        arrivals=Counter(filter(None, (arrival_of(w)[0] for w in found if w.phase == "placed"))),
        problems=Counter(problem for w in found for problem in _problems_of(pool, w)),
    )


def with_descendants(pool: Pool, queue: str) -> set[str]:
    names = {queue}
    while children := {n for n, one in pool.queues.items() if one.parent in names} - names:
        names |= children
    return names


def show(pool: Pool, workload: Workload, waits: Waits, trace_id: str) -> queries.Shown:
    """All but its timeline, which needs the stays that only Postgres has."""
    placement, key = workload.placement, workload.key
    listing = sorted(pool.listed_on.get(key, ()))
    ready_on = [name for name in listing if key in pool.targets[name].report.ready]
    own = pool.targets[workload.target].report.details if workload.target in listing else {}
    details, intent = own.get(key, NO_DETAILS), None
    if placement:
        intent = queries.Intent(
            target=placement.target,
            shard=placement.shard,
            at=to_datetime(placement.at),
            adopted=placement.decision is None,
            previous_target=placement.previous_target,
            first_target=first_target(workload),
        )
    return queries.Shown(
        **row_of(pool, workload, waits),
        attempt=workload.attempt,
        request=as_sent(workload.request),
        intent=intent,
        reality=queries.Reality(
            confirmed=bool(placement and placement.confirmed),
            ready_on=ready_on,
            not_ready_on=[name for name in listing if name not in ready_on],
            reserved_on=list(workload.reserved),
            leaving=sorted(workload.departures),
            probes_on=sorted(workload.probes),
            overdue=workload.is_overdue,
            missing_since=to_optional_datetime(workload.missing_since),
            resources=format_resources(details.resources),
            usage=format_resources(details.usage),
            nodes={name: format_resources(held) for name, held in details.nodes.items()},
        ),
        timeline=[],
        trace_id=trace_id,
    )


def as_sent(request: Request) -> queries.Requested:
    constraints, gang = request.constraints, request.gang
    resources = dict(request.resources)
    for one in constraints.pods:
        add_to(resources, dict(one.needs), -one.count)
    return queries.Requested(
        workload=request.id,
        resources={**format_resources(resources)},
        selector=label_match(constraints.selector),
        avoid=label_match(constraints.avoid),
        prefer=label_match(constraints.prefer),
        tolerations=sorted(constraints.tolerations),
        group=constraints.group,
        spread_by=constraints.spread_by,
        max_per_domain=constraints.max_per_domain,
        gates=list(request.gates),
        queue=request.queue,
        priority=request.priority,
        preemptible=request.preemptible,
        movable=None if request.movable == request.preemptible else request.movable,
        gang=queries.RequestedGang(**asdict(gang)) if gang else None,
        running_on=request.running_on,
        metadata=request.metadata,
        pods=pods_as_sent(constraints.pods),
        bundle=constraints.bundle,
        duration=duration_in_words(request.duration_us),
        wait_timeout=duration_in_words(request.wait_timeout_us),
    )
