"""A live pool's past as a trace, and its present fleet and configuration as messages."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from billet import Client, queries
from billet.quantities import parse_duration, parse_quantity
from billet_scheduling.forward.jobs import Job
from billet_scheduling.messages.constraints import constraints_of
from billet_scheduling.model.amounts import total_of
from billet_scheduling.model.time import to_datetime, to_microseconds
from billet_scheduling.model.workload import Request
from billet_scheduling.views.periods import period_of
from billet_services.cli.errors import BadInput
from billet_services.cli.simulate.traces import Trace
from billet_services.formatting import timestamp

Document = dict[str, Any]


async def read_history(
    client: Client, since: str | None, until: str | None
) -> tuple[Trace, list[Document]]:
    fleet, config = await client.targets(), await client.config()
    now = to_microseconds(fleet.time)
    period = period_of(since, until, now)
    start, end = map(to_datetime, period)
    source = f"the history of pool {client.pool}, {timestamp(start)} to {timestamp(end)}"
    jobs = jobs_of(await client.all_stays(since=start, until=end), period.since, now)
    if not jobs:
        raise BadInput(f"no workload ran in {source}; give another --pool, --since or --until")
    policy, *others = config.messages
    own = {m["name"]: m.get("overcommit", {}) for m in others if m["type"] == "target.configured"}
    reports = [
        _when_empty(target, fleet.shared, policy.get("overcommit", {}) | own.get(target.name, {}))
        for target in fleet.targets
        if target.capacity
    ]
    return Trace(jobs, source), [*config.messages, *reports]


def jobs_of(stays: Iterable[queries.Stay], since: int, now: int) -> list[Job]:
    """A job for each workload, or for the members of a gang that were placed together."""
    by_workload = defaultdict(list)
    for stay in stays:
        by_workload[stay.workload.lower(), stay.arrival].append(stay)
    together: defaultdict[object, list[list[queries.Stay]]] = defaultdict(list)
    for key, own in by_workload.items():
        together[(own[0].gang, own[0].began_at) if own[0].gang else key].append(own)
    jobs = [(_job_of(members, since, now), members[0][0]) for members in together.values()]
    # The jobs that were running at the start come first, so that they get their room back.
    jobs.sort(key=lambda pair: (to_microseconds(pair[1].began_at) > since, pair[1].arrival))
    return [job for job, _ in jobs]


def _job_of(members: Sequence[list[queries.Stay]], since: int, now: int) -> Job:
    """The time that it ran before the period is taken off its length and its stated duration."""
    first, asked = members[0][0], members[0][-1].request
    requests = tuple(_request_of(own[-1]) for own in members)
    run_before_us = max(0, since - to_microseconds(first.began_at))
    left_us = parse_duration(asked.duration or 0) - run_before_us
    return Job(
        id=first.gang or first.workload,
        submitted_at=max(since, *(to_microseconds(own[0].requested_at) for own in members)),
        run_us=max(_longest_attempt_us(own, since, now) for own in members),
        expected_us=left_us if left_us > 0 else None,
        size=total_of(request.resources for request in requests),
        queue=members[0][-1].queue,
        priority=asked.priority,
        preemptible=asked.preemptible,
        members=requests,
    )


def _longest_attempt_us(stays: list[queries.Stay], since: int, now: int) -> int:
    lengths = defaultdict[int, int](int)
    for stay in stays:
        end = to_microseconds(stay.ended_at) if stay.ended_at else now
        lengths[stay.attempt] += max(0, end - max(since, to_microseconds(stay.began_at)))
    return max(1, *lengths.values())


def _request_of(stay: queries.Stay) -> Request:
    asked = stay.request
    return Request(
        id=stay.workload,
        resources={resource: parse_quantity(has) for resource, has in stay.resources.items()},
        constraints=constraints_of(asked),
        preemptible=asked.preemptible,
        movable=asked.preemptible if asked.movable is None else asked.movable,
        gang=asked.gang,
        wait_timeout_us=None if asked.wait_timeout is None else parse_duration(asked.wait_timeout),
    )


def _when_empty(
    target: queries.TargetView, shared: list[queries.Shared], overcommit: dict[str, float]
) -> Document:
    """The report that a target would send if nothing ran on it."""
    return {
        "type": "capacity.reported",
        "target": target.name,
        "labels": target.labels,
        "capacity": target.capacity,
        # The view's figures include the overcommit, which the simulation will apply again.
        "ceiling": {
            r: target.capacity.get(r, 0)
            + (use.ceiling - use.limit) * 100 / (overcommit.get(r) or 100)
            for r, use in target.resources.items()
            if use.ceiling > use.limit
        },
        "devices": {r: dict.fromkeys(free, 0) for r, free in target.devices.items()},
        "node_groups": [
            {
                "name": group.name,
                "labels": group.labels,
                "taints": group.taints,
                "capacity": group.capacity,
                "can_add": group.can_add,
                "nodes": {f"{group.name}-{number}": {} for number in range(group.nodes)},
            }
            for group in target.node_groups
        ],
        "shared": {s.name: {"capacity": s.capacity} for s in shared if s.name in target.shared},
    }
