"""`billet run` and `billet migrate`: Billet on servers that you run yourself."""

from importlib import import_module

import click

from billet.connection import connect
from billet_runtime.bus import streams
from billet_runtime.settings import Settings
from billet_services.cli.errors import command
from billet_services.embedded.service import SERVICES


@command
@click.argument("service", type=click.Choice(SERVICES))
def run(service: str) -> None:
    """Run one service until it is stopped.

    It reads BILLET_DATABASE_URL and BILLET_NATS_URL, and waits for both servers. With
    BILLET_HEALTH_ADDRESS (host:port) it answers /livez and /readyz. Any number of replicas may run
    side by side. Run `billet migrate` first.
    """
    from billet_runtime import process

    process.run(service, import_module(f"billet_services.{service.replace('-', '_')}").serve)


@command
async def migrate() -> None:
    """Create or upgrade the database's tables and the streams.

    It reads BILLET_DATABASE_URL, BILLET_NATS_URL and the BILLET_STREAM_* settings. It is safe to
    run again, and from several machines at once.
    """
    from billet_ledger.database import SCHEMA_VERSION
    from billet_migrations.upgrade import upgrade

    settings = Settings.from_environment()
    found = await upgrade(settings.database_url)
    state = "up to date" if found == SCHEMA_VERSION else "migrated"
    click.echo(f"database: {state}, at schema {SCHEMA_VERSION}")
    bus = await connect(name="billet-migrate")
    try:
        for stream in streams.SUBJECTS:
            is_new = await streams.set_up(bus, stream, settings.streams)
            click.echo(f"stream {stream}: {'created' if is_new else 'up to date'}")
    finally:
        await bus.close()
