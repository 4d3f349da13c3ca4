import asyncio

import asyncpg
import pytest

from billet_ledger.database import SCHEMA_VERSION, Database, Misconfigured, Outage, connect
from billet_migrations.upgrade import upgrade
from tests.support.ledger import a_target, a_workload, load, put
from tests.support.schema import declared_schema, schema_of
from tests.support.servers import psql
from tests.support.waiting import eventually


async def test_the_migrations_produce_the_declared_schema(postgres, database_url):
    await upgrade(database_url)
    migrated = schema_of(postgres, database_url)
    assert migrated == await declared_schema(postgres)
    assert any("workloads_target_suits_phase" in line for line in migrated)


async def test_migrations_that_start_together_take_turns(database_url):
    found = await asyncio.gather(*(upgrade(database_url) for _ in range(3)))
    assert sorted(found, key=bool) == [None, SCHEMA_VERSION, SCHEMA_VERSION]


async def test_a_database_that_was_never_migrated_is_refused(database_url):
    async with Database(database_url) as database:
        with pytest.raises(Misconfigured, match="run `billet migrate`"):
            await database.fetch("SELECT 1")


async def test_a_newer_schema_is_refused_by_the_services_and_by_migrate(database, database_url):
    await database.fetch("UPDATE billet_schema SET version_num = '9999'")
    with pytest.raises(Misconfigured, match=r"schema '9999'.*newer Billet"):
        await database.connect()
    with pytest.raises(Misconfigured, match=r"schema '9999'.*newer Billet"):
        await upgrade(database_url)


async def test_a_newer_schema_is_an_outage_to_a_service_that_already_runs(database):
    async with database.session() as session:
        await session.execute("UPDATE billet_schema SET version_num = '9999'")
        await session.close()
    with pytest.raises(Outage, match="newer Billet"):
        await database.fetch("SELECT 1")


_BACK_TO_0006 = """
DROP TABLE stays; ALTER TABLE pools DROP history_since;
UPDATE billet_schema SET version_num = '0006'"""


async def test_only_a_change_of_the_schema_disconnects_the_services(database, database_url):
    service = await connect(database_url, "billet-placement")
    await upgrade(database_url)
    await service.execute(_BACK_TO_0006)
    await upgrade(database_url)
    await eventually(service.is_closed, timeout_s=10)
    assert await database.fetch("SELECT FROM stays") == []  # Other programs keep their sessions.


async def test_a_user_who_may_not_disconnect_the_services_does_not_migrate(
    database, database_url, pool_name
):
    service, user = await connect(database_url, "billet-placement"), f'"{pool_name}"'
    await service.execute(f"""{_BACK_TO_0006}; CREATE USER {user};
        GRANT ALL ON SCHEMA public TO {user}; GRANT ALL ON billet_schema TO {user}""")
    with pytest.raises(Misconfigured, match="stop them first"):
        await upgrade(database_url.replace("//billet@", f"//{pool_name}@"))
    await service.close()


async def test_a_migration_that_meets_someone_elses_table_changes_nothing(postgres, database_url):
    psql(postgres, "CREATE TABLE outbox (letter text)", database_url)
    with pytest.raises(Misconfigured, match=r"outbox.*database of its own"):
        await upgrade(database_url)
    assert psql(postgres, "SELECT to_regclass('pools')", database_url) == ""


async def test_a_database_that_cannot_hold_every_id_is_refused(postgres, pool_name):
    name = pool_name.replace("-", "_")
    psql(postgres, f"CREATE DATABASE {name} ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(Misconfigured, match="encoding is LATIN1"):
        await upgrade(postgres.url_of(name))


async def test_postgres_refuses_what_the_rules_must_never_store(database):
    for records in (
        [a_workload(phase="placed")],
        [a_workload(target="t1")],
        [a_workload(phase="sleeping")],
        [a_target("t1", shard="same"), a_target("t2", shard="same")],
    ):
        with pytest.raises(asyncpg.IntegrityConstraintViolationError):
            await put(database, *records)
    assert await database.fetch("SELECT * FROM pools") == []


async def test_two_targets_can_swap_their_shards_in_one_transaction(database):
    await put(database, a_target("t1", shard="a"), a_target("t2", shard="b"))
    await put(database, a_target("t1", shard="b"), a_target("t2", shard="a"))
    await put(database, a_target("t1", shard="b", removed=True), a_target("t3", shard="b"))
    assert (await load(database)).shards == {"a": "t2", "b": "t3"}
