"""Packing pods onto single GPUs, by the protocol of a paper, with an audit of every device.

The paper is Weng et al., "Beware of Fragmentation" (USENIX ATC 2023). The pod list is shuffled, and
then grown or cut at random until it asks for 130% of the GPUs. Pods come one after another, and
nothing is deleted.
"""

import random
import statistics
import time

from benchmarks import replay
from benchmarks.fleets import Trace
from tests.support.wire import Json, Pool, new_pool

WHOLE = 1000
DEMAND = 1.3
SEEDS = range(42, 47)


async def measure(url: str, trace: Trace, strategy: str) -> Json:
    nodes = {name: size for name, size in trace.nodes.items() if size[2]}
    total = sum(gpus for _, _, gpus in nodes.values())
    shares, speeds = [], []
    for seed in SEEDS:
        drawn = _inflated(trace, DEMAND * total, seed)
        pods = {f"pod-{number}": original for number, original in enumerate(drawn)}
        async with new_pool(url) as pool:
            config = {"type": "pool.configured", "report_ttl": "1h", "strategy": strategy}
            await replay.answered(pool, replay.CONFIG, config)
            await replay.send_for_events(pool, [_report(trace, name) for name in nodes])
            await pool.quiet(0.5)
            speeds.append(await _decided_per_s(pool, trace, pods))
            shares.append(100 * _audit(pool.states, trace, nodes, pods) / total)
    return {
        "gpu_percent": round(statistics.mean(shares), 2),
        "gpu_percent_by_seed": [round(share, 2) for share in shares],
        "decided_per_s": round(statistics.median(speeds)),
    }


async def _decided_per_s(pool: Pool, trace: Trace, pods: dict[str, str]) -> float:
    requests = [_request(trace, name, original) for name, original in pods.items()]
    start = time.perf_counter()
    await pool.send_all(requests)
    await replay.require(pool, lambda: pool.decided() == len(pods), "every decision")
    return len(pods) / (time.perf_counter() - start)


def _inflated(trace: Trace, most: float, seed: int) -> list[str]:
    chance, names = random.Random(seed), list(trace.pods)
    drawn = chance.sample(names, len(names))
    total = sum(trace.pods[name][2] for name in drawn)
    while total > most:
        total -= trace.pods[drawn.pop(chance.randrange(len(drawn)))][2]
    while total + trace.pods[name := chance.choice(names)][2] <= most:
        drawn.append(name)
        total += trace.pods[name][2]
    return drawn


def _report(trace: Trace, name: str) -> tuple[str, Json]:
    size = trace.nodes[name]
    labels = {"model": trace.models[name][0]} if name in trace.models else {}
    devices = {"gpu": {str(index): 0 for index in range(size[2] // WHOLE)}}
    return replay.report(name, size, devices=devices, labels=labels)


def _request(trace: Trace, name: str, original: str) -> tuple[str, Json]:
    models = trace.models.get(original)
    return replay.request(name, trace.pods[original], selector={"model": models} if models else {})


def _audit(states: dict[str, Json], trace: Trace, nodes: dict, pods: dict[str, str]) -> int:
    """The thousandths of a GPU that were given out. Raises if a decision was wrong."""
    room = {name: list(size[:2]) for name, size in nodes.items()}
    free = {name: [WHOLE] * (size[2] // WHOLE) for name, size in nodes.items()}

    def devices_with_room(original: str, node: str) -> set[int] | None:
        (cpu, memory, gpu), models = trace.pods[original], trace.models.get(original)
        devices = {at for at, left in enumerate(free[node]) if left >= min(gpu, WHOLE)}
        is_its_model = not models or set(models) & set(trace.models.get(node, ()))
        has_room = cpu <= room[node][0] and memory <= room[node][1]
        return devices if is_its_model and has_room and len(devices) * WHOLE >= gpu else None

    waiting, given = {}, 0
    for name, original in pods.items():
        state, (cpu, memory, gpu) = states[name], trace.pods[original]
        if state["phase"] != "placed":
            waiting[cpu, memory, gpu, trace.models.get(original)] = original
            continue
        node, named = state["target"], set(map(int, state.get("devices", {}).get("gpu", ())))
        possible = devices_with_room(original, node)
        assert possible is not None, f"{name} does not fit {node}"
        assert named <= possible, f"{name} has a device with no room"
        assert len(named) == -(-gpu // WHOLE), f"{name} has the wrong number of devices"
        room[node] = [room[node][0] - cpu, room[node][1] - memory]
        for device in named:
            free[node][device] -= min(gpu, WHOLE)
        given += gpu
    for original in waiting.values():
        fits = (devices_with_room(original, node) is not None for node in nodes)
        assert not any(fits), "a workload waits that would fit"
    return given
