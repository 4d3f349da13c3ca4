"""History as the services keep and read it."""

import asyncio
from datetime import UTC, datetime, timedelta

from click.testing import CliRunner

import billet as billet_package
from billet_ledger import history
from billet_services import pending_cleanup
from billet_services.cli import main
from tests.support.ledger import a_target, a_workload, put, rows
from tests.support.waiting import eventually

_ONE_MORE_EACH_DAY = """
INSERT INTO stays (pool, workload, arrival, attempt, queue, target, began_at, began_by, ended_at,
    size, request)
SELECT 'default', 'w' || n, 1, 1, 'default', 't1', (day - n) * 86400000000, 'placed',
    1::bigint << 62, '{"cpu": 1000}', json_build_object('id', 'w' || n)
FROM generate_series(1, 40) AS n, CAST(floor(date_part('epoch', now()) / 86400) AS bigint) AS day
"""


async def test_a_forecast_is_made_of_the_stored_stays_since_history_is_whole(billet):
    await put(billet.database, a_target(), name="default")
    await rows(billet.database, _ONE_MORE_EACH_DAY)
    await billet.start(["query"])
    async with billet_package.connect(billet.nats_url, pool="default") as client:
        told = await client.forecast(until="100d")
        [cpu] = told.resources
        assert (cpu.peaks, cpu.per_day) == (list(range(11, 41)), 1)
        assert (cpu.at_ceiling.earliest - told.time.date()).days in (23, 24)
        assert cpu.at_ceiling.targets_to_add == 2

        upgraded = datetime.now(UTC).replace(microsecond=0) - timedelta(5)
        await rows(
            billet.database,
            "UPDATE pools SET history_since = $1",
            int(upgraded.timestamp()) * 10**6,
        )
        assert (await client.forecast()).resources[0].trend == "too_little_history"
        assert (await client.usage()).complete_since == upgraded
        assert (await client.usage(since="4d")).complete_since is None


async def test_a_forgotten_id_has_its_own_history_with_each_workload_marked(billet):
    await put(billet.database, a_target(), a_workload("new-w1", on="t1"), name="default")
    await rows(billet.database, _ONE_MORE_EACH_DAY)
    reused = "UPDATE stays SET workload = 'w1', arrival = 2 WHERE workload = 'w2'"
    await rows(billet.database, reused)
    await billet.start(["query"])
    env = {"BILLET_NATS_URL": billet.nats_url, "BILLET_POOL": "default"}
    result = await asyncio.to_thread(CliRunner().invoke, main, ["history", "w1"], env=env)
    assert ["(new workload)" in line for line in result.stdout.splitlines()[1:]] == [False, True]
    assert not result.stderr


async def test_a_long_sum_holds_up_no_search_for_an_id(billet, monkeypatch):
    real, has_begun, may_end = history.usage_pages, asyncio.Event(), asyncio.Event()

    async def slow_pages(*arguments, **options):
        has_begun.set()
        await may_end.wait()
        async for page in real(*arguments, **options):
            yield page

    monkeypatch.setattr(history, "usage_pages", slow_pages)
    await put(billet.database, a_target(), a_workload("job-1", on="t1"), name="default")
    await billet.start(["query"])
    async with billet_package.connect(billet.nats_url, pool="default") as client:
        usage = asyncio.create_task(client.usage())
        await has_begun.wait()
        assert (await client.match("b-1")).workloads == ["job-1"]
        may_end.set()
        assert (await usage).groups == 1


async def test_pending_cleanup_prunes_by_the_setting(inside, database_url, nats_url, monkeypatch):
    monkeypatch.setattr(pending_cleanup, "_PRUNE_EVERY_S", 0.05)
    billet = await inside.migrate(database_url, nats_url, BILLET_HISTORY_KEPT="1h")
    await put(billet.database, a_target(), *(a_workload(key, on="t1") for key in "abc"))
    await put(
        billet.database,
        *(a_workload(key, phase="released", release_reason="deleted") for key in "ab"),
    )
    await rows(billet.database, "UPDATE stays SET ended_at = ended_at - 4e9 WHERE workload = 'a'")
    await billet.start(["pending_cleanup"])

    async def is_pruned():
        return await rows(billet.database, "SELECT workload FROM stays") == [("b",), ("c",)]

    await eventually(is_pruned)
