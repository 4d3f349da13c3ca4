"""Stays in Postgres: stored, read in pages, pruned, repaired, and brought back with the clock."""

import copy

import pytest
from msgspec.structs import replace

from billet import queries
from billet_ledger import history, upkeep
from billet_ledger.history import Selection
from billet_ledger.stay_repair import repair_stays
from billet_ledger.storing import Statement, store_stays
from billet_ledger.transaction import locked
from billet_migrations.upgrade import upgrade
from billet_scheduling.model.stay import INTERRUPTED
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import Hardware, Relocation, Request
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.stays import stay_changes
from billet_scheduling.views.periods import DAY, HOUR, Period
from billet_scheduling.views.usage import UsageSums
from tests.simulation.judged import Judged
from tests.support.ledger import a_running_workload, a_target, a_workload, put, rows

ALL_TIME = Period(0, NEVER)
FEWEST_SEEDS, MOST_SEEDS = 8, 100
TO_SEE = {"resized", "moved", "drifted", "evicted"}


class Recorded(Judged):
    def __init__(self):
        super().__init__()
        self.stay_changes = []

    def _commit(self):
        self.stay_changes.append(copy.deepcopy(stay_changes(self.pool)))
        super()._commit()


async def usage(database, name, period, by):
    sums = UsageSums(period)
    async with database.session() as session:
        async for page in history.usage_pages(session, Selection(name), period, by):
            sums.add(page)
    return sums.report(queries.UsageRequest(by=by), 0)


async def page(database, name="p", *, before=None, limit=1000, interrupted=False):
    return await history.stays_during(
        database, Selection(name), ALL_TIME, interrupted=interrupted, before=before, limit=limit
    )


def released(key, **fields):
    return a_workload(key, phase="released", release_reason="deleted", **fields)


async def test_postgres_has_the_stays_of_random_worlds_and_sums_them_as_the_checker_does(
    database, monkeypatch
):
    monkeypatch.setattr(history, "_SUMMED_AT_A_TIME", 7)
    causes, lost_hours = set(), 0
    for seed in range(MOST_SEEDS):
        world, pool = Recorded().play(seed, 30), Pool(f"p{seed}")
        async with database.session() as session, session.transaction():
            for changes in (one for one in world.stay_changes if one.begun or one.updates):
                store_stays(statement := Statement(pool, 1, (), None), changes)
                await statement.run(session)

        meter, stored = world.meter, sorted(await page(database, pool.name), key=lambda s: s.number)
        assert [replace(stay, number=0) for stay in stored] == meter.history.stays
        whole, part = meter.periods(world.now)
        for period, by in (
            (whole, "queue"),
            (part, "workload"),
            (part, "target"),
            (whole, "model"),
        ):
            report = await usage(database, pool.name, period, by)
            if by != "model":
                meter.judge_report(period, report)
            for told, own in zip(report.rows, meter.history.usage(period, by).rows, strict=True):
                assert (told.name, told.evictions, told.waits) == (
                    own.name,
                    own.evictions,
                    own.waits,
                )
                assert told.lost_hours == pytest.approx(own.lost_hours, abs=1e-8)
        ended = [stay for stay in stored if stay.ending]
        interrupted = {stay.number for stay in await page(database, pool.name, interrupted=True)}
        assert interrupted == {stay.number for stay in ended if stay.ending.cause in INTERRUPTED}
        causes |= {stay.ending.cause for stay in ended}
        lost_hours += sum(report.total.lost_hours.values())
        if seed >= FEWEST_SEEDS and causes >= TO_SEE:
            break
    assert causes >= TO_SEE and lost_hours


async def add_stays(database, endings):
    """Stays of one workload, each with 1 GPU for an hour, from (attempt, cause) pairs."""
    insert = f"""INSERT INTO stays (pool, workload, arrival, attempt, queue, target, began_at,
            began_by, ended_at, ended_by, size, request)
        SELECT 'p', 'w', 1, attempt, 'q', 't', (n - 1) * {HOUR}, 'placed', n * {HOUR}, cause,
            '{{"gpu": 1000}}', '{{"id": "w"}}'
        FROM unnest($1::bigint[], $2::text[]) WITH ORDINALITY AS ending(attempt, cause, n)"""
    await rows(database, insert, *zip(*endings, strict=True))


async def test_all_stays_of_an_evicted_attempt_are_lost_and_none_of_another(database):
    evicted = [*[(2, "resized")] * 6000, (2, "lost"), (2, "evicted")]
    await add_stays(database, [(1, "resized"), (1, "lost"), *evicted, (3, "moved"), (3, "stopped")])
    total = (await usage(database, "p", Period(0, 365 * DAY), "queue")).total
    assert (total.hours, total.lost_hours, total.evictions) == ({"gpu": 6006}, {"gpu": 6002}, 1)


async def test_a_stay_that_ends_on_the_edge_of_two_periods_is_only_in_the_first(database):
    await add_stays(database, [(1, "evicted")])
    first = await usage(database, "p", Period(0, HOUR), "queue")
    second = await usage(database, "p", Period(HOUR, DAY), "queue")
    assert (first.total.evictions, second.rows) == (1, [])


async def test_a_stay_that_ends_between_two_pages_is_not_missed(database):
    await put(database, a_target(), *(a_workload(f"w{n}", on="t1") for n in range(4)))
    first = await page(database, limit=2)
    await put(database, released("w0"))
    rest = await page(database, before=history.position_of(first[-1]))
    assert [stay.key for stay in first + rest] == ["w3", "w2", "w1", "w0"]


async def test_old_stays_are_pruned_and_an_open_one_never_is(database, monkeypatch):
    monkeypatch.setattr(upkeep, "_STAYS_AT_A_TIME", 2)
    await put(database, a_target(), *(a_workload(f"w{n}", on="t1") for n in range(7)))
    await put(database, *(released(f"w{n}") for n in range(6)))
    await rows(database, "UPDATE stays SET began_at = 1")
    await rows(database, "UPDATE stays SET ended_at = ended_at - $1 WHERE workload < 'w5'", 2 * DAY)
    await upkeep.prune_stays(database, DAY)
    assert await rows(database, "SELECT workload FROM stays") == [("w5",), ("w6",)]


async def test_no_stay_is_left_in_the_future_when_the_clock_falls(database):
    await put(database, a_target(), *(a_running_workload(key, "t1") for key in ("open", "over")))
    await put(database, released("over"))
    later = "UPDATE stays SET began_at = began_at + $1, ready_at = ready_at + $1"
    await rows(database, f"{later}, ended_at = least(ended_at + $1, {NEVER})", DAY)
    await rows(database, "UPDATE pools SET written_at = written_at + $1", DAY)
    async with locked(database, "p") as transaction:
        now = transaction.head.now
    still_open, over = await page(database)
    assert still_open.ended_at is None
    assert max(still_open.began_at, still_open.ready_at, over.ready_at, over.ended_at) <= now


async def test_what_a_replica_without_history_left_behind_is_repaired(database, monkeypatch):
    keys = ("fine", "gone", "moved", "again")
    await put(database, a_target(), a_target("t2"), *(a_workload(key, on="t1") for key in keys))
    await rows(database, "UPDATE stays SET began_at = 1")
    with monkeypatch.context() as old_replica:
        old_replica.setattr("billet_ledger.storing.store_stays", lambda *_: None)
        moved, new = a_workload("moved", on="t2", since=6), a_workload("new", on="t1", since=7)
        await put(database, released("gone", since=5), a_workload("again"), moved, new)
    await put(database, a_workload("again", on="t1"))
    [(again_at,)] = await rows(database, "SELECT max(began_at) FROM stays")

    assert await repair_stays(database) == {"p": 4}
    assert await rows(database, "SELECT workload, began_at, ended_at, target FROM stays") == [
        *(("again", 1, again_at, "t1"), ("again", again_at, NEVER, "t1")),
        *(("fine", 1, NEVER, "t1"), ("gone", 1, 5, "t1")),
        *(("moved", 1, 6, "t1"), ("moved", 6, NEVER, "t2"), ("new", 7, NEVER, "t1")),
    ]
    assert await repair_stays(database) == {}
    assert {stay.ending.cause for stay in await page(database) if stay.ending} == {"unrecorded"}


async def test_an_upgrade_opens_a_stay_for_each_workload_that_has_a_place(database, database_url):
    request = Request(id="W", queue="red", metadata={"path": r"C:\u0000"})
    hardware = Hardware(models={"gpu": "a100", "nic": ""})
    odd = a_workload("w", on="t1", request=request, refs=("\0",), hardware=hardware)
    odd = replace(odd, size={"gpu": 1000, "nic": 1000, "cpu": 0})
    drifted = a_running_workload("drifted", "t1")
    drift = Relocation(source="t2", target="t1", at=drifted.since + HOUR)
    drifted = replace(
        drifted, since=drift.at, placement=replace(drifted.placement, relocations=(drift,))
    )
    await put(database, a_target(), odd, drifted, a_workload("waits"), released("over"))
    async with database.session() as session:
        await session.execute("""DROP TABLE stays; ALTER TABLE pools DROP history_since;
            UPDATE billet_schema SET version_num = '0006'""")
    await upgrade(database_url)

    second, first = await page(database)
    assert (first.request, first.began_at, first.began_by) == (request, odd.since, "adopted")
    assert (first.size, first.models) == ({"gpu": 1000, "nic": 1000}, {"gpu": "a100"})
    assert (second.began_at, second.began_by, second.ended_at) == (drift.at, "drifted", None)
    assert (await history.read_times(database, "p"))[1] > odd.since
