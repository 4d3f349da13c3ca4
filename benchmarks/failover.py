"""What a decision costs with `survive_loss_of`. It runs on the rules alone, in CPU time.

The hosts are so full that the reserve is nearly all that is free. Requests come until some must
wait, and each one that waits is deleted again, so that every decision is timed alone.
"""

import random
import statistics
import time

from tests.support.fleet import Fleet
from tests.support.sandbox import parsed

_SIZES = [(1, 2)] * 4 + [(2, 4)] * 6 + [(2, 8)] * 4 + [(4, 16)] * 4 + [(8, 32)]
_CASES = {
    "100_targets": {},
    "100_targets_85_percent": {"free": 0.18},
    "100_targets_85_percent_all_sizes_differ": {"free": 0.18, "has_disks": True},
    "100_targets_by_memory": {"prefer_fewer_guests": True, "rank_by": ["memory"]},
    "100_targets_tenth_in_groups": {"grouped": 0.1},
    "100_targets_balance": {"strategy": "balance", "requests": 50},
    "100_targets_4_zones": {"survive_loss_of": "zone", "free": 0.35, "requests": 50},
    "1000_targets": {"targets": 1000, "requests": 50},
    "1000_targets_85_percent": {"targets": 1000, "free": 0.18, "requests": 50},
}


def measure() -> dict:
    return {name: measure_case(**settings) for name, settings in _CASES.items()}


def measure_case(
    targets: int = 100,
    free: float = 0.04,
    grouped: float = 0,
    has_disks: bool = False,
    requests: int = 300,
    **policy: object,
) -> dict:
    """Each host has 50 workloads, and `free` is its free room as a share of what they take."""
    chance, fleet = random.Random(0), Fleet({}, **{"survive_loss_of": "name"} | policy)
    box = fleet.box

    def size_of(cpu: int, memory: int) -> dict:
        disk = {"disk": chance.randint(1, 100_000)} if has_disks else {}
        return {"cpu": cpu, "memory": memory} | disk

    for at in range(targets):
        sizes = chance.choices(_SIZES, k=50)
        for number, (cpu, memory) in enumerate(sizes):
            apart = {"group": f"g{at // 3}-{number}", "max_per_domain": 1}
            asked = apart if number < grouped * 50 else {}
            fleet.add(f"vm{at}-{number}", f"h{at}", size_of(cpu, memory), **asked)
        # One host in ten has most of the free room, or the largest workloads would have none.
        share = 1 + free * (5.5 if at % 10 == 0 else 0.5)
        fleet.hosts[f"h{at}"] = {
            "cpu": 400,
            "disk": 4_000_000,
            "memory": int(share * sum(m for _, m in sizes)),
        }
        box.send("target.configured", name=f"h{at}", labels={"zone": str(at % 4)})
    fleet.report()
    times_ms: dict[str, list[float]] = {"placed": [], "waiting": []}
    for number in range(-1, requests):
        size = size_of(*chance.choice(_SIZES))
        message = parsed(
            {"type": "workload.requested", "workload": f"n{number}", "resources": size}
        )
        start = time.process_time()
        box.deliver(message)
        box.settle()
        took_ms, state = (time.process_time() - start) * 1000, box.states[f"n{number}"]
        if number >= 0:  # The first also reads all the workloads.
            times_ms[state["phase"]].append(took_ms)
        if state["phase"] == "waiting":
            box.send("workload.deleted", workload=f"n{number}")
    for_failover = sum("failover" in event["detail"] for event in box.seen("workload.waiting"))
    return {"for_failover": for_failover} | {
        phase: {
            "count": len(each),
            "mean_ms": round(statistics.mean(each), 1),
            "max_ms": round(max(each), 1),
        }
        for phase, each in times_ms.items()
        if each
    }
