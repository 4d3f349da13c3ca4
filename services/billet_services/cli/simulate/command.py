"""`billet simulate`: what the live rules would make of a trace of jobs."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from billet.quantities import parse_quantity
from billet_services.cli.errors import BadInput
from billet_services.cli.files.folders import files_at
from billet_services.cli.options import (
    Options,
    Parsed,
    client_command,
    in_local_time,
    option_group,
    pairs_option,
)
from billet_services.cli.output.terminal import print_json
from billet_services.cli.simulate.cells import UNITS_US
from billet_services.cli.simulate.columns import Layout
from billet_services.cli.simulate.setups import PoolBuilder, Setup, setup_options, variation

_MOST_SETUPS = 8
_UNIT = click.Choice(list(UNITS_US))
_COLUMNS = {
    "submit": "When a job arrives: a date, or a time from any start.",
    "duration": "How long it runs.",
    "start": "When it started. With --end, in place of --duration.",
    "end": "When it ended.",
    "expected": "The duration that Billet is told. Default: the true one.",
    "id": "Its name.",
    "queue": "Its queue.",
    "priority": "Its priority.",
    "preemptible": "Whether it may be evicted.",
}
_column_options = option_group(
    *(click.option(f"--{name}", metavar="COLUMN", help=text) for name, text in _COLUMNS.items())
)


def _check_output(html: Path, inputs: list[str]) -> None:
    if not html.parent.is_dir():
        raise BadInput(f"cannot write {html}: there is no folder {html.parent}")
    for file in inputs:
        with suppress(OSError):  # One of the two does not exist.
            if html.samefile(file):
                raise BadInput(f"--html would overwrite the input {file}; give another file name")


@client_command
@click.argument("path", metavar="[TRACE]", required=False)
@click.option("--history", is_flag=True, help="Replay the live pool's past, in place of a TRACE.")
@click.option(
    "--since",
    metavar="TIME",
    callback=in_local_time,
    help="With --history: a date, a time, or 7d for that long ago. Default: 30 days in all.",
)
@click.option("--until", metavar="TIME", callback=in_local_time, help="Default: now.")
@setup_options
@click.option(
    "--vs",
    "variations",
    metavar="'OPTIONS'",
    type=Parsed("options", variation),
    multiple=True,
    help="Also run it with these options added, side by side. Repeatable.",
)
@_column_options
@pairs_option(
    "-r",
    "--resource",
    "resources",
    metavar="NAME=COLUMN",
    meaning="A part of its size, such as gpu=num_gpu or 'memory=mem_mib*1Mi'. Repeatable.",
)
@click.option("--unit", type=_UNIT, help="The unit of times that are numbers. Default: s.")
@click.option(
    "--submit-unit", type=_UNIT, help="The unit of --submit, --start and --end, if it differs."
)
@click.option(
    "--decimal",
    type=click.Choice([".", ","]),
    help="The decimal mark, if the file does not show it.",
)
@click.option(
    "--dates",
    type=click.Choice(["dmy", "mdy"]),
    help="The order of day and month, if the file does not show it.",
)
@click.option(
    "--size-by", metavar="RESOURCE", help="Class jobs by their size in this. Default: the scarcest."
)
@click.option(
    "--sizes",
    metavar="N,N,...",
    type=Parsed("sizes", lambda text: [parse_quantity(one) for one in text.split(",")]),
    help="Where each class of sizes begins. Default: at powers of two.",
)
@click.option(
    "--html",
    metavar="FILE",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write the result as one page, with charts.",
)
def simulate(
    path: str | None,
    history: bool,
    since: str | None,
    until: str | None,
    variations: tuple[Setup, ...],
    size_by: str | None,
    sizes: list[int] | None,
    html: Path | None,
    options: Options,
    **others: Any,
) -> None:
    """Run a trace of jobs through the live rules on a virtual clock, with no servers.

    TRACE is a CSV or a Standard Workload Format file. Columns with the usual names need no option.
    The fleet, policy and queues come from -f, as for `billet apply`, and from --nodes and --set.
    With --history, those are added to the live pool's own, and nothing in that pool is changed.

    \b
      billet simulate jobs.csv --nodes 120:gpu=8 --set strategy=pack
      billet simulate jobs.csv -f fleet.yaml --vs '--nodes 4:gpu=8' --html result.html
      billet simulate jobs.csv -f fleet.yaml --vs '-f quotas.yaml' --queue team
      billet simulate --history --since 30d --vs '--nodes 4:gpu=8'
    """
    # These load NumPy, and `billet --help` imports this module.
    from billet_services.cli.simulate.page import page
    from billet_services.cli.simulate.pool_history import read_history
    from billet_services.cli.simulate.printing import print_comparison
    from billet_services.cli.simulate.run import run
    from billet_services.cli.simulate.traces import Trace, read_trace

    if len(variations) >= _MOST_SETUPS:
        raise click.UsageError(f"give --vs up to {_MOST_SETUPS - 1} times")
    columns = {name: stated for name in _COLUMNS if (stated := others.pop(name)) is not None}
    reading = ("resources", "unit", "submit_unit", "decimal", "dates")
    layout = Layout(columns, **{name: others.pop(name) for name in reading})
    if history == (path is not None):
        raise click.UsageError("give either a TRACE or --history")
    if history and layout != Layout():
        raise click.UsageError("columns and units describe a TRACE; leave them out with --history")
    if (since or until) and not history:
        raise click.UsageError("--since and --until choose a part of --history")

    async def read_live_pool() -> tuple[Trace, list[dict[str, Any]]]:
        async with options.connect() as client:
            return await read_history(client, since, until)

    base = Setup(**others)
    setups = [base, *map(base.varied, variations)]
    if html:
        files = [file for setup in setups for given in setup.paths for file in files_at(given)]
        _check_output(html, [path or "-", *files])
    if path is None:
        trace, live = asyncio.run(read_live_pool())
    else:
        trace, live = read_trace(path, layout), []
    comparison = run(trace, setups, PoolBuilder(live), size_by, sizes or ())
    if options.json:
        print_json(comparison)
    else:
        print_comparison(comparison)
    if html:
        try:
            html.write_text(page(comparison), encoding="utf-8")
        except OSError as error:
            raise BadInput(f"cannot write {html}: {error.strerror}") from None
