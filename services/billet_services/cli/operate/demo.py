"""`billet demo`: a short story, told with real services."""

import asyncio
import secrets
import tempfile
from pathlib import Path

import click

import billet
from billet_services.cli.errors import Exit, command
from billet_services.cli.operate.demo_story import Story
from billet_services.cli.operate.up import start_errors_in_full
from billet_services.cli.output.terminal import warn
from billet_services.embedded.supervisor import Stopped, embedded_billet, raise_on_stop_signals


@command
@click.option(
    "--nats",
    "nats_url",
    metavar="URL",
    help="Tell it into the Billet at this address, in a new pool, and leave that pool to look at.",
)
def demo(nats_url: str | None) -> Exit:
    """See Billet at work, in a story of a few seconds.

    Starts a throwaway Billet, places a burst of control planes on three clusters, and removes
    all of it again.
    """
    if nats_url:
        pool = f"demo-{secrets.token_hex(2)}"
        asyncio.run(_tell(nats_url, pool, f"The pool stays: billet targets --pool {pool}"))
        return Exit.OK
    raise_on_stop_signals()
    warn("Starting a throwaway Billet: Postgres, NATS and five services.")
    try:
        with (
            start_errors_in_full(),
            tempfile.TemporaryDirectory(prefix="billet-demo-") as folder,
            embedded_billet(Path(folder), nats=0) as running,
        ):
            asyncio.run(_tell(running.nats_url, "demo", "For a Billet that stays: billet up"))
    except Stopped:
        return Exit.INTERRUPTED
    return Exit.OK


async def _tell(nats_url: str, pool: str, closing_line: str) -> None:
    async with (
        billet.connect(nats_url, pool=pool, name="billet-demo") as client,
        client.events("workload.*") as events,
    ):
        await Story(client, events).tell(closing_line)
