"""Whether Billet and the real kube-scheduler agree on what fits, through the real agent.

A workload that Billet places is created, and must be bound in full. The pods of one that waits are
offered to the scheduler too, and must not be.
"""

import asyncio
import random
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

import billet
from benchmarks.gpu_cluster import (
    GPU,
    MODEL,
    MODELS,
    GpuCluster,
    random_nodes,
    random_workload,
    values_of,
)
from billet import PoolConfigured, WorkloadEvicting, WorkloadPlaced, WorkloadRequested
from billet_services.agents.kubernetes.accounting import Scope
from billet_services.agents.kubernetes.api import Api
from billet_services.agents.kubernetes.collector import Collector
from billet_services.agents.kubernetes.kubeconfig import find_cluster
from billet_services.agents.reporting import Reporter
from tests.kubernetes.clusters import install_agent, reset
from tests.support.kubernetes import ControlPlane
from tests.support.servers import Deployment

WORKLOADS = 200
NODES, BURST_NODES = 24, 96
SEEDS = (1, 2, 3)
TURNOVER = 0.45
"""The chance that a running workload ends before the next is requested."""
READY_TIMEOUT_S = 30
RETRY_AFTER_S = 1
QUIET_S = 2
"""Billet has placed all that it will once nothing has changed for this long."""
PATIENCE_S = 600


@dataclass
class Bench:
    """One pool, whose one target is the cluster."""

    cluster: GpuCluster
    client: billet.Client
    reporter: Reporter
    with_models: bool

    async def report(self) -> None:
        await self.reporter.report(self.client)
        assert self.reporter.is_reporting

    async def end(self, workload: str) -> None:
        self.cluster.delete(workload)
        await self.client.release(workload)

    def could_bind(self, request: WorkloadRequested) -> bool:
        """With `models` a workload gets one, so it is offered once for each that it accepts."""
        [pods] = request.pods
        if not (self.with_models and GPU in pods.resources):
            return self.cluster.could_bind(pods)
        return any(
            self.cluster.could_bind(replace(pods, selector=pods.selector | {MODEL: model}))
            for model in values_of(pods.selector.get(MODEL, list(MODELS)))
        )


@asynccontextmanager
async def a_bench(
    cluster: GpuCluster,
    nats_url: str,
    *,
    with_models: bool = True,
    with_nodes: bool = True,
    ready_timeout_s: float | None = None,
) -> AsyncIterator[Bench]:
    policy = PoolConfigured(
        models={GPU: MODEL} if with_models else {},
        ready_timeout=ready_timeout_s,
        retry_after=RETRY_AFTER_S,
    )
    api = Api(find_cluster(str(cluster.plane.agent), None), timeout_s=60)
    reporter = Reporter(Collector(api, "east", Scope(with_nodes=with_nodes)), {})
    async with aclosing(api), billet.connect(nats_url, pool=uuid.uuid4().hex) as client:
        await client.configure(policy)
        yield Bench(cluster, client, reporter, with_models)
        await client.remove_pool(force=True)


def seeded(
    plane: ControlPlane, seed: int, nodes: int, workloads: int
) -> tuple[GpuCluster, list[WorkloadRequested]]:
    chance = random.Random(seed)
    cluster = GpuCluster(plane, random_nodes(chance, nodes))
    cluster.scatter_others(chance)
    return cluster, [random_workload(chance, f"job-{n}") for n in range(workloads)]


async def one_at_a_time(bench: Bench, requests: Sequence[WorkloadRequested], seed: int) -> dict:
    """Each is requested after a new report. One that waits, or sticks, is withdrawn."""
    chance, cluster = random.Random(seed), bench.cluster
    counts = Counter(placed=0, bound_in_full=0, waiting=0, waiting_but_bindable=0)
    running: list[str] = []
    for request in requests:
        if running and chance.random() < TURNOVER:
            await bench.end(running.pop(chance.randrange(len(running))))
        await bench.report()
        state, name = await bench.client.place(request), request.workload
        if isinstance(state, WorkloadPlaced):
            counts["placed"] += 1
            cluster.create(name, *state.pods)
            if cluster.is_bound(name, since=time.monotonic()):
                counts["bound_in_full"] += 1
                cluster.start(name)
                running.append(name)
            else:
                await bench.end(name)
        else:
            counts["waiting"] += 1
            await bench.client.release(name)
            counts["waiting_but_bindable"] += bench.could_bind(request)
    return dict(counts)


class Burst:
    """Requests all at once, and a provisioner that creates and stops what it is told to."""

    def __init__(self, bench: Bench, requests: Sequence[WorkloadRequested]) -> None:
        self.bench = bench
        self.requests = {request.workload: request for request in requests}
        self.running: list[str] = []
        self.stuck: set[str] = set()
        self.ever_stuck: set[str] = set()
        self.timed_out: set[str] = set()
        self._attempts: dict[str, int] = {}

    async def send(self) -> None:
        await self.bench.report()
        async for answer in self.bench.client.send_all(self.requests.values()):
            assert answer.type != "input.rejected", answer
        await self.settle()

    async def settle(self) -> None:
        changed_at = time.monotonic()
        while True:
            is_last = time.monotonic() - changed_at > QUIET_S
            if await self._provision():
                changed_at = time.monotonic()
            elif is_last:
                return
            await asyncio.sleep(0.2)

    async def outlast_the_stuck(self) -> None:
        async with asyncio.timeout(PATIENCE_S):
            while self.stuck:
                await self.settle()

    async def run_those_that_stuck(self) -> int:
        """How many of them run in the end, as the others finish. The rest of the line leaves."""
        for name in self._waiting() - self.ever_stuck:
            await self.bench.client.release(name)
        left = self.ever_stuck - set(self.running)
        while left and self.running:
            for _ in range(max(1, len(self.running) // 3)):
                await self.bench.end(self.running.pop(0))
            await self.bench.report()
            await self.settle()
            await self.outlast_the_stuck()
            left -= set(self.running)
        return len(self.ever_stuck - left)

    def counts(self) -> dict:
        waiting = [self.requests[name] for name in sorted(self._waiting())]
        return {
            "placed": len(self.running) + len(self.stuck),
            "bound_in_full": len(self.running),
            "waiting": len(waiting),
            "waiting_but_bindable": sum(map(self.bench.could_bind, waiting)),
        }

    def _waiting(self) -> set[str]:
        return self.requests.keys() - self.running - self.stuck

    async def _provision(self) -> bool:
        """Act on each workload's state, and then report. Returns whether anything changed."""
        client, cluster = self.bench.client, self.bench.cluster
        states = sorted([state async for state in client.workloads()], key=lambda s: s.seq)
        evicted = [state for state in states if isinstance(state, WorkloadEvicting)]
        for state in evicted:
            assert state.reason == "not_ready", state
            cluster.delete(state.workload)
            self.stuck.discard(state.workload)
            self.running = [name for name in self.running if name != state.workload]
            self.timed_out.add(state.workload)
            await client.send(
                billet.WorkloadStopped(workload=state.workload, attempt=state.attempt)
            )
        placed = [
            state
            for state in states
            if isinstance(state, WorkloadPlaced)
            and self._attempts.get(state.workload) != state.attempt
        ]
        for state in placed:
            self._attempts[state.workload] = state.attempt
            cluster.create(state.workload, *state.pods)
        unbound = sorted(self.stuck.union(state.workload for state in placed))
        since = time.monotonic() if placed or evicted else None
        bound = [name for name in unbound if cluster.is_bound(name, since=since)]
        for name in bound:
            cluster.start(name)
        self.running += bound
        self.stuck = set(unbound) - set(bound)
        self.ever_stuck |= self.stuck
        await self.bench.report()
        return bool(evicted or placed or bound)


async def burst(bench: Bench, requests: Sequence[WorkloadRequested]) -> dict:
    run = Burst(bench, requests)
    await run.send()
    return run.counts()


async def burst_with_recovery(bench: Bench, requests: Sequence[WorkloadRequested]) -> dict:
    """The counts are those once nothing is stuck any more. It needs a `ready_timeout`."""
    run = Burst(bench, requests)
    await run.send()
    await run.outlast_the_stuck()
    counts = run.counts()
    ran = await run.run_those_that_stuck()
    return counts | {
        "stuck": len(run.ever_stuck),
        "timed_out": len(run.timed_out),
        "stuck_and_ran_later": ran,
    }


async def measure(folder: Path) -> dict:
    """Each count is a list, by seed. `totals_only` is the agent with `--no-nodes`."""
    runs = {
        "one_at_a_time": (SEEDS, {}),
        "one_at_a_time_without_models": (SEEDS[:1], {"with_models": False}),
        "one_at_a_time_totals_only": (SEEDS[:1], {"with_models": False, "with_nodes": False}),
        "burst": (SEEDS, {}),
        "burst_with_ready_timeout": (SEEDS, {"ready_timeout_s": READY_TIMEOUT_S}),
    }
    results: dict = {name: {} for name in runs}
    with Deployment(folder / "billet") as deployment, ControlPlane(folder / "kubernetes") as plane:
        deployment.start()
        plane.agent = install_agent(plane.start())
        for name, (seeds, options) in runs.items():
            for seed in seeds:
                counts = await _run(plane, deployment.nats_url, name, seed, options)
                for key, count in counts.items():
                    results[name].setdefault(key, []).append(count)
                reset(plane)
        return results | {"version": plane.call("GET", "/version")["gitVersion"]}


async def _run(plane: ControlPlane, nats_url: str, name: str, seed: int, options: dict) -> dict:
    is_burst = name.startswith("burst")
    cluster, requests = seeded(plane, seed, BURST_NODES if is_burst else NODES, WORKLOADS)
    async with a_bench(cluster, nats_url, **options) as bench:
        if not is_burst:
            return await one_at_a_time(bench, requests, seed)
        run = burst_with_recovery if "ready_timeout_s" in options else burst
        return await run(bench, requests)
