"""`billet simulate --history`."""

import json
from datetime import UTC, datetime, timedelta

from billet import queries
from billet_scheduling.model.time import SECOND, to_microseconds
from billet_services.cli.simulate.pool_history import jobs_of

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
POOL = """
- {type: pool.configured, overcommit: {cpu: 200}, new_targets: refused}
- {type: target.configured, name: a, labels: {zone: x}}
- {type: target.configured, name: b}
- type: capacity.reported
  target: a
  capacity: {cpu: 4, gpu: 2}
  ceiling: {cpu: 6}
  devices: {gpu: {0: 0, 1: 0}}
  shared: {disk: {capacity: 1Ti}}
- type: capacity.reported
  target: b
  capacity: {gpu: 8}
  node_groups: [{name: g, capacity: {gpu: 4}, nodes: {n1: {}, n2: {}}}]
- {type: workload.requested, workload: half, resources: {gpu: 0.5, disk: 1Gi}, selector: {zone: x}}
- {type: workload.requested, workload: pods, pods: [{count: 2, resources: {gpu: 4}}]}
- {type: workload.requested, workload: g-1, resources: {cpu: 6}, gang: {name: g, size: 2}}
- {type: workload.requested, workload: g-2, resources: {cpu: 6}, gang: {name: g, size: 2}}
"""


def test_a_pools_past_is_replayed_on_its_own_fleet_and_on_a_larger_one(run):
    assert "no workload ran" in run("simulate", "--history", code=2).stderr
    run("apply", "-f", "-", input=POOL)
    result = json.loads(run("simulate", "--history", "--vs", "--nodes 2:cpu=4", "--json").stdout)
    base, larger = result["setups"]
    assert (result["jobs"], base["finished"], base["waits"]["longest_s"]) == (3, 3, 0)
    assert (base["capacity"], larger["capacity"]["cpu"]) == ({"cpu": 12, "gpu": 10}, 28)


def a_stay(workload, attempt, asked, began, ended, **request):
    def at(minutes):
        return None if minutes is None else NOON + timedelta(minutes=minutes)

    return queries.Stay(
        **dict.fromkeys(("gang", "waited_s", "ready_at", "ended_by")),
        stay=1,
        queue="default",
        target="a",
        models={},
        began_by="placed",
        workload=workload,
        arrival=asked,
        attempt=attempt,
        resources={"gpu": "1"},
        request=queries.Requested(workload=workload, **request),
        requested_at=at(asked),
        began_at=at(began),
        ended_at=at(ended),
    )


def test_a_job_runs_as_long_as_its_longest_attempt_did_from_the_periods_start():
    stays = [
        a_stay("old", 1, -90, -60, None, duration="90m"),
        a_stay("evicted", 1, 5, 10, 20),
        a_stay("evicted", 2, 5, 30, 45),
        a_stay("evicted", 2, 5, 45, 70),
        a_stay("evicted", 3, 80, 80, 81),
    ]
    since, minute = to_microseconds(NOON), 60 * SECOND
    assert [
        (job.id, job.submitted_at - since, job.run_us, job.expected_us)
        for job in jobs_of(stays, since, since + 100 * minute)
    ] == [
        ("old", 0, 100 * minute, 30 * minute),
        ("evicted", 5 * minute, 40 * minute, None),
        ("evicted", 80 * minute, minute, None),
    ]
