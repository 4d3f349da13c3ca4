import pytest

from billet_ledger import slices, upkeep
from billet_ledger.cache import PoolCache
from billet_ledger.large_targets import LargeTargetCache
from billet_ledger.slices import load_due, load_for_facts
from billet_ledger.storing import Statement, store_records
from billet_ledger.transaction import locked
from billet_scheduling.facts.apply import apply_fact
from billet_scheduling.model.workload import Eviction
from tests.support.ledger import (
    a_letter,
    a_report,
    a_running_workload,
    a_target,
    a_workload,
    put,
    rows,
)

ROWS_READ = """
SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int FROM pg_class
WHERE relnamespace = 'public'::regnamespace
"""


async def slice_for(database, *letters):
    async with locked(database, "p") as transaction:
        return await load_for_facts(transaction, letters)


async def test_a_steady_report_loads_no_workload(database):
    keys = [f"w{n}" for n in range(50)]
    running = [a_running_workload(key, "t1") for key in keys]
    await put(database, a_target("t1", ready=keys), a_target("t2"), *running)
    pool = await slice_for(database, a_letter("report.p.t1", a_report(ready=keys)))
    assert (list(pool.targets), pool.workloads) == (["t1"], {})


async def test_a_report_loads_what_it_changes_and_all_that_this_refers_to(database):
    eviction = Eviction(reason="preempt", rule="", since=1, from_phase="placed", claimant="Next")
    await put(
        database,
        *(a_target(name) for name in ("t1", "own", "claimed", "other")),
        a_target("lister", ready=["reserved"]),
        a_workload("reserved", on="t1"),
        a_workload("watching", watched=("t1",)),
        a_workload("listed", on="own", phase="evicting", eviction=eviction),
        a_workload("next", on="claimed", phase="nominated"),
        a_workload("unrelated", on="other"),
    )
    pool = await slice_for(database, a_letter("report.p.t1", a_report(ready=["listed", "alien"])))
    assert set(pool.workloads) == {"reserved", "watching", "listed", "next"}
    assert set(pool.targets) == {"t1", "lister", "own", "claimed"}


async def test_a_report_loads_only_some_of_very_many_archived_departures(database, monkeypatch):
    monkeypatch.setattr(slices, "MOST_DEPARTURES", 3)
    gone = [a_workload(f"gone-{n}", phase="released", watched=("t1",)) for n in range(9)]
    watching = [a_workload(f"watching-{n}", watched=("t1",)) for n in range(5)]
    await put(database, a_target("t1"), *gone, *watching)
    pool = await slice_for(database, a_letter("report.p.t1", a_report(ready=["gone-8"])))
    keys = {"gone-0", "gone-1", "gone-2", "gone-8"} | {workload.key for workload in watching}
    assert set(pool.workloads) == keys


async def test_a_provisioner_can_name_a_target_by_its_shard(database):
    await put(database, a_target("t1"), a_target("t2", shard="east"), a_workload("w1", on="t1"))
    message = {"type": "workload.provisioned", "workload": "W1", "shard": "east"}
    pool = await slice_for(database, a_letter("provisioning.p", message))
    assert (set(pool.targets), set(pool.workloads)) == ({"t1", "t2"}, {"w1"})


@pytest.mark.parametrize("statistics", ["none", "of empty tables", "of one pool"])
async def test_the_rows_that_a_batch_reads_do_not_grow_with_the_pool(database, statistics):
    cache = PoolCache(database, "p", lambda pool: pool)

    async def rows_read(target):
        letters = [a_letter(f"report.p.{target}", a_report(ready=[f"{target}-new"]))]
        async with cache.snapshot():
            await put(database, a_workload("news"))
        async with cache.reserved(), locked(database, "p") as transaction:
            before = await transaction.session.fetchval(ROWS_READ)
            await load_due(transaction, 10)
            async with cache.changing(transaction):
                pass
            pool = await load_for_facts(transaction, letters)
            apply_fact(pool, letters[0])
            statement = Statement(pool, 10**6, [], None)
            store_records(statement, pool)
            await statement.run(transaction.session)
            assert len(pool.changes.workloads) == 2
            return await transaction.session.fetchval(ROWS_READ) - before

    async def add(targets):
        records = [a_target(name, ready=[f"{name}-old"]) for name in targets]
        records += [a_running_workload(f"{name}-old", name) for name in targets]
        records += [a_workload(f"{name}-new", on=name) for name in targets]
        await put(database, *records)

    if statistics == "of empty tables":
        await database.fetch("VACUUM ANALYZE")
    await add(["t0"])
    in_a_small_pool = await rows_read("t0")
    await add([f"t{n}" for n in range(1, 400)])
    if statistics == "of one pool":
        await database.fetch("ANALYZE")
    assert 0 < await rows_read("t399") <= in_a_small_pool + 10


async def test_only_workloads_whose_time_has_come_are_due_earliest_first(database):
    late = [a_workload(key, on="t1", since=since) for key, since in (("b", 2), ("a", 1), ("c", 3))]
    await put(database, a_target("t1"), a_workload("fresh", on="t1"), *late)
    await put(database, a_target("t1"), a_workload("fresh", on="t1"), name="calm")
    assert await upkeep.pools_with_due_timers(database) == ["p"]
    async with locked(database, "p") as transaction:
        pool, keys = await load_due(transaction, 2)
    assert (keys, list(pool.targets)) == (["a", "b"], ["t1"])


async def test_the_sweep_takes_stray_reservations_and_no_others_a_page_at_a_time(database):
    await put(database, *(a_workload(f"w{n:03}", on="t1") for n in range(600)))
    strays = [("p", "t1", "gone"), ("p", "t2", "w001"), ("q", "t1", "w001")]
    for stray in strays:
        await database.fetch("INSERT INTO reservations VALUES ($1, $2, $3, '{}')", *stray)

    first, after = await upkeep.sweep(database, "reservations", upkeep.FIRST_LINK)
    second, after = await upkeep.sweep(database, "reservations", after)
    assert (first, second, after) == (strays[:1], strays[1:], upkeep.FIRST_LINK)
    assert await rows(database, "SELECT count(*) FROM reservations") == [(600,)]


async def test_a_large_target_is_read_once_for_each_of_its_reports(database):
    crowd = [f"workload-{n}" for n in range(1000)]
    await put(database, a_target("t1", ready=["w1", *crowd]), a_running_workload("w1", on="t1"))
    cache = LargeTargetCache()
    message = {"type": "workload.provisioned", "workload": "w1", "target": "t1"}

    async def load_slice():
        async with locked(database, "p") as transaction:
            letters = [a_letter("provisioning.p", message)]
            return await load_for_facts(transaction, letters, cache.of(transaction))

    first, second = await load_slice(), await load_slice()
    assert first.targets["t1"] is second.targets["t1"]
    assert first.listed_on == second.listed_on == {"w1": ("t1",)}
    await put(database, a_target("t1", ready=crowd))
    assert (await load_slice()).listed_on == {}
