"""Migration 0003 works out from the stored documents what a writer would have stored."""

import msgspec
from msgspec.structs import replace

from billet_migrations.upgrade import upgrade
from billet_scheduling.model.pool import PoolState
from billet_scheduling.model.workload import Request, Restraint
from tests.support.ledger import a_target, a_workload, load, put, rows

BACK_TO_0002 = """
UPDATE billet_schema SET version_num = '0002';
UPDATE workloads SET due_at = 99 WHERE phase = 'released';
ALTER TABLE workloads DROP archived, DROP kept_since;
ALTER TABLE pools DROP archived_workloads, DROP removed, DROP removed_at, DROP history_since;
DROP TABLE stays
"""


async def test_released_workloads_and_restraints_are_carried_over(database, database_url):
    released = a_workload("gone", phase="released", since=5, released_seq=70)
    request = Request(id="odd", queue="other", metadata={"text": "\0 \\u0000"})
    odd = replace(released, key="odd", request=request, released_seq=80)
    listed = replace(released, key="listed", released_seq=60)
    victim = a_workload("victim", restraint=Restraint(50, "claimant"))
    await put(database, a_target(ready=["listed"]), released, odd, listed, victim)
    state = msgspec.to_builtins(PoolState(paused=True))
    del state["last_release"]
    async with database.session() as session:
        await session.execute(BACK_TO_0002)
        text = msgspec.json.encode(state).decode()
        await session.execute("UPDATE pools SET state = $1, state_revision = 1", text)

    await upgrade(database_url)

    pool = await load(database)
    assert pool.workloads == {"victim": victim, "listed": replace(listed, still_listed=True)}
    assert pool.archived == 2
    assert pool.state == PoolState(paused=True, last_release={"default": 70})
    times = "SELECT DISTINCT kept_since, due_at FROM workloads WHERE phase = 'released'"
    assert await rows(database, times) == [(5, None)]
