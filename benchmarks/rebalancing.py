"""How many moves it takes to even out a skewed fleet, and whether noise then causes any.

It runs on the rules alone, with the default `rebalance`. Hosts report every minute, and a move
takes a minute. In each report, a VM's use of CPU is drawn anew from 50% to 150% of its mean, and
its use of memory from 95% to 105%.
"""

import random
from collections import Counter

import numpy as np

from benchmarks import proxmox_rule
from tests.support.fleet import Fleet

HOSTS, VMS, THRESHOLD = 50, 2000, 20
_DAY_MINUTES, _REST_MINUTES = 24 * 60, 10
_HOST_SIZES = ({"cpu": 64, "memory": 512}, {"cpu": 96, "memory": 768}, {"cpu": 128, "memory": 1024})
_VM_SIZES = [(1, 2)] * 4 + [(2, 4)] * 6 + [(2, 8)] * 4 + [(4, 16)] * 4 + [(8, 32)]
_NOISE = {"cpu": 0.5, "memory": 0.05}
_STARTS = {
    "new_hosts": lambda chance, at, hosts: float(at >= hosts // 10),
    "random": lambda chance, at, hosts: chance.uniform(0.2, 1),
    "two_halves": lambda chance, at, hosts: 1 if at % 2 else 0.4,
}
"""How likely a host is to get each VM, for its size."""


def measure(hosts: int = HOSTS, vms: int = VMS, minutes: int = _DAY_MINUTES) -> dict:
    return {start: _case(start, hosts, vms, minutes) for start in _STARTS}


def _case(start: str, hosts: int, vms: int, minutes: int) -> dict:
    chance = random.Random(0)
    fleet, means = _skewed(chance, start, hosts, vms)
    capacity = np.array([list(size.values()) for size in fleet.hosts.values()], float)
    usage = np.array([list(mean.values()) for mean in means.values()])

    def homes() -> np.ndarray:
        return np.array([list(fleet.hosts).index(fleet.homes[vm]) for vm in means])

    def minute() -> int:
        for vm, mean in means.items():
            drawn = {r: mean[r] * chance.uniform(1 - _NOISE[r], 1 + _NOISE[r]) for r in mean}
            fleet.details[vm]["usage"] = {r: round(amount, 3) for r, amount in drawn.items()}
        fleet.report().box.wait(60)
        return len(fleet.finish_moves())

    before, idle, taken, needed = homes(), 0, 0, 0
    while idle < _REST_MINUTES:
        idle, taken = 0 if minute() else idle + 1, taken + 1
        if not needed and gap(capacity, usage, homes()) <= THRESHOLD:
            needed = len(fleet.moved)
    moves, bound = Counter(fleet.moved), lower_bound(capacity, usage, before)
    return {
        "gap_before": round(gap(capacity, usage, before), 1),
        "gap_after": round(gap(capacity, usage, homes()), 1),
        "lower_bound": bound,
        "moves_to_threshold": needed,
        "ratio": round(needed / bound, 2),
        "moves_until_rest": moves.total(),
        "moved_twice": sum(count > 1 for count in moves.values()),
        "minutes": taken - _REST_MINUTES,
        "moves_in_the_next_day": sum(minute() for _ in range(minutes)),
        "proxmox": {
            name: {"moves": count, "gap_after": round(gap(capacity, usage, after), 1)}
            for name, (count, after) in proxmox_rule.variants(
                capacity, usage, before, lambda now: gap(capacity, usage, now) <= THRESHOLD
            ).items()
        },
    }


def _skewed(chance: random.Random, start: str, hosts: int, vms: int) -> tuple[Fleet, dict]:
    sizes = {f"h{at:02}": _HOST_SIZES[at % len(_HOST_SIZES)] for at in range(hosts)}
    fleet, means = Fleet(sizes, overcommit={"cpu": 400}, rebalance={}), {}
    odds = [_STARTS[start](chance, at, hosts) * s["cpu"] for at, s in enumerate(sizes.values())]
    free = {host: size["memory"] for host, size in sizes.items()}
    for number in range(vms):
        cpu, memory = chance.choice(_VM_SIZES)
        roomy = [odd * (free[host] >= memory) for host, odd in zip(sizes, odds, strict=True)]
        (host,) = chance.choices(list(sizes), roomy)
        free[host] -= memory
        fleet.add(f"vm{number}", host, {"cpu": cpu, "memory": memory})
        means[f"vm{number}"] = {
            "cpu": cpu * chance.uniform(0.05, 0.6),
            "memory": memory * chance.uniform(0.6, 0.95),
        }
    return fleet, means


def _loads(capacity: np.ndarray, usage: np.ndarray, homes: np.ndarray) -> np.ndarray:
    """By host and resource, in percent."""
    return 100 * proxmox_rule.used_on_hosts(capacity, usage, homes) / capacity


def gap(capacity: np.ndarray, usage: np.ndarray, homes: np.ndarray) -> float:
    return float(np.ptp(_loads(capacity, usage, homes).max(1)))


def lower_bound(capacity: np.ndarray, usage: np.ndarray, homes: np.ndarray) -> int:
    """No way to get within the threshold takes fewer moves.

    All loads must end in some band that is as wide as the threshold. A host above it must lose at
    least as many VMs as it takes of its own largest, in each resource. A host below it must gain at
    least as many as it takes of the fleet's largest, in one resource. A move is one loss and one
    gain, so the larger sum counts, for the band where that is least.
    """
    loads, step = _loads(capacity, usage, homes), 0.1

    def fewest(sizes: np.ndarray, host: int, points: np.ndarray) -> list[int]:
        sums, amounts = np.cumsum(-np.sort(-sizes, 0), 0), points * capacity[host] / 100
        return [1 + sums[:, r].searchsorted(a) if a > 0 else 0 for r, a in enumerate(amounts)]

    def moves(low: float) -> int:
        # The band is one step wider, so that it holds every band that begins within the step.
        hosts, high = range(len(capacity)), low + step + THRESHOLD
        losses = sum(max(fewest(usage[homes == h], h, loads[h] - high)) for h in hosts)
        return max(losses, sum(min(fewest(usage, h, low - loads[h])) for h in hosts))

    return int(min(map(moves, np.arange(0, 100, step))))
