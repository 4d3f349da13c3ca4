"""Measure Billet, beside the floor and kube-scheduler. Each measure prints one line of JSON.

Needs Linux. Keep TMPDIR on a real disk, or fsync is free.
"""

import argparse
import asyncio
import json
import os
import tempfile
from pathlib import Path

from benchmarks import (
    by_turns,
    devices,
    dispatcher,
    estimates,
    evictions,
    failover,
    fleets,
    history,
    http_api,
    kube_fit,
    kube_scheduler,
    limits,
    loads,
    nodes,
    rebalancing,
    released,
    steady,
)
from tests.support.old_commit import NoHistory
from tests.support.servers import Deployment

MEASURES = (
    "speed",
    "steady",
    "backlog",
    "kube-scheduler",
    "kube-fit",
    "dispatcher",
    "devices",
    "nodes",
    "rebalancing",
    "failover",
    "http",
    "scale",
    "reports",
    "tracing",
    "evictions",
    "estimates",
    "limits",
    "replicas",
    "idle",
    "released",
    "history",
)


async def measure(name: str, folder: Path, trace: fleets.Trace, args: argparse.Namespace) -> dict:
    strategy, runs = args.strategy, args.runs
    match name:
        case "speed":
            return await by_turns.speed(folder, trace, strategy, runs, args.beside)
        case "steady" | "backlog":
            return await by_turns.life_cycles(folder, steady.LOADS[name], runs, args.beside)
        case "kube-scheduler":
            return kube_scheduler.measure(folder, trace)
        case "kube-fit":
            return await kube_fit.measure(folder)
        case "dispatcher":
            return await asyncio.to_thread(dispatcher.measure, folder)
        case "limits":
            return await asyncio.to_thread(limits.measure)
        case "nodes":
            return nodes.measure()
        case "rebalancing":
            return rebalancing.measure()
        case "failover":
            return failover.measure()
        case "history":
            return await history.measure(folder, trace, strategy, runs)
        case "tracing":
            return await loads.tracing(folder, trace, strategy, runs)
    with Deployment(folder) as billet:
        billet.start(replicas=2 if name == "replicas" else 1)
        if name == "scale":
            return await loads.at_scale(billet, trace, strategy)
        if name == "devices":
            return await devices.measure(billet.nats_url, trace, strategy)
        if name == "http":
            return await http_api.measure(billet, runs)
        if name == "estimates":
            return await estimates.measure(billet)
        if name == "released":
            return await released.measure(billet)
        return await (evictions.measure if name == "evictions" else getattr(loads, name))(billet)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"{', '.join(MEASURES)} (default: all)")
    parser.add_argument("--nodes", type=Path, help="CSV: sn, cpu_milli, memory_mib, gpu, model")
    parser.add_argument(
        "--pods", type=Path, help="CSV: name, cpu_milli, memory_mib, num_gpu, gpu_milli, gpu_spec"
    )
    parser.add_argument("--strategy", choices=("spread", "pack", "balance"), default="spread")
    parser.add_argument("--runs", type=int, default=3, help="of each measure that has several")
    parser.add_argument(
        "--beside", metavar="COMMIT", help="run speed, steady and backlog by turns with that commit"
    )
    args = parser.parse_args()
    if unknown := set(args.measures) - set(MEASURES):
        parser.error(f"{min(unknown)} is not a measure; use {', '.join(MEASURES)}")
    if bool(args.nodes) != bool(args.pods):
        parser.error("give both --nodes and --pods, or neither for a generated fleet")
    try:
        trace = fleets.read(args.nodes, args.pods) if args.nodes else fleets.generate()
    except (OSError, KeyError, ValueError) as error:
        parser.error(f"cannot read the trace ({error!r}); --help names its columns")
    for name in args.measures or MEASURES:
        load = round(os.getloadavg()[0], 2)
        with tempfile.TemporaryDirectory(prefix="billet-bench-") as folder:
            try:
                result = asyncio.run(measure(name, Path(folder), trace, args))
            except NoHistory as error:
                parser.error(f"--beside: {error}")
        print(json.dumps({"measure": name, "load_before": load} | result), flush=True)


if __name__ == "__main__":
    main()
