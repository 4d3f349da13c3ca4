"""Pools with a past. It is written straight into Postgres, since no message can be sent earlier."""

import random
import time
from itertools import count

import asyncpg
import msgspec

from billet_scheduling.model.amounts import ONE
from billet_scheduling.model.stay import Cause, Ending, Stay
from billet_scheduling.model.time import MINUTE
from billet_scheduling.model.workload import Request
from billet_scheduling.views.periods import DAY, HOUR
from tests.console.fleets import TEAMS, ZONES

_COLUMNS = (
    *("pool", "workload", "arrival", "attempt", "queue", "target", "began_at", "began_by"),
    *("waited", "ended_at", "ended_by", "size", "request", "ending"),
)
RELEASED = Ending(cause=Cause.RELEASED, reason="deleted")


def now_us():
    return time.time_ns() // 1000


def a_stay(workload, size, began_at, length_us, *, queue="default", metadata=None, **fields):
    usual = {"arrival": 1, "attempt": 1, "target": "a", "began_by": Cause.PLACED, "waited_us": 0}
    return Stay(
        key=workload.lower(),
        request=Request(id=workload, queue=queue, metadata=metadata or {}),
        size={name: amount * ONE for name, amount in size.items()},
        models={},
        began_at=began_at,
        ended_at=began_at + length_us,
        **usual | {"ending": RELEASED} | fields,
    )


async def store(database_url, pool, stays):
    """The stays have ended. Those of one workload are in order."""
    rows = [
        (
            *(pool, one.key, one.arrival, one.attempt, one.request.queue, one.target),
            *(one.began_at, one.began_by, one.waited_us, one.ended_at, one.ending.cause),
            *(msgspec.json.encode(part).decode() for part in (one.size, one.request, one.ending)),
        )
        for one in stays
    ]
    database = await asyncpg.connect(database_url)
    try:
        await database.copy_records_to_table("stays", records=rows, columns=_COLUMNS)
    finally:
        await database.close()


def two_months_of_jobs(targets):
    """The past of `gpu_fleet`: it grows, is quiet at weekends, and has evictions and moves."""
    chance, now, numbers = random.Random(7), now_us(), count(1000)
    for hour in range(60 * 24):
        at = now - 60 * DAY + hour * HOUR
        is_weekend = (at // DAY + 3) % 7 >= 5
        rate = targets / 14 * (0.4 + 0.6 * hour / 1440) * (0.65 if is_weekend else 1)
        for _ in range(int(rate * chance.uniform(0.8, 1.2) + chance.random())):
            stays = _job(chance, next(numbers), at + chance.randrange(HOUR), targets)
            for stay in (one for one in stays if one.began_at < now):
                if stay.ended_at > now:
                    stay.ended_at, stay.ending = now, RELEASED
                yield stay


def _job(chance, number, at, targets):
    team, gpu = chance.choice(["vision", *TEAMS]), chance.choice([1, 1, 2, 2, 4, 8])
    first, second = (f"{ZONES[n % 3]}-{n // 3 + 1:02}" for n in chance.sample(range(targets), 2))
    waited_us = int(chance.expovariate(1) * gpu * (5 if team == "serving" else 240) * 10**6)
    length_us = chance.randrange(4 * HOUR, 36 * HOUR)
    job = (f"{team}/{TEAMS[team]}-{number}", {"cpu": 10 * gpu, "memory": gpu << 36, "gpu": gpu})
    own = {"queue": team, "metadata": {"project": f"project-{int(chance.expovariate(0.25))}"}}
    if team == "serving" or chance.random() > 0.1:
        return [a_stay(*job, at, length_us, target=first, waited_us=waited_us, **own)]
    if chance.random() < 0.3:
        ending = Ending(
            cause=Cause.MOVED, reason="drain", message=f"{first} is draining", to=second
        )
        gap_us, again = 0, {"began_by": Cause.MOVED}
    else:
        rule = "queue serving stays within its quota, and queue research was above its own"
        ending = Ending(
            cause=Cause.EVICTED,
            reason="reclaim",
            message=rule,
            claimant=f"serving/ranker-{number + 1}",
        )
        gap_us, again = 20 * MINUTE, {"attempt": 2}
    half_us = length_us // 2
    return [
        a_stay(*job, at, half_us, target=first, waited_us=waited_us, ending=ending, **own),
        a_stay(*job, at + half_us + gap_us, half_us, target=second, waited_us=None, **own, **again),
    ]
