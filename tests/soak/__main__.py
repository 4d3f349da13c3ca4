"""Run a soak: `python -m tests.soak --seed 1 --minutes 30`."""

import os
import random
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import click
import msgspec
import uvloop

from tests.soak.rig import SOUND_CLUSTER, Rig, nats_version
from tests.soak.run import Soak

say = partial(print, flush=True)


@click.command()
@click.option("--seed", type=int, help="Deals the faults and the load.  [default: a new one]")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=5, show_default=True)
@click.option("--nodes", type=click.Choice(["1", "3"]), default="1", help="NATS servers.")
def main(seed, minutes, nodes):
    """Break a throwaway Billet in every way, under load, and check its guarantees.

    It exits with 1 if any is violated, and then keeps the logs and every event.
    """
    # The developer's own settings must not point it at some other Billet, or its collector.
    for name in list(os.environ):
        if name.startswith(("BILLET_", "OTEL_")) and not name.endswith(("_BIN", "_CACHE_DIR")):
            del os.environ[name]
    seed = random.randrange(10**6) if seed is None else seed
    folder = Path(tempfile.mkdtemp(prefix="billet-soak-"))
    version = nats_version()
    servers = f"{nodes} x nats-server {'.'.join(map(str, version))}"
    say(f"seed {seed}, {minutes:g} minutes, {servers}, in {folder}")
    if nodes == "3" and version < SOUND_CLUSTER:
        say("A cluster this old is likely to fail; set BILLET_NATS_SERVER_BIN to a newer server.")
    if not uvloop.run(is_clean(folder, seed, minutes, int(nodes))):
        sys.exit(f"The logs and events are kept in {folder}")
    shutil.rmtree(folder)


async def is_clean(folder, seed, minutes, nodes):
    async with Rig(folder, nodes=nodes) as rig, Soak.running(rig, seed, say=say) as soak:
        await soak.run(minutes)
        say(soak.summary())
        for name, record in soak.client.records.items() if soak.violations else ():
            for kind, items in (("events", record.events), ("messages", record.sent_messages)):
                lines = msgspec.json.Encoder().encode_lines(items.values())
                (folder / f"{name}.{kind}.jsonl").write_bytes(lines)
        return not soak.violations


main()
