import asyncio

import pytest

from billet_ledger import outbox
from billet_ledger.database import Outage
from billet_ledger.leases import Replica
from billet_ledger.transaction import LeaseLost, Position, locked
from billet_scheduling.model.reasons import EvictionReason
from billet_scheduling.model.workload import Eviction, Request
from tests.support.ledger import a_target, a_workload, load, put, rows
from tests.support.waiting import eventually


async def test_writers_of_one_pool_see_each_others_commits(database):
    async def count():
        async with locked(database, "p") as transaction:
            pool = transaction.empty_slice()
            pool.put_target(a_target(f"t{transaction.head.revision}"))
            await transaction.commit(pool, [], next_round_at=None)
            return True

    async def count_patiently():
        while True:
            try:
                return await count()
            except Outage:
                continue

    await asyncio.gather(*(count_patiently() for _ in range(12)))
    assert len((await load(database)).targets) == 12


async def test_a_held_pool_is_an_outage_for_itself_alone(database):
    async with locked(database, "held"):
        await put(database, a_target(), name="free")
        with pytest.raises(Outage, match="lock of pool held"):
            await put(database, a_target(), name="held")
    await put(database, a_target(), name="held")


async def test_what_is_not_committed_is_rolled_back(database):
    await put(database, a_target())
    async with locked(database, "p") as transaction:
        await transaction.session.execute("DELETE FROM targets")
    with pytest.raises(ZeroDivisionError):
        async with locked(database, "p") as transaction:
            await transaction.session.execute("DELETE FROM targets")
            raise ZeroDivisionError
    assert list((await load(database)).targets) == ["t1"]


async def test_a_round_that_changed_nothing_writes_nothing(database):
    await put(database, a_target())
    before = await rows(database, "SELECT xmin::text, revision FROM pools")
    await put(database)
    assert await rows(database, "SELECT xmin::text, revision FROM pools") == before


async def test_reservations_watches_and_listings_follow_the_records(database):
    async def links():
        return [
            await rows(database, f"SELECT workload, target FROM {table}")
            for table in ("reservations", "watches", "listings")
        ]

    move = Eviction(reason=EvictionReason.DRAIN, rule="", since=0, from_phase="placed", to="t2")
    moving = a_workload(
        "w1", on="t1", phase="evicting", eviction=move, reserved=("t1", "t2"), watched=("t3",)
    )
    await put(database, moving, a_target("t1", ready=["a", "b"]))
    assert await links() == [
        [("w1", "t1"), ("w1", "t2")],
        [("w1", "t3")],
        [("a", "t1"), ("b", "t1")],
    ]

    moved = a_workload("w1", on="t2", size={"cpu": 5}, watched=("t1",))
    await put(database, moved, a_target("t1", ready=["b", "c"]))
    assert await links() == [[("w1", "t2")], [("w1", "t1")], [("b", "t1"), ("c", "t1")]]
    assert await rows(database, "SELECT size FROM reservations") == [('{"cpu":5}',)]

    await put(database, a_target("t1"), remove=["w1"])
    assert await links() == [[], [], []]


async def test_the_longest_and_oddest_ids_come_back_as_they_went_in(database):
    incompressible = "".join(chr(0x20000 + n * 7919 % 40_000) for n in range(512))
    target = a_target("t" * 253, ready=[incompressible])
    workloads = [
        a_workload(key, on=target.name, request=Request(id=key, metadata={"k": "\0{}"}))
        for key in (incompressible, "'); drop table pools; -- {} $1 \\", "NULL")
    ]
    await put(database, target, *workloads, name="p" * 63)
    pool = await load(database, "p" * 63)
    assert pool.workloads == {workload.key: workload for workload in workloads}
    assert pool.targets == {target.name: target}


async def test_a_lease_passes_on_only_when_its_replica_is_gone(database):
    first, second = Replica(database, "S"), Replica(database, "S")
    await first.heartbeat()
    assert await second.heartbeat() == {first.number, second.number}
    old = await first.take("p")
    assert await second.take("p") is None

    async def is_alone():
        return await second.heartbeat() == {second.number}

    first.disconnect()
    await eventually(is_alone)
    new = await second.take("p")
    second.disconnect()
    assert new.epoch > old.epoch
    with pytest.raises(LeaseLost):
        async with locked(database, "p", old):
            pass


async def test_an_epoch_still_rises_after_a_restore(database):
    replica = Replica(database, "S")
    before = await replica.take("p")
    await database.fetch("DELETE FROM leases")
    assert (await replica.take("p")).epoch > before.epoch


async def test_the_cursor_skips_what_was_applied_but_not_a_remade_stream(database):
    lease = await Replica(database, "S").take("p")
    async with locked(database, "p", lease) as transaction:
        cursor = Position(sequence=7, time_ns=700)
        await transaction.commit(transaction.empty_slice(), [], next_round_at=None, cursor=cursor)
    async with locked(database, "p", lease) as transaction:
        assert transaction.has_applied(Position(7, 700))
        assert transaction.has_applied(Position(3, 300))
        assert not transaction.has_applied(Position(8, 700))
        assert not transaction.has_applied(Position(1, 900))


async def test_one_replica_takes_over_events_once_they_are_abandoned(database, monkeypatch):
    monkeypatch.setattr(outbox, "CLAIM_US", 600_000_000)
    events = [(seq, "input.accepted", None, b"{}") for seq in (5, 6)]
    await put(database, events=events)
    assert await outbox.claim_abandoned(database, "p") == []

    await database.fetch("UPDATE outbox SET claimed_at = 0")
    claims = await asyncio.gather(*(outbox.claim_abandoned(database, "p") for _ in range(3)))
    assert sorted(claims) == [[], [], events]
