import random

import pytest
from msgspec.structs import replace

from billet_ledger import cache as cache_module
from billet_ledger import upkeep
from billet_ledger.cache import PoolCache, PoolCaches, revisions
from billet_ledger.database import Outage
from billet_ledger.transaction import locked
from billet_scheduling.messages.recall import Recall
from billet_scheduling.model.gang import PlacedGang
from billet_scheduling.model.queue import Queue
from tests.support.ledger import a_target, a_workload, load, put, rows


@pytest.fixture
def cold_loads():
    return []


@pytest.fixture
def cache(database, cold_loads):
    return PoolCache(database, "p", lambda pool: cold_loads.append(pool) or pool)


def records_of(pool):
    return pool.state, pool.seq, pool.targets, pool.workloads, pool.queues, pool.gangs


async def keys_in(cache):
    async with cache.snapshot() as pool:
        return set(pool.workloads)


def change_something(pool, dice):
    name, number = f"n{dice.randrange(4)}", dice.randrange(100)
    stays = dice.random() < 0.6
    pool.next_seq()
    match dice.randrange(5):
        case 0:
            pool.put_workload(name, a_workload(name, on=f"n{number % 4}") if stays else None)
        case 1:
            pool.put_queue(name, Queue(name=name, priority=number) if stays else None)
        case 2:
            pool.put_gang(name, PlacedGang(name=name, short_since=number) if stays else None)
        case 3:
            pool.put_target(a_target(name, ready=[f"n{number % 4}"]))
        case 4:
            pool.put_state(replace(pool.state, configured_seq=number))


async def test_caches_that_write_in_turn_agree_with_a_cold_load(database, cache, cold_loads):
    dice = random.Random(1)
    writers = [cache, PoolCache(database, "p", lambda pool: pool)]
    for _ in range(80):
        writer = dice.choice(writers)
        async with (
            writer.reserved(),
            locked(database, "p") as transaction,
            writer.changing(transaction) as pool,
        ):
            assert records_of(pool) == records_of(await load(database))
            for _ in range(dice.randrange(1, 6)):
                change_something(pool, dice)
            await transaction.commit(pool, [], next_round_at=None)
        assert records_of(pool) == records_of(await load(database))
    assert len(cold_loads) == 1


async def test_a_snapshot_does_not_wait_for_the_lock(database, cache):
    await put(database, *(a_workload(f"w{n}") for n in range(1200)))
    async with locked(database, "p") as transaction, cache.snapshot() as pool:
        assert len(pool.workloads) == 1200
        assert pool.now >= transaction.head.now
    assert await revisions(database) == {"p": 1}


async def test_a_change_that_was_not_committed_leaves_no_trace_in_the_cache(database, cache):
    with pytest.raises(Outage):
        async with (
            cache.reserved(),
            locked(database, "p") as transaction,
            cache.changing(transaction) as pool,
        ):
            pool.put_workload("w1", a_workload("w1"))
            await database.fetch("SELECT pg_terminate_backend($1, 9000)", pid_of(transaction))
            await transaction.commit(pool, [], next_round_at=None)
    assert await keys_in(cache) == set()


def pid_of(transaction):
    return transaction.session.get_server_pid()


async def test_a_cache_from_before_a_prune_is_loaded_again(database, cache):
    await put(database, a_workload("w1"), a_workload("w2"))
    assert await keys_in(cache) == {"w1", "w2"}
    await put(database, remove=["w1"])
    await upkeep.prune_tombstones(database, older_than_us=60_000_000)
    assert await rows(database, "SELECT name FROM tombstones") == [("w1",)]

    await upkeep.prune_tombstones(database, older_than_us=0)
    assert await rows(database, "SELECT name FROM tombstones") == []
    assert await keys_in(cache) == {"w2"}


async def test_a_cache_is_dropped_when_the_revision_falls(database, cache):
    await put(database, a_workload("w1"))
    await put(database, a_workload("w2"))
    assert await keys_in(cache) == {"w1", "w2"}
    await database.fetch("DELETE FROM workloads WHERE revision = 2")
    await database.fetch("UPDATE pools SET revision = 1")
    with pytest.raises(Outage, match="loaded again"):
        async with cache.reserved(), locked(database, "p") as held, cache.changing(held):
            pass
    assert await keys_in(cache) == {"w1"}


async def test_a_cache_is_dropped_after_a_restore_that_reuses_its_revision(database, cache):
    await put(database, a_workload("before"))
    assert await keys_in(cache) == {"before"}
    async with database.session() as session:
        await session.execute("""
            ALTER TABLE pools RENAME TO gone;
            CREATE TABLE pools (LIKE gone INCLUDING ALL);
            DELETE FROM workloads""")
    await put(database, a_workload("after"))
    assert await keys_in(cache) == {"after"}


def a_released(key, **fields):
    return a_workload(key, phase="released", release_reason="deleted", **fields)


async def test_an_archived_workload_is_in_a_cache_only_while_it_is_asked_for(database, cache):
    await put(database, a_workload("live"), a_workload("ends"), a_released("old"))
    assert await keys_in(cache) == {"live", "ends"}
    await put(database, a_released("ends"), a_released("listed", still_listed=True))

    async with cache.snapshot(Recall(frozenset(["old", "live", "never", "\0"]))) as pool:
        assert (set(pool.workloads), pool.archived) == ({"live", "listed", "old"}, 1)
    for found in (pool, await load(database)):
        assert (set(found.workloads), found.archived) == ({"live", "listed"}, 2)


async def test_a_writer_recalls_archived_workloads_and_keeps_their_count(database, cache):
    await put(database, a_released("again"), a_released("leaving", watched=("t1",)))
    recall = Recall(frozenset(["again"]), frozenset(["t1"]))
    async with (
        cache.reserved(),
        locked(database, "p", recall=recall) as transaction,
        cache.changing(transaction) as pool,
    ):
        assert pool.watchers["t1"] == {"leaving"}
        pool.put_workload("again", a_workload("again"))
        pool.put_workload("new", a_released("new"))
        await transaction.commit(pool, [], next_round_at=None)
    for found in (pool, await load(database)):
        assert (set(found.workloads), found.archived) == ({"again"}, 2)
    assert not pool.watchers["t1"]


async def test_a_cache_that_is_far_behind_is_loaded_again(database, cache, cold_loads, monkeypatch):
    monkeypatch.setattr(cache_module, "_MOST_CHANGES", 5)
    await put(database, a_workload("w"))
    assert await keys_in(cache) == {"w"}
    await put(database, *(a_released(f"r{n}") for n in range(9)), a_workload("last"))
    assert await keys_in(cache) == {"w", "last"}
    assert len(cold_loads) == 2


async def test_a_damaged_record_is_an_outage_and_not_the_fault_of_a_message(database):
    await put(database, a_workload("w1"))
    await database.fetch("UPDATE workloads SET document = '{}'")
    with pytest.raises(Outage, match="workload 'w1' is damaged"):
        await load(database)


async def test_pruning_frees_the_pools_that_are_idle_or_owned_elsewhere(database):
    caches = PoolCaches(database, lambda pool: pool)
    kept = {name: caches.cache_of(name) for name in ("busy", "idle", "used-again", "theirs")}
    for cache in kept.values():
        async with cache.snapshot():
            pass
    kept["idle"].used_at -= 2000
    kept["used-again"].used_at -= 2000
    assert caches.cache_of("used-again") is kept["used-again"]

    await caches.prune(1000, is_mine=lambda name: name != "theirs")
    assert list(caches.by_name) == ["busy", "used-again"]
    assert [name for name, cache in kept.items() if cache.is_loaded] == ["busy", "used-again"]
