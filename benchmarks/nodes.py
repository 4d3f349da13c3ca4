"""What a decision costs on clusters with many nodes. It runs on the rules alone, in CPU time.

Others' pods are scattered over the nodes. Every workload has a shape of its own, and no report
shows any of them bound, so each must be laid out beside all those before it.
"""

import random
import statistics
import time

from billet_scheduling.model.time import to_datetime
from tests.support.sandbox import Sandbox, parsed

CLUSTERS, NODES, WORKLOADS = 20, 2000, 2000
_GROUPS = {
    "a100": {"cpu": 96, "memory": 1024, "gpu": 8},
    "t4": {"cpu": 48, "memory": 192, "gpu": 4},
    "cpu": {"cpu": 64, "memory": 256},
    "small": {"cpu": 16, "memory": 64},
}
_LOADS = {"half_full": 0.5, "nearly_full": 0.995}
"""The share of the nodes that others have filled too far for most pods."""


def measure(clusters: int = CLUSTERS, nodes: int = NODES, workloads: int = WORKLOADS) -> dict:
    return {name: _case(load, clusters, nodes, workloads) for name, load in _LOADS.items()}


def _case(load: float, clusters: int, nodes: int, workloads: int) -> dict:
    chance, box = random.Random(0), Sandbox(report_ttl="1h", models={"gpu": "model"})
    reports = [_report(chance, f"c{number}", nodes, load) for number in range(clusters)]
    for report in reports:
        _timed(box, report | {"observed_at": to_datetime(box.now)})
    times_ms = [_timed(box, _request(chance, f"w{number}")) for number in range(workloads)]
    assert not box.seen("input.rejected")
    phases = [state["phase"] for state in box.states.values()]
    changed = reports[0] | {"observed_at": to_datetime(box.now), "usage": {"cpu": 1}}
    return {
        "placed": phases.count("placed"),
        "waiting": phases.count("waiting"),
        "mean_ms": round(statistics.mean(times_ms), 2),
        "p99_ms": round(statistics.quantiles(times_ms, n=100)[98], 2),
        "next_report_ms": round(_timed(box, changed)),
    }


def _timed(box: Sandbox, message: dict) -> float:
    """The milliseconds that it takes to read a message, and to do all that follows from it."""
    start = time.process_time()
    box.deliver(parsed(message))
    box.settle()
    return (time.process_time() - start) * 1000


def _report(chance: random.Random, name: str, nodes: int, load: float) -> dict:
    groups, capacity, requested = [], {}, {}
    for group, size in _GROUPS.items():
        used = {}
        for number in range(nodes // len(_GROUPS)):
            share = chance.uniform(0.9, 1) if chance.random() < load else chance.uniform(0, 0.5)
            used[f"{group}-{number}"] = {r: int(amount * share) for r, amount in size.items()}
        for resource, amount in size.items():
            capacity[resource] = capacity.get(resource, 0) + amount * len(used)
            held = sum(on_one[resource] for on_one in used.values())
            requested[resource] = requested.get(resource, 0) + held
        gpu = {"labels": {"model": group}, "taints": ["gpu"]} if "gpu" in size else {}
        groups.append({"name": group, "capacity": size, "nodes": used} | gpu)
    totals = {"capacity": capacity, "requested": requested}
    return {"type": "capacity.reported", "target": name, "node_groups": groups} | totals


def _request(chance: random.Random, name: str) -> dict:
    pods = {"count": chance.choice((1, 1, 2, 4, 8))}
    pods["resources"] = {"cpu": chance.randint(2, 16), "memory": chance.randint(4, 64)}
    if gpus := chance.choice((0, 1, 1, 2, 4, 8)):
        pods["resources"]["gpu"], pods["tolerations"] = gpus, ["gpu"]
        pods["selector"] = chance.choice(({}, {"model": "a100"}, {"model": ["t4", "a100"]}))
    launcher = [{"resources": {"cpu": 1, "memory": 2}}] if chance.random() < 0.2 else []
    return {"type": "workload.requested", "workload": name, "pods": [pods, *launcher]}
