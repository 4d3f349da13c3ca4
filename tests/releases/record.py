"""Records a release: its public surface, and the database and answers that its story leads to.

python -m tests.releases.record tests/releases/COMMIT
"""

import asyncio
import json
import re
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import asyncpg
import click

from tests.contract import python_surface, surface
from tests.releases import clock
from tests.releases.stored_fields import omitted_defaults, stored_records, unused_fields
from tests.releases.story import NamedPool, Story, ask, connected, load_story
from tests.support.servers import Deployment

START = datetime(2026, 1, 1, tzinfo=UTC)
_OF_EVERY_POOL = ("summary", "config", "targets", "queues", "line", "find", "workloads", "usage")
# Comments, and what an older psql or Postgres than the one that made the dump would refuse.
_NOT_PORTABLE = re.compile(
    r"^(--.*|\\(un)?restrict .*|SET transaction_timeout .*|)\n", re.MULTILINE
)


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def record(folder):
    if (folder / "dump.sql").exists():
        raise click.ClickException(f"{folder} is recorded already; make a folder for this release")
    with tempfile.TemporaryDirectory() as scratch, Deployment(Path(scratch)) as deployment:
        deployment.start_servers()
        answers = asyncio.run(_play_and_ask(deployment, load_story(folder)))
        deployment.stop_services()
        dump = _dump(deployment.postgres)
    (folder / "answers.jsonl").write_text("".join(f"{json.dumps(one)}\n" for one in answers))
    (folder / "defaults.json").write_text(json.dumps(omitted_defaults(), indent=2) + "\n")
    lines = surface.present(python_surface.public_names())
    (folder / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))
    (folder / "dump.sql").write_text(dump, encoding="utf-8")


async def _play_and_ask(deployment, story):
    database = await asyncpg.connect(deployment.database_url)
    await clock.DatabaseClock(database).install(START)
    deployment.start()
    async with connected(deployment.nats_url) as bus:
        for name, part in story.items():
            await Story(NamedPool(bus, name), database, deployment.database_url).play(
                part["before"]
            )
        for replica in deployment.services:
            if replica.service != "query":
                replica.kill()  # A killed replica leaves its leases and its own row behind.
        if unused := unused_fields([record for _, record in await stored_records(database)]):
            raise click.ClickException(f"extend story.yaml, so that it uses {', '.join(unused)}")
        answers = [
            {"pool": pool, "query": query, "request": request}
            | {"answer": await ask(bus, pool, query, request)}
            async for pool, query, request in _questions(bus, story)
        ]
    await database.close()
    if failures := [one for one in answers if "error" in one["answer"]]:
        raise click.ClickException(f"a query failed: {failures[0]}")
    return answers


async def _questions(bus, story):
    yield "every-pool", "pools", {}
    for pool, part in story.items():
        for query in _OF_EVERY_POOL:
            yield pool, query, {}
        for state in (await ask(bus, pool, "workloads", {}))["workloads"]:
            for query in ("show", "explain", "history"):
                yield pool, query, {"workload": state["workload"]}
        for query, request in part.get("ask", {}).items():
            yield pool, query, request


def _dump(postgres):
    options = ["--inserts", "--no-owner", "--no-privileges", f"--exclude-schema={clock.SCHEMA}"]
    command = [postgres.bin_dir / "pg_dump", *options, postgres.url]
    return _NOT_PORTABLE.sub("", subprocess.check_output(command, encoding="utf-8"))


if __name__ == "__main__":
    record()
