"""`billet migrator`: make a pool's moves, with no script."""

from contextlib import aclosing

import click

import billet
from billet._transport.event_consumers import ConsumerInUse, retire_migrator
from billet.provisioner import run_migrator
from billet_runtime.telemetry import logs
from billet_services.cli.agent.proxmox_options import ProxmoxCluster, proxmox_options
from billet_services.cli.errors import command, needs_extra
from billet_services.cli.long_running import until_a_signal
from billet_services.cli.options import call_timeout_option, nats_option, pool_option


@command
@proxmox_options
@click.option(
    "--concurrency",
    type=click.IntRange(1, 64),
    default=2,
    show_default=True,
    help="How many migrations may run at once, in the whole cluster.",
)
@call_timeout_option("How long one call to Proxmox may take. A migration may take any time.")
@pool_option
@nats_option
async def proxmox(
    cluster: ProxmoxCluster, concurrency: int, timeout_s: float, pool: str, nats_url: str | None
) -> None:
    """Migrate a Proxmox VE cluster's guests when Billet moves them.

    The API token comes from $BILLET_PROXMOX_TOKEN, or the file in $BILLET_PROXMOX_TOKEN_FILE. It
    needs VM.Audit and VM.Migrate on /vms, and Sys.Audit on /nodes.

    It may be stopped at any time. Migrations go on, and it follows them when it is back.

    \b
    export BILLET_PROXMOX_TOKEN='billet-migrator@pve!migrator=SECRET'
    billet migrator proxmox --url https://pve.example.com:8006
    """
    with needs_extra("proxmox", "this migrator"):
        from billet_services.migrator.proxmox.migrator import Migrator

        api = cluster.api(timeout_s)
    guests = Migrator(api, cluster.identity, restart_containers=cluster.restart_containers)

    async def work() -> None:
        await guests.check_token()
        async with billet.connect(
            nats_url, pool=pool, name="billet-migrator", wait_for_server=True
        ) as client:
            await run_migrator(client, guests.migrate, concurrency=concurrency)

    logs.set_up("migrator-proxmox")
    async with aclosing(api):
        await until_a_signal(work())


@command
@pool_option
@nats_option
async def retire(pool: str, nats_url: str | None) -> None:
    """Give a pool's moves back to its provisioner. Stop the migrator first."""
    async with billet.connect(nats_url, pool=pool, name="billet-cli") as client:
        try:
            had_one = await retire_migrator(client.connection, pool)
        except ConsumerInUse as error:
            raise billet.BilletError(str(error)) from None
    click.echo(f"pool {pool}: {'its migrator is retired' if had_one else 'it has no migrator'}")


@click.group(commands=[proxmox, retire])
def migrator() -> None:
    """Make a pool's moves through a fleet's own API."""
