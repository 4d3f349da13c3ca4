"""Builders and short cuts for tests that write to a real ledger."""

import time
from functools import cache

import msgspec
from msgspec.structs import replace

from billet_ledger.cache import PoolCache
from billet_ledger.transaction import locked
from billet_scheduling.messages import parse_message
from billet_scheduling.model.target import Report, Target, TargetConfig
from billet_scheduling.model.workload import Placement, Request, Workload
from tests.support.servers import create_database, psql
from tests.support.wire import timestamp

_database_of = cache(create_database)


def emptied_database(postgres):
    """The URL of one database that is used again, since each new one costs hundreds of fsyncs."""
    url = _database_of(postgres)
    psql(postgres, "DROP SCHEMA public CASCADE; CREATE SCHEMA public", url)
    return url


def a_target(name="t1", *, shard=None, ready=(), **fields):
    report = Report(capacity={"cpu": 64_000}, ready=frozenset(ready))
    target = Target(
        config=TargetConfig(name=name, shard=shard or name),
        report=report,
        observed_at=time.time_ns() // 1000 - 10**6,
        current=True,
    )
    return replace(target, **fields)


def a_workload(key="w1", *, on=None, **fields):
    """A waiting workload, or one that was just placed `on` a target."""
    request = Request(id=key, resources={"cpu": 1000})
    workload = Workload(key=key, request=request, arrival=1, phase="waiting")
    if on:
        now = time.time_ns() // 1000
        placement = Placement(target=on, shard=on, at=now)
        workload = replace(workload, phase="placed", target=on, size=request.resources, since=now)
        workload = replace(workload, attempt=1, placement=placement, reserved=(on,))
    return replace(workload, **fields)


def a_running_workload(key, on):
    return a_workload(key, on=on, phase="running", seen=True, reserved=())


def a_report(cpu=64, **fields):
    report = {"type": "capacity.reported", "observed_at": timestamp(), "capacity": {"cpu": cpu}}
    return report | fields


def a_request(workload, cpu=1):
    return {"type": "workload.requested", "workload": workload, "resources": {"cpu": cpu}}


def a_letter(subject, message):
    return parse_message(f"billet.v1.{subject}", msgspec.json.encode(message))


async def load(database, name="p"):
    """The whole pool, loaded cold."""
    async with PoolCache(database, name, lambda pool: pool).snapshot() as pool:
        return pool


async def put(database, *records, name="p", remove=(), events=()):
    """Commit these targets and workloads, and the removal of the workloads with those keys."""
    pool = await load(database, name)
    async with locked(database, name) as transaction:
        transaction.head.apply_to(pool)
        for record in records:
            if isinstance(record, Target):
                pool.put_target(record)
            else:
                pool.put_workload(record.key, record)
        for key in remove:
            pool.put_workload(key, None)
        pool.seq = max([pool.seq, *(event[0] for event in events)])
        await transaction.commit(pool, events, next_round_at=transaction.head.next_round_at)


async def rows(database, statement, *arguments):
    return sorted(tuple(row) for row in await database.fetch(statement, *arguments))


WORKLOAD, CONFIG = "intent.{pool}.workload", "intent.{pool}.config"
REPORT, PROVISIONING = "report.{pool}.t1", "provisioning.{pool}"


async def answer_to(pool, ref, timeout_s=45):
    assert await pool.until(lambda: ref in pool.answers, timeout_s), "there was no answer"
    return pool.answers[ref]


async def ask(pool, subject, message):
    """Send a message into a `tests.support.wire.Pool`, and return its answer."""
    return await answer_to(pool, await pool.send(subject, message))


def of_type(pool, kind):
    """A pool's events of one type, in the order of their arrival."""
    return [event for event in pool.events.values() if event["type"] == kind]
