"""Postgres shows a commit that its standby lacks, if the wait for the standby was cut short.

A restart does that, and so does a client that gives up. A failover would lose that commit.
"""

import pytest

from billet import subjects
from billet_runtime.bus import streams
from tests.support.ledger import WORKLOAD, a_request, answer_to, ask
from tests.support.servers import Postgres
from tests.support.standby import WITH_STANDBY, start_as_standby
from tests.support.waiting import eventually

_WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query ~ $1"


@pytest.fixture
def pair(tmp_path):
    servers = [Postgres(tmp_path / name, settings=WITH_STANDBY) for name in ("first", "second")]
    try:
        servers[0].start()
        start_as_standby(servers[1], servers[0])
        yield servers
    finally:
        for server in servers:
            server.close()


async def test_nothing_is_published_or_acknowledged_that_the_standby_lacks(
    pair, nats_url, inside, short_fuses
):
    primary, standby = pair
    billet = await inside.migrate(primary.url, nats_url)
    await billet.start(["placement"])
    pool, fetch = await billet.new_pool(), billet.database.fetch
    await ask(pool, WORKLOAD, a_request("first"))
    await eventually(billet.is_drained)

    standby.stop()
    ref = await pool.send(WORKLOAD, a_request("second"))
    await eventually(lambda: fetch(f"SELECT pg_terminate_backend(pid) {_WAITING}", "COMMIT"))
    await eventually(lambda: fetch("SELECT FROM workloads WHERE workload = 'second'"))

    async def is_kept():
        return await streams.backlog_subjects(billet.bus, subjects.INTENTS_STREAM)

    async def has_gone_on_or_waits():
        waiting = await fetch(f"SELECT {_WAITING}", "leases|outbox")
        return ref in pool.answers or not await is_kept() or len(waiting) == 2

    await eventually(has_gone_on_or_waits)
    assert ref not in pool.answers
    assert await is_kept()
    standby.start()
    assert (await answer_to(pool, ref))["workload"] == "second"
    await eventually(billet.is_drained)
