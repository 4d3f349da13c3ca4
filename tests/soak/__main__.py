"""Run a soak: `python -m tests.soak --seed 1 --minutes 30`."""

import os
import random
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

import click
import msgspec
import uvloop

from tests.soak import faults, upgrade
from tests.soak.breakable_rig import BreakableRig
from tests.soak.checks.coverage import ENOUGH_MINUTES
from tests.soak.churn import churn
from tests.soak.rig import SOUND_CLUSTER, nats_version
from tests.soak.run import LONG_RUN_MINUTES, Soak, verdict
from tests.support.old_commit import NoHistory

say = partial(print, flush=True)


@click.command()
@click.option("--seed", type=int, help="Deals the faults and the load.  [default: a new one]")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=5, show_default=True)
@click.option("--nodes", type=click.Choice(["1", "3"]), default="1", help="NATS servers.")
@click.option(
    "--fault",
    "chosen",
    type=click.Choice(faults.FAULTS),
    metavar="NAME",
    multiple=True,
    help=f"Deal only this fault. Repeatable. One of: {', '.join(faults.FAULTS)}.",
)
@click.option(
    "--upgrade",
    "way",
    type=click.Choice(upgrade.WAYS),
    help=f"Deal no faults, and upgrade from {upgrade.RELEASE} halfway through, in this way.",
)
@click.option(
    "--churn",
    "is_churn",
    is_flag=True,
    help="Deal no faults, and check that memory and tables level off. Give it 15 minutes.",
)
def main(seed, minutes, nodes, chosen, way, is_churn):
    """Break a throwaway Billet in every way, under load, and check its guarantees.

    It exits with 1 if any is violated, and then keeps the logs and every event.
    """
    if bool(chosen) + bool(way) + is_churn > 1:
        raise click.UsageError("give only one of --fault, --upgrade and --churn")
    # The developer's own settings must not point it at some other Billet, or its collector.
    for name in list(os.environ):
        if name.startswith(("BILLET_", "OTEL_")) and not name.endswith(("_BIN", "_CACHE_DIR")):
            del os.environ[name]
    # It ends as on Ctrl-C, so that its disks are unmounted.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    seed = random.randrange(10**6) if seed is None else seed
    folder = Path(tempfile.mkdtemp(prefix="billet-soak-"))
    version = nats_version()
    servers = f"{nodes} x nats-server {'.'.join(map(str, version))}"
    say(f"seed {seed}, {minutes:g} minutes, {servers}, in {folder}")
    if nodes == "3" and version < SOUND_CLUSTER:
        say("A cluster this old is likely to fail; set BILLET_NATS_SERVER_BIN to a newer server.")
    if way:
        run = upgrade.upgrade(folder, way, for_s=minutes * 30, nodes=int(nodes), say=say)
    elif is_churn:
        run = churn(folder, seed, minutes, nodes=int(nodes), say=say)
    else:
        run = deal_faults(folder, seed, minutes, int(nodes), chosen)
    try:
        violations = uvloop.run(run)
    except NoHistory as error:
        raise click.ClickException(str(error)) from None
    say(verdict(violations))
    if violations:
        sys.exit(f"The logs and events are kept in {folder}")
    shutil.rmtree(folder)


async def deal_faults(folder, seed, minutes, nodes, chosen):
    async with BreakableRig(folder, nodes=nodes) as rig:
        names = faults_to_deal(rig, minutes, chosen)
        async with Soak.running(rig, seed, say=say) as soak:
            await soak.run(minutes, names)
    if not chosen and minutes >= ENOUGH_MINUTES:
        soak.require_every_check()
    say(soak.summary())
    for name, record in soak.client.records.items() if soak.violations else ():
        for kind, items in (("events", record.events), ("messages", record.sent_messages)):
            lines = msgspec.json.Encoder().encode_lines(items.values())
            (folder / f"{name}.{kind}.jsonl").write_bytes(lines)
    return soak.violations


def faults_to_deal(rig, minutes, chosen):
    left_out = faults.left_out(rig)
    if not chosen and minutes < LONG_RUN_MINUTES:
        left_out |= dict.fromkeys(faults.ABSENCES, f"it needs --minutes {LONG_RUN_MINUTES}")
    names = []
    for name in chosen or faults.FAULTS:
        if name in left_out:
            say(f"left out {name}: {left_out[name]}")
        else:
            names.append(name)
    if not names:
        raise click.ClickException("no fault is left to deal")
    return names


main()
