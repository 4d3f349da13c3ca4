"""Checks of Postgres: the server, the schema, who is connected, and every pool's records."""

import time
from collections.abc import AsyncIterator, Iterator

from billet_ledger import outbox
from billet_ledger.cache import revisions
from billet_ledger.database import (
    NOW,
    SCHEMA_VERSION,
    Database,
    Misconfigured,
    Outage,
    Session,
    check_schema,
    schema_version,
)
from billet_scheduling.model.time import SECOND
from billet_scheduling.state.pool import Pool
from billet_services.doctor import reservations
from billet_services.doctor.clocks import offset_s
from billet_services.doctor.faults import judge_faults
from billet_services.doctor.findings import Finding, failed, ok, warning
from billet_services.embedded.binaries import OLDEST_POSTGRES
from billet_services.embedded.service import SERVICES
from billet_services.formatting import first_few

_STUCK_US = 30 * SECOND
_AHEAD_US = 5 * SECOND
_SERVER = """
SELECT current_setting('server_version_num')::int, pg_is_in_recovery(),
    ARRAY(SELECT name FROM pg_settings WHERE name IN ('fsync', 'synchronous_commit')
        AND setting = 'off')
"""
_CONNECTED = "SELECT application_name FROM pg_stat_activity WHERE datname = current_database()"


async def check_server(session: Session) -> Finding:
    number, is_standby, turned_off = (await session.fetch(_SERVER))[0]
    found = f"Postgres {number // 10_000}.{number % 10_000}"
    if number // 10_000 < OLDEST_POSTGRES:
        fix = f"upgrade it to {OLDEST_POSTGRES} or later"
        return failed("postgres", f"{found} is too old", fix)
    if is_standby:
        return failed("postgres", f"{found} is a standby", "give BILLET_DATABASE_URL the primary")
    if turned_off:
        found = f"{found} has {' and '.join(turned_off)} off, so a crash can lose answered requests"
        return warning("postgres", found, "turn that on")
    return ok("postgres", found)


async def check_migrations(session: Session) -> Finding:
    try:
        check_schema(await schema_version(session))
    except Misconfigured as error:
        return failed("migrations", error)
    return ok("migrations", f"the schema is at {SCHEMA_VERSION}")


async def clock_offset_s(session: Session) -> float:
    """How far Postgres's clock is ahead of this machine's."""
    before = time.time()
    reading: int = await session.fetchval(f"SELECT {NOW}")
    return offset_s(reading / SECOND, before, time.time())


async def check_services(session: Session) -> Finding:
    connected = {row[0] for row in await session.fetch(_CONNECTED)}
    # An idle query service may hold no connection, so it is asked a query instead.
    writers = [name for name in SERVICES if name != "query"]
    if absent := [name for name in writers if f"billet-{name}" not in connected]:
        fix = "start each with `billet run SERVICE`, or read its log"
        return failed("services", f"not connected to Postgres: {', '.join(absent)}", fix)
    return ok("services", "the four that write are connected to Postgres")


async def check_outbox(database: Database) -> Finding:
    ages_us = await outbox.ages_us(database)
    if stuck := [pool for pool, age_us in ages_us.items() if age_us > _STUCK_US]:
        found = f"events of {first_few(stuck)} have waited {max(ages_us.values()) // SECOND:,} s"
        return failed("outbox", found, "check NATS, and that the services run")
    return ok("outbox", "no event is stuck")


async def check_pools(database: Database, *, repair: bool) -> AsyncIterator[Finding]:
    names, rows, all_correct = list(await revisions(database)), 0, True
    for name in names:
        try:
            audit = await reservations.ReservationAudit.read(database, name)
        except Outage as error:
            all_correct = False
            yield failed("reservations", f"pool {name} cannot be read: {error}")
            continue
        rows += sum(map(len, audit.rows.values()))
        for finding in judge_pool(audit.pool):
            yield finding
        if faults := audit.faults():
            all_correct = False
            found = f"in pool {name}, {first_few(list(faults.values()))}"
            if repair:
                await reservations.repair(database, name, list(faults))
                yield warning("reservations", found, "this is now repaired")
            else:
                yield failed("reservations", found, "run `billet doctor --repair`")
    if all_correct:
        counts = f"reservations: {rows:,}, pools: {len(names):,}"
        yield ok("reservations", f"all follow the rules ({counts})")


def judge_pool(pool: Pool) -> Iterator[Finding]:
    name, targets = pool.name, [target for target in pool.targets.values() if not target.removed]
    if (skew_us := pool.seq - pool.now) > _AHEAD_US:
        found = f"the seq of pool {name} is {skew_us // SECOND:,} s ahead, so Postgres's clock fell"
        fix = "the pool works, but until the clock has caught up, a restore could use a seq twice"
        yield warning("clocks", found, fix)
    if early := [t.name for t in targets if (t.observed_at or 0) > pool.now + _AHEAD_US]:
        found = f"in pool {name}, the reports of {first_few(sorted(early))} are dated ahead"
        yield warning("clocks", found, "run NTP where their agents are")
    yield from judge_faults(pool)
    stale = first_few(sorted(target.name for target in targets if not pool.is_fresh(target)))
    if pool.state.paused and stale:
        found = f"{name} is paused, with no fresh report of {stale}"
        yield warning("pools", found, "wait for those")
    elif pool.state.paused:
        found = f"{name} is paused, and every target has reported"
        yield warning("pools", found, f"when it is time, run `billet resume --pool {name}`")
    elif stale:
        yield warning("pools", f"{name} has no fresh report of {stale}", "check their agents")
