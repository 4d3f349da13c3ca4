"""Estimates in a full pool: how far they reach, and what they cost the pool's other users."""

import asyncio
import random
import statistics
import time
from datetime import UTC, datetime

import billet
from tests.support.servers import Deployment

GPUS, WAITING, SAMPLES = 8, 300, 30


async def measure(deployment: Deployment) -> dict:
    return {f"{count}_targets": await _in_a_pool_of(deployment, count) for count in (120, 1250)}


async def _in_a_pool_of(deployment: Deployment, targets: int) -> dict:
    async with billet.connect(deployment.nats_url, pool=f"estimates-{targets}") as client:
        await _fill(client, targets)
        alone = await _others_ms(client, "alone")
        began = time.perf_counter()
        rows = (await client.line(limit=None)).workloads
        line_s = time.perf_counter() - began

        async def keep_estimating() -> None:
            while True:
                await client.line(limit=None)

        estimating = asyncio.create_task(keep_estimating())
        meanwhile = await _others_ms(client, "meanwhile")
        estimating.cancel()
        return {
            "line_s": round(line_s, 2),
            "estimated": sum(row.estimated_start is not None for row in rows),
            "waiting": len(rows),
            "median_ms_alone": alone,
            "median_ms_beside_estimates": meanwhile,
        }


async def _fill(client: billet.Client, targets: int) -> None:
    dice = random.Random(0)
    for number in range(targets):
        report = billet.CapacityReported(observed_at=datetime.now(UTC), capacity={"gpu": GPUS})
        await client.report(f"n{number}", report)
    sizes = [2] * (targets * GPUS // 2) + [dice.choice([1, 2, 2, 4]) for _ in range(WAITING)]
    requests = (
        billet.WorkloadRequested(
            workload=f"job-{n}", resources={"gpu": gpus}, duration=dice.randint(3600, 36_000)
        )
        for n, gpus in enumerate(sizes)
    )
    async for _ in client.send_all(requests):
        pass


async def _others_ms(client: billet.Client, prefix: str) -> dict:
    calls = {
        "place": lambda number: client.place(f"{prefix}-{number}"),
        "show": lambda number: client.show(f"job-{number}"),
    }
    times = {name: [] for name in calls}
    for number in range(SAMPLES):
        for name, call in calls.items():
            began = time.perf_counter()
            await call(number)
            times[name].append((time.perf_counter() - began) * 1000)
    return {name: round(statistics.median(each), 1) for name, each in times.items()}
