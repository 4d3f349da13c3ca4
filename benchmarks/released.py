"""What 300,000 released IDs cost: in memory, for each request, to expire, and to remove."""

import asyncio
import contextlib
import statistics
import time
from datetime import UTC, datetime

import billet
from benchmarks.processes import cpu_s, peak_mib
from billet_ledger.database import Database
from billet_ledger.records import read_head
from billet_scheduling.messages.recall import NO_RECALL, Recall
from tests.support.servers import Deployment, psql
from tests.support.wire import Json

RELEASED, AT_A_TIME, BATCH = 300_000, 5000, 500
_CACHING = ("placement", "query")
_COPY_POOL = """
CREATE TEMPORARY TABLE head AS SELECT * FROM pools WHERE pool = 'jobs';
CREATE TEMPORARY TABLE records AS SELECT * FROM workloads WHERE pool = 'jobs';
UPDATE head SET pool = 'copy';
UPDATE records SET pool = 'copy';
INSERT INTO pools SELECT * FROM head;
INSERT INTO workloads SELECT * FROM records
"""


async def measure(deployment: Deployment) -> Json:
    async with billet.connect(deployment.nats_url, pool="jobs", timeout_s=300) as client:
        for first in range(0, RELEASED, AT_A_TIME):
            await _run_jobs(client, [_id(n) for n in range(first, first + AT_A_TIME)])
            await client.summary()  # So that query follows the pool as it grows.
        result = {"query_s": await _ask_everything(client), "warm_peak_mib": _peaks(deployment)}

        for name in _CACHING:
            _restart(deployment, name)
        await _run_jobs(client, [_id(0)])
        await _ask_everything(client)
        result["cold_peak_mib"] = _peaks(deployment)
        with contextlib.suppress(billet.Rejected):  # It is past the limit for one reply.
            await client.find(phases=["released"], limit=None)
        result["query_peak_mib_listing_all"] = _peaks(deployment)["query"]
        result["recall_us_per_request"] = await _cost_of_recall(deployment.database_url)

        psql(deployment.postgres, _COPY_POOL, deployment.database_url)
        result |= await _remove(billet.Client(client.connection, "copy", timeout_s=300), client)
        result |= await _expire(deployment, client)
        return result | {"last_peak_mib": _peaks(deployment)}


def _id(number: int) -> str:
    return f"nightly-training-job-{number:07}"


def _request(workload: str) -> billet.WorkloadRequested:
    return billet.WorkloadRequested(workload=workload, resources={"cpu": 1, "memory": "1Gi"})


async def _run_jobs(client: billet.Client, ids: list[str]) -> None:
    """Place and release each one, after a report that shows the earlier ones to be gone."""
    capacity = {"cpu": AT_A_TIME, "memory": f"{AT_A_TIME}Gi"}
    report = billet.CapacityReported(observed_at=datetime.now(UTC), capacity=capacity)
    await client.report("cluster", report)
    async for answer in client.send_all(map(_request, ids)):
        assert answer.type == "workload.placed", answer
    async for answer in client.send_all(billet.WorkloadDeleted(workload=id_) for id_ in ids):
        assert answer.type == "workload.released", answer


async def _ask_everything(client: billet.Client) -> Json:
    questions = {
        "summary": client.summary,
        "show": lambda: client.show(_id(1)),
        "explain": lambda: client.explain(_id(1)),
        "plan": lambda: client.plan([_request(_id(1))]),
        "find": lambda: client.find(phases=["released"], limit=100),
        "find_in_a_queue": lambda: client.find(phases=["released"], queue="default", limit=100),
    }
    seconds = {}
    for name, ask in questions.items():
        start = time.perf_counter()
        await ask()
        seconds[name] = round(time.perf_counter() - start, 3)
    assert (await client.summary()).phases == {"released": RELEASED}
    return seconds


def _peaks(deployment: Deployment) -> Json:
    return {name: peak_mib(deployment.replicas(name)[0].pid) for name in _CACHING}


def _restart(deployment: Deployment, service: str, **env: str) -> None:
    (replica,) = deployment.replicas(service)
    replica.kill()
    replica.env |= env
    replica.launch()
    replica.wait_ready()


async def _cost_of_recall(url: str) -> float:
    """How much longer it takes to read the head with the keys of a batch of new IDs."""

    async def median_s(recall: Recall) -> float:
        taken = []
        for _ in range(200):
            start = time.perf_counter()
            await read_head(session, "jobs", recall=recall)
            taken.append(time.perf_counter() - start)
        return statistics.median(taken)

    keys = frozenset(f"{_id(n)}-new" for n in range(0, RELEASED, RELEASED // BATCH))
    async with Database(url) as database, database.session() as session:
        return round((await median_s(Recall(keys)) - await median_s(NO_RECALL)) / BATCH * 1e6, 1)


async def _remove(client: billet.Client, neighbour: billet.Client) -> Json:
    start = time.perf_counter()
    removal = asyncio.create_task(client.remove_pool())
    worst_s = await _worst_wait_s(neighbour, until=removal)
    return {"remove_s": round(time.perf_counter() - start, 1), "neighbour_waits_s": worst_s}


async def _expire(deployment: Deployment, client: billet.Client) -> Json:
    async def all_are_forgotten() -> None:
        while (await client.summary()).phases.get("released", 0) > 1:  # noqa: ASYNC110
            await asyncio.sleep(1)

    _restart(deployment, "pending-cleanup", BILLET_RELEASED_RETENTION="1s")
    start = time.perf_counter()
    worst_s = await _worst_wait_s(client, until=asyncio.create_task(all_are_forgotten()))
    return {
        "expire_s": round(time.perf_counter() - start, 1),
        "expire_cpu_s": round(cpu_s(deployment.replicas("pending-cleanup")[0].pid), 1),
        "own_pool_waits_s": worst_s,
    }


async def _worst_wait_s(client: billet.Client, until: asyncio.Task) -> float:
    waits_s = []
    while not until.done():
        start = time.perf_counter()
        await client.release(_id(0))
        waits_s.append(time.perf_counter() - start)
        await asyncio.wait([until], timeout=0.05)
    until.result()
    return round(max(waits_s), 2)
