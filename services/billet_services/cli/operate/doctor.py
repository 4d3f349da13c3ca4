"""`billet doctor` and `billet recover`, which connect to Postgres and NATS directly."""

import asyncio
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import click

from billet_services.cli.errors import BadInput, Exit, command
from billet_services.cli.options import POOL, json_option, nats_option
from billet_services.cli.output.terminal import print_json, say
from billet_services.embedded.data_folder import (
    DEFAULT_DATA_DIR,
    RESTORED,
    Urls,
    embedded_urls,
    locked_folder,
)
from billet_services.embedded.postgres import Postgres
from billet_services.formatting import counted

_FOLDER = click.Path(file_okay=False, path_type=Path)


@command
@click.option("--data-dir", type=_FOLDER, help="Check the `billet up` that runs on this folder.")
@click.option("--repair", is_flag=True, help="Correct the reservations that break the rules.")
@nats_option
@json_option
async def doctor(data_dir: Path | None, repair: bool, nats_url: str | None, as_json: bool) -> Exit:
    """Check the servers, streams, schema, clocks and reservations, and say what to do.

    It takes the services' settings, BILLET_DATABASE_URL and BILLET_NATS_*. With neither those nor
    --data-dir, it looks for a `billet up` on ./.billet. It exits with 1 if a check failed.
    """
    from billet_services.doctor.checks import run_checks

    is_set = any(name.startswith(("BILLET_DATABASE_URL", "BILLET_NATS_URL")) for name in os.environ)
    if not data_dir and not is_set and DEFAULT_DATA_DIR.is_dir():
        data_dir = DEFAULT_DATA_DIR
    urls = embedded_urls(data_dir) if data_dir else Urls()
    has_failed = False
    nats_url = nats_url or urls.nats_url
    async for finding in run_checks(urls.database_url, nats_url, repair=repair, data_dir=data_dir):
        has_failed |= finding.verdict == "failed"
        if as_json:
            print_json(finding)
        else:
            say(f"{finding.verdict:8} {finding.check:13} {finding.message}")
    return Exit.FAILED if has_failed else Exit.OK


@command
@click.argument("newer_pools", metavar="[POOL]...", type=POOL, nargs=-1)
@click.option("--data-dir", type=_FOLDER, help="A restored folder of `billet up`, not yet started.")
def recover(newer_pools: tuple[str, ...], data_dir: Path | None) -> None:
    """Pause every pool of a restored database. Run it before any service starts.

    Each target is stale until it reports again. Name any POOL that is newer than the backup, so
    that it begins paused too. The database is that of BILLET_DATABASE_URL, or of --data-dir.
    """
    from billet_runtime.settings import database_url
    from billet_services.doctor.recovery import pause_all_pools

    with _own_postgres(data_dir) if data_dir else contextlib.nullcontext(database_url()) as url:
        was_paused = asyncio.run(pause_all_pools(url, newer_pools))
    for name, was in was_paused.items():
        say(f"pool {name} {'was paused already' if was else 'is paused'}")
    say(f"{counted(len(was_paused), 'pool')}; `billet doctor` tells when each can be resumed")


@contextlib.contextmanager
def _own_postgres(folder: Path) -> Iterator[str]:
    if not (folder / "postgres").is_dir():
        raise BadInput(
            f"{folder} holds no Postgres data; give the restored folder of a `billet up`"
        )
    with (
        locked_folder(folder := folder.absolute()),
        contextlib.closing(Postgres(folder)) as postgres,
    ):
        postgres.start()
        (folder / RESTORED).touch()
        yield postgres.url
