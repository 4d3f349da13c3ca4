"""What 5 million stays cost: to sum, to look up, to forecast from, and to write during a burst."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import asyncpg

import billet
from benchmarks import fleets, replay
from benchmarks.processes import cpu_s_by_process, peak_mib
from tests.support.servers import Deployment
from tests.support.wire import Json, new_pool

STAYS, DAYS = 5_000_000, 399
_STAYS_OF_AN_ID = 5
# Stays begin evenly over the days. Most last under 8 hours, and one in 100 up to 60 days. There are
# 50 queues, 1,000 targets, 1,024 sizes and 200 teams. One in 20 is evicted, and one in 10 resized.
_FILL = f"""
INSERT INTO stays (pool, workload, arrival, attempt, queue, target, began_at, began_by, waited,
    ready_at, ended_at, ended_by, size, models, request, ending)
SELECT 'jobs', id, began, began, queue, 'node-' || n * 7 % 1000, began, 'placed',
    n * 7919 % 600000000, began,
    CASE WHEN is_open THEN 1::bigint << 62 ELSE began + length END, cause,
    size::json, json_build_object('gpu', 'model-' || n % 4),
    format('{{"id":"%s","resources":%s,"queue":"%s","metadata":{{"team":"team-%s"}}}}',
        id, size, queue, n % 200)::json,
    CASE WHEN NOT is_open THEN json_build_object('cause', cause) END
FROM generate_series(0::bigint, {STAYS - 1}) AS n,
    LATERAL (SELECT 'training-job-' || md5((n / {_STAYS_OF_AN_ID})::text) AS id,
        'queue-' || n % 50 AS queue,
        $1::bigint - ({STAYS} - n) * {DAYS * 86400 * 10**6 // STAYS} AS began,
        (n * 104729 % 28800 + 1) * CASE WHEN n % 100 = 3 THEN 180000000 ELSE 1000000 END AS length,
        format('{{"cpu":%s000,"gpu":%s000,"memory":%s}}',
            1 + n % 16, 1 + n / 16 % 8, (1 + n / 128 % 8) * 17179869184000) AS size) AS stay,
    LATERAL (SELECT began + length > $1 AS is_open) AS open,
    LATERAL (SELECT CASE WHEN is_open THEN NULL WHEN n % 20 = 1 THEN 'evicted'
        WHEN n % 10 = 0 THEN 'resized' ELSE 'released' END AS cause) AS ending
"""
_SOME_IDS = "SELECT 'training-job-' || md5(n::text) FROM generate_series(0, $1, $1 / 199) AS n"
# Python imports this at its start. Billet has no setting that turns history off.
_WITHOUT_HISTORY = """
from billet_ledger import storing
storing.stay_changes = lambda pool: storing.StayChanges()
"""


async def measure(folder: Path, trace: fleets.Trace, strategy: str, runs: int) -> Json:
    (folder / "sitecustomize.py").write_text(_WITHOUT_HISTORY)
    without = Deployment(folder / "without", env={"PYTHONPATH": str(folder)})
    with Deployment(folder / "with") as deployment, without:
        deployment.start()
        database = await asyncpg.connect(deployment.database_url)
        await database.execute(_FILL, time.time_ns() // 1000)
        await database.execute("VACUUM ANALYZE stays")  # As autovacuum would have, over the days.
        await database.execute("CHECKPOINT")
        ids = [row[0] for row in await database.fetch(_SOME_IDS, STAYS // _STAYS_OF_AN_ID - 1)]
        size = await database.fetchval("SELECT pg_total_relation_size('stays')")
        await database.close()
        result = {"stays": STAYS, "bytes_per_stay": size // STAYS}
        async with billet.connect(deployment.nats_url, pool="jobs", timeout_s=300) as client:
            result |= await _ask(deployment, client, ids)
        result["query_peak_mib"] = peak_mib(deployment.replicas("query")[0].pid)
        without.start()
        return result | await _bursts(
            {"with": deployment, "without": without}, trace, strategy, runs
        )


async def _ask(deployment: Deployment, client: billet.Client, ids: list[str]) -> Json:
    now = datetime.now(UTC)
    report = billet.CapacityReported(observed_at=now, capacity={"cpu": 10**6, "gpu": 10**6})
    await client.send(billet.PoolConfigured(report_ttl="1h"))
    await client.report("cluster", report)
    first_month = {"since": now - timedelta(DAYS), "until": now - timedelta(DAYS - 31)}
    questions = {
        "month_by_queue": lambda: client.usage(since="31d"),
        "first_month_by_queue": lambda: client.usage(**first_month),
        "month_by_day": lambda: client.usage(since="31d", step="1d"),
        "month_by_target": lambda: client.usage(since="31d", by="target"),
        "month_by_model": lambda: client.usage(since="31d", by="model"),
        "month_by_metadata": lambda: client.usage(since="31d", by="metadata.team"),
        "month_by_workload": lambda: client.usage(since="31d", by="workload", limit=50),
        "all_by_queue": lambda: client.usage(since=f"{DAYS}d"),
        "forecast": client.forecast,
        "recent_evictions": lambda: client.stays(interrupted=True, limit=50),
    }
    result: Json = {name: await _timed(deployment, ask) for name, ask in questions.items()}

    delays_s = []
    for workload in ids:
        start = time.perf_counter()
        assert len((await client.history(workload)).stays) == _STAYS_OF_AN_ID
        delays_s.append(time.perf_counter() - start)
    result["history"] = replay.percentiles(delays_s) | {"most_ms": round(max(delays_s) * 1000, 1)}

    async def sum_months() -> None:
        for _ in range(3):
            await client.usage(since="31d")

    result["placing_alone"] = await _placing(client, asyncio.create_task(asyncio.sleep(5)))
    result["placing_during_usage"] = await _placing(client, asyncio.create_task(sum_months()))
    return result


async def _timed(deployment: Deployment, ask: Callable[[], Awaitable[object]]) -> Json:
    before, start = sum(cpu_s_by_process(deployment).values()), time.perf_counter()
    await ask()
    wall_s, after = time.perf_counter() - start, sum(cpu_s_by_process(deployment).values())
    return {"s": round(wall_s, 2), "cpu_s": round(after - before, 2)}


async def _placing(client: billet.Client, meanwhile: asyncio.Task) -> Json:
    """How long requests to the same pool take, one by one."""
    delays_s = []
    while not meanwhile.done():
        start = time.perf_counter()
        request = billet.WorkloadRequested(workload=f"new-{start}", resources={"cpu": 1})
        assert (await client.send(request)).type == "workload.placed"
        delays_s.append(time.perf_counter() - start)
        await asyncio.wait([meanwhile], timeout=replay.LATENCY_GAP_S)
    meanwhile.result()
    return replay.percentiles(delays_s) | {"most_ms": round(max(delays_s) * 1000, 1)}


async def _bursts(
    both: dict[str, Deployment], trace: fleets.Trace, strategy: str, runs: int
) -> Json:
    """By turns, so that both meet the same noise. Medians, after one run that warms each up."""
    results = {name: [] for name in both}
    for _ in range(1 + 3 * runs):
        for name, deployment in both.items():
            results[name].append(await _burst(deployment, trace, strategy, writes=name == "with"))
    medians = {
        f"burst_{name}": {key: statistics.median(run[key] for run in each[1:]) for key in each[0]}
        for name, each in results.items()
    }
    kept = medians["burst_with"]["placed_per_s"] / medians["burst_without"]["placed_per_s"]
    return medians | {"burst_cost_percent": round(100 * (1 - kept), 1)}


async def _burst(
    deployment: Deployment, trace: fleets.Trace, strategy: str, *, writes: bool
) -> Json:
    async with new_pool(deployment.nats_url) as pool:
        await replay.register(pool, trace.nodes, strategy=strategy)
        before = sum(cpu_s_by_process(deployment).values())
        result = await replay.burst(pool, trace.pods)
        cpu_s = sum(cpu_s_by_process(deployment).values()) - before
        async with billet.connect(deployment.nats_url, pool=pool.name) as client:
            assert bool((await client.stays(limit=1)).stays) == writes
    return result | {"cpu_us_per_request": round(cpu_s / len(trace.pods) * 1e6)}
