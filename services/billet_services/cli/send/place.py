"""`billet place` and `billet release`."""

import asyncio
import uuid
from typing import Any

import click

import billet
from billet_scheduling.model.time import duration_in_words
from billet_scheduling.model.workload import PRESENT
from billet_services.cli.errors import Exit
from billet_services.cli.options import (
    Options,
    Parsed,
    client_command,
    constraint_options,
    label_option,
    pairs_option,
    pod_options,
    ref_option,
    resources_option,
    with_pods,
)
from billet_services.cli.output.event_lines import print_event, sentence
from billet_services.cli.output.terminal import warn
from billet_services.cli.output.warnings import check_for_slips

_DURATION = Parsed("duration", lambda text: duration_in_words(billet.parse_duration(text)))


@client_command
@click.argument("workload", metavar="ID")
@resources_option
@click.option("--wait", is_flag=True, help="Go on until it is placed, or a given --timeout ends.")
@constraint_options
@pod_options
@label_option("--prefer", meaning="A label that its target should have.")
@click.option("--gate", "gates", multiple=True, help="Wait until it is requested with no gate.")
@click.option("--queue", default="default", help="The queue that it counts against.")
@click.option("--priority", type=int, default=0, help="Higher goes first.")
@click.option("--preemptible", is_flag=True, help="It may be evicted for another workload.")
@click.option("--movable/--no-movable", default=None, help="Default: as --preemptible.")
@click.option(
    "--bundle", metavar="NAME", help="Keep it on one target with the others of this name."
)
@click.option("--gang", metavar="NAME", help="Place it with its gang, or not at all.")
@click.option("--gang-size", type=int, help="How many members the gang needs.")
@click.option("--together-by", metavar="LABEL", help="A label that the gang's targets share.")
@click.option("--duration", type=_DURATION, help="How long it is expected to run, such as 2h.")
@click.option("--wait-timeout", type=_DURATION, help="Release it if it has had no place by then.")
@click.option("--running-on", metavar="TARGET", help="Adopt it there; do not schedule it.")
@pairs_option(
    "-m",
    "--metadata",
    metavar="KEY=VALUE",
    meaning="Handed to the provisioner.",
)
@ref_option
async def place(options: Options, wait: bool, ref: str | None, **fields: Any) -> Exit:
    """Ask for a place, and print where it went or why it waits.

    The exit code is 0 if it has a place, and 4 if it has none yet; it then stays in line until it
    is placed or released. Asking again states the whole request anew, and never moves it.

    \b
      billet place vm-1 -r cpu=2 -r memory=4Gi
      billet place train --pods 4 -r nvidia.com/gpu=8 --duration 6h --wait-timeout 1d
    """
    request = _request(**with_pods(**fields))
    ref = uuid.uuid4().hex if ref is None else ref
    async with options.connect() as client:
        state = await client.place(request, ref=ref)
        if must_wait := wait and state.phase not in (*PRESENT, "released"):
            warn(sentence(state))
        else:
            print_event(state, as_json=options.json)
        await check_for_slips(client, [request.workload])
        if must_wait:
            try:
                async with asyncio.timeout(options.longest_wait_s):
                    state = await client.place(request, ref=ref, wait=True)
            except TimeoutError:
                state = await client.place(request, ref=ref)
            print_event(state, as_json=options.json)
    return Exit.OK if state.phase in PRESENT else Exit.NOT_PLACED


def _request(
    *, gang: str | None, gang_size: int | None, together_by: str | None, **fields: Any
) -> billet.WorkloadRequested:
    if gang is not None and gang_size is not None:
        fields["gang"] = billet.Gang(name=gang, size=gang_size, together_by=together_by)
    elif (gang, gang_size, together_by) != (None, None, None):
        raise click.UsageError("a gang needs both --gang and --gang-size")
    fields.update(tolerations=list(fields["tolerations"]), gates=list(fields["gates"]))
    return billet.WorkloadRequested(**fields)


@client_command
@click.argument("workloads", metavar="ID...", nargs=-1, required=True)
@ref_option
async def release(workloads: tuple[str, ...], ref: str | None, options: Options) -> None:
    """Say that a workload is gone, or will never be created.

    Billet frees what it held, and destroys nothing. An unknown ID is no error.
    """
    async with options.connect() as client:
        for workload in workloads:
            print_event(await client.release(workload, ref=ref), as_json=options.json)
