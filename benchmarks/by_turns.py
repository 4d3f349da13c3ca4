"""Billet, the floor and an earlier commit, measured by turns so that all meet the same noise."""

import statistics
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from benchmarks import floor, replay, steady
from benchmarks.fleets import Trace
from tests.support import old_commit
from tests.support.servers import Deployment
from tests.support.wire import Json


async def speed(folder: Path, trace: Trace, strategy: str, runs: int, beside: str | None) -> Json:
    """A burst into an empty fleet, and then one request at a time."""
    results, few = defaultdict(list), trace.first(replay.LATENCY_PODS).pods
    with ExitStack() as stack:
        billets = {
            name: stack.enter_context(Deployment(folder / str(number), env=env)).start()
            for number, (name, env) in enumerate(_versions(folder, beside).items())
        }
        bare = stack.enter_context(Deployment(folder / "floor"))
        bare.start_servers()
        await floor.add_streams(bare.nats_url)
        urls = bare.nats_url, bare.database_url
        for _ in range(runs):
            results["floor"].append(
                await floor.measure(*urls, trace.pods, replay.burst)
                | await floor.measure(*urls, few, replay.one_by_one)
            )
            for name, billet in billets.items():
                results[name].append(
                    await replay.measure_burst(billet.nats_url, trace, strategy)
                    | await replay.measure_latency(billet.nats_url, trace, strategy)
                )
    return _medians(results, "placed_per_s", "p50_ms")


async def life_cycles(folder: Path, load: steady.Load, runs: int, beside: str | None) -> Json:
    """Each run has a Billet of its own, since a full pool would go on working after its run."""
    results, versions = defaultdict(list), _versions(folder, beside)
    for run in range(runs):
        for number, (name, env) in enumerate(versions.items()):
            with Deployment(folder / f"{run}-{number}", env=env) as billet:
                results[name].append(await steady.measure(billet.start(), load))
    return _medians(results, "cycles_per_s")


def _versions(folder: Path, beside: str | None) -> dict[str, dict[str, str]]:
    """The environment in which each version's services run."""
    earlier = {beside: {"PYTHONPATH": old_commit.unpack(beside, folder / "code")}} if beside else {}
    return {"billet": {}} | earlier


def _medians(results: dict[str, list[Json]], *shown_by_run: str) -> Json:
    return {
        name: {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        | {f"{key}_by_run": [run[key] for run in runs] for key in shown_by_run}
        for name, runs in results.items()
    }
