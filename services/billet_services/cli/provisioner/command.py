"""`billet provisioner`: makes any script a provisioner."""

import asyncio
import logging
import signal
import sys
from functools import partial

import click

import billet
from billet_services.cli.errors import command
from billet_services.cli.options import SECONDS, json_option, nats_option, pool_option
from billet_services.cli.output.terminal import print_json
from billet_services.cli.provisioner.scripts import Instruction, run_command
from billet_services.formatting import printable

_log = logging.getLogger("billet.provisioner")


def _not_blank(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    # An unset shell variable must not become a command that confirms everything.
    if text is not None and not text.strip():
        raise click.BadParameter("it is empty; give a command")
    return text


@command
@click.option(
    "--create", metavar="CMD", required=True, callback=_not_blank, help="Creates a workload."
)
@click.option(
    "--stop",
    metavar="CMD",
    callback=_not_blank,
    help="Stops an evicted workload. Without it, evictions are refused.",
)
@click.option(
    "--migrate",
    metavar="CMD",
    callback=_not_blank,
    help="Moves a workload live to $BILLET_TO. Without it, a move is a stop and a create.",
)
@click.option(
    "--resize",
    metavar="CMD",
    callback=_not_blank,
    help="Gives a workload a new size where it is. Without it, resizes are refused.",
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 1024),
    default=4,
    show_default=True,
    help="How many commands may run at once.",
)
@click.option(
    "--timeout",
    "timeout_s",
    type=SECONDS,
    default="10m",
    show_default=True,
    help="How long a command may run; 0 is for ever.",
)
@pool_option
@nats_option
@json_option
async def provisioner(
    create: str,
    stop: str | None,
    migrate: str | None,
    resize: str | None,
    concurrency: int,
    timeout_s: float,
    pool: str,
    nats_url: str | None,
    as_json: bool,
) -> None:
    """Create, stop, move and resize a pool's workloads by running commands.

    A command runs in `sh`. It gets the event as JSON on standard input, and as variables:
    BILLET_WORKLOAD, BILLET_TARGET, BILLET_SHARD, BILLET_ATTEMPT, BILLET_RESOURCE_CPU,
    BILLET_DEVICES_GPU and more. If the workload gets other devices than those, write a line such
    as `gpu=2,3` to the file $BILLET_ACTUAL_DEVICES_FILE.

    \b
    Exit 0     It is done, and Billet is told so.
    Exit 75    It did nothing. Billet is told why: the end of its error output.
    Otherwise  The outcome is unknown. Nothing is sent, and the reservation stays.

    After a restart a command may run again for the same attempt, so make it safe to repeat.
    The first SIGINT or SIGTERM lets running commands end; the second ends them.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(_SafeLines())
    logging.basicConfig(level=logging.INFO, handlers=[handler])

    async def act(name: str, script: str, event: Instruction) -> billet.Provisioned | None:
        label = f"{name} {event.workload} on {event.target}"
        _log.info("%s: started", label)
        output = sys.stderr if as_json else sys.stdout
        result = await run_command(script, event, timeout_s=timeout_s or None, output=output)
        for line in result.errors.splitlines():
            _log.info("%s: | %s", label, line)
        _log.info("%s: %s", label, result)
        if as_json:
            print_json(
                {"command": name, "code": result.code, "errors": result.errors, "event": event}
            )
        result.check()
        try:
            return billet.Provisioned(devices=result.devices())
        except billet.Rejected as error:
            # The command did its work, so Billet must still hear of that.
            _log.error("%s: Billet keeps the devices that it chose: %s", label, error)
            return None

    async with billet.connect(
        nats_url, pool=pool, name="billet-provisioner", wait_for_server=True
    ) as client:
        await billet.provision(
            client,
            create=partial(act, "create", create),
            stop=partial(act, "stop", stop) if stop else None,
            migrate=partial(act, "migrate", migrate) if migrate else None,
            resize=partial(act, "resize", resize) if resize else None,
            concurrency=concurrency,
            until=_first_signal(),
        )


def _first_signal() -> asyncio.Event:
    """An event that the first SIGINT or SIGTERM sets. The second cancels the calling task."""
    signalled, task = asyncio.Event(), asyncio.current_task()

    def on_signal() -> None:
        if signalled.is_set() and task is not None:
            task.cancel()
        else:
            _log.info("stopping once the running commands end; signal again to end them now")
            signalled.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    return signalled


class _SafeLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')}  {printable(record.getMessage())}"
