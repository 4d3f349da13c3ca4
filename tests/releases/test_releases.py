"""The data of every release still opens, means the same, and can be worked on."""

import contextlib
import json
import subprocess
from datetime import datetime
from typing import get_args

import asyncpg
import msgspec
import pytest

from billet.events import Phase
from billet_ledger import tables
from billet_ledger.database import SCHEMA_VERSION, schema_version
from billet_ledger.outbox import CLAIM_US
from billet_ledger.records import decode
from billet_migrations.upgrade import upgrade
from billet_scheduling.model.time import to_microseconds
from billet_scheduling.model.workload import PRESENT
from tests.releases import RELEASES
from tests.releases.clock import DatabaseClock
from tests.releases.stored_fields import omitted_defaults, stored_records, unused_fields
from tests.releases.story import NamedPool, Story, ask, connected, load_story
from tests.support.ledger import emptied_database
from tests.support.schema import declared_schema, schema_of

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)

SENTENCES = {"message", "rule", "why"}

# NATS dates its messages by the machine's clock. If that is behind the one of the recording, a
# cursor would take new messages for ones that it has applied.
NO_CURSOR_IN_THE_FUTURE = """
UPDATE leases SET cursor_time_ns = least(cursor_time_ns, date_part('epoch', now())::bigint * 1e9)
"""


@contextlib.asynccontextmanager
async def restored(postgres, url, release):
    options = ["-Xq", "--single-transaction", "--set=ON_ERROR_STOP=1", "-f", release / "dump.sql"]
    subprocess.run([postgres.bin_dir / "psql", *options, url], check=True)  # noqa: ASYNC221
    database = await asyncpg.connect(url)
    try:
        yield database
    finally:
        await database.close()


def lost(old, new, path=""):
    """What `old` says and `new` does not. `new` may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from lost(value, new.get(key, "<absent>"), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, value in enumerate(old):
            yield from lost(value, new[index], f"{path}[{index}]")
    elif old != new:
        yield f"{path} was {old!r}, and is {new!r}"


def corrections_to(release):
    """The answers that the release got wrong, as `lost` describes them."""
    path = release.parent / f"{release.name}-corrections.txt"
    lines = path.read_text().splitlines() if path.exists() else []
    return [line for line in lines if line and not line.startswith("#")]


def without_wording(answer):
    """Sentences for people may be reworded. Programs read the codes and figures beside them."""
    if isinstance(answer, list):
        return [without_wording(one) for one in answer]
    if not isinstance(answer, dict):
        return answer
    return {
        key: bool(value) if key in SENTENCES else without_wording(value)
        for key, value in answer.items()
    }


def with_lists_sorted(document):
    """A set is stored as a list, in any order."""

    def sort(fields):
        return {
            key: sorted(value, key=str) if isinstance(value, list) else value
            for key, value in fields.items()
        }

    return json.loads(document, object_hook=sort)


async def assert_usage_has_what_runs(bus, database, now):
    """For a release with no history: each workload counts since it came to its target."""
    records = await database.fetch("SELECT pool, workload, document FROM workloads")
    held = [(pool, decode("workload", key, document)) for pool, key, document in records]
    running = [(pool, workload) for pool, workload in held if workload.phase in PRESENT]
    assert running
    for pool, workload in running:
        rows = (await ask(bus, pool, "usage", {"by": "workload"}))["rows"]
        [told] = [row["hours"] for row in rows if row["name"] == workload.id]
        hours = (to_microseconds(now) - workload.since) / 3600e6
        expected = {r: amount / 1000 * hours for r, amount in workload.size.items() if amount}
        assert told == pytest.approx(expected, abs=1e-8)


@each_release
async def test_a_release_migrates_to_the_declared_schema(postgres, release):
    async with restored(postgres, url := emptied_database(postgres), release):
        await upgrade(url)
    assert schema_of(postgres, url) == await declared_schema(postgres)


@each_release
async def test_each_document_of_a_release_is_read_and_written_with_nothing_lost(postgres, release):
    async with restored(postgres, url := emptied_database(postgres), release) as database:
        await upgrade(url)
        records = await stored_records(database)
    assert records
    for document, record in records:
        written = msgspec.json.encode(record)
        assert list(lost(with_lists_sorted(document), with_lists_sorted(written))) == []


@each_release
def test_a_field_that_a_release_left_out_of_a_document_has_the_same_default(release):
    recorded = json.loads((release / "defaults.json").read_text())
    assert recorded
    assert list(lost(recorded, omitted_defaults())) == []


@each_release
async def test_the_stored_format_grows_only_with_a_new_schema_revision(postgres, release):
    """A replica drops the fields that it does not know, so it must refuse a database with any."""
    async with restored(postgres, emptied_database(postgres), release) as database:
        if await schema_version(database) != SCHEMA_VERSION:
            pytest.skip("the schema has had a new revision since this release")
        unused = unused_fields([record for _, record in await stored_records(database)])
        assert not unused, f"{unused} are new since this release; add a migration for them"

        phases = await database.fetchval("SELECT array_agg(phase) FROM workloads")
        assert set(phases) == set(get_args(Phase))
        for table in tables.metadata.tables:
            assert await database.fetchval(f"SELECT count(*) FROM {table}"), f"{table} is empty"


@each_release
async def test_the_services_answer_as_a_release_did_and_finish_its_work(
    postgres, deployment, release
):
    recorded = [json.loads(line) for line in (release / "answers.jsonl").read_text().splitlines()]
    recorded_at = next(one["answer"]["time"] for one in recorded if one["query"] == "summary")
    async with (
        restored(postgres, deployment.database_url, release) as database,
        connected(deployment.nats_url) as bus,
    ):
        clock = DatabaseClock(database)
        await clock.install(datetime.fromisoformat(recorded_at))
        unpublished = [
            json.loads(row[0]) for row in await database.fetch("SELECT body FROM outbox")
        ]
        deployment.migrate()
        await database.execute(NO_CURSOR_IN_THE_FUTURE)
        deployment.start_services()

        differences = []
        for one in recorded:
            answer = await ask(bus, one["pool"], one["query"], one["request"])
            asked = "{pool} {query} {request} ".format(**one)
            differences += lost(without_wording(one["answer"]), without_wording(answer), asked)
        assert differences == corrections_to(release)

        if not any(one["query"] == "usage" for one in recorded):
            await assert_usage_has_what_runs(bus, database, await clock.advance(0))

        heard = await bus.subscribe("billet.v1.event.>")
        await bus.flush()
        await clock.advance(CLAIM_US / 1e6 + 1)
        assert [json.loads((await heard.next_msg(30)).data) for _ in unpublished] == unpublished

        for name, part in load_story(release).items():
            story = Story(NamedPool(bus, name), database, deployment.database_url)
            await story.play(part["after"])
