"""`billet resize` and `billet move`."""

import asyncio
import re

import click

import billet
from billet import queries
from billet_scheduling.model.workload import PRESENT
from billet_services.cli.errors import BadInput, Exit
from billet_services.cli.optional_query import optional_query
from billet_services.cli.options import (
    TARGET,
    Options,
    client_command,
    ref_option,
    resources_option,
)
from billet_services.cli.output.event_lines import print_event, sentence
from billet_services.cli.output.terminal import print_json, say, warn
from billet_services.cli.output.warnings import check_for_slips
from billet_services.formatting import assignments
from billet_services.wording.workloads import headline, not_moved, refusal_since, remarks

_MEBIBYTE = billet.parse_quantity("1Mi")

_wait_option = click.option(
    "--wait", is_flag=True, help="Go on until it has ended, or a given --timeout has."
)


@client_command
@click.argument("workload", metavar="ID")
@resources_option
@_wait_option
@ref_option
async def resize(
    workload: str, resources: dict[str, str], wait: bool, ref: str | None, options: Options
) -> Exit:
    """Change the size of a workload. Resources that you leave out stay as they are.

    Billet reserves any growth, and has the provisioner do it. A movable workload that outgrows its
    target is moved. The exit code is 0 if the resize has begun, and 4 if it waits; it then stays
    in line until it fits, or another replaces it. With --wait, it is 0 once the workload has the
    size, and 1 if the provisioner refused.

    \b
      billet resize vm-1 -r memory=32Gi
    """
    if not resources:
        raise click.UsageError("give a new amount, such as -r memory=32Gi")
    async with options.connect() as client:
        await _refuse_missing_units(client, workload, resources)
        answer = await client.resize(workload, resources, ref=ref)
        _print_answer(answer, options, wait=wait)
        await check_for_slips(client, [workload])
        if not wait:
            is_waiting = isinstance(answer, billet.WorkloadResizeWaiting)
            return Exit.NOT_PLACED if is_waiting or answer.phase not in PRESENT else Exit.OK
        shown, has_ended = await _wait_for(client, workload, options)
    size = assignments(shown.resources)
    _print_outcome(shown, f"{headline(shown)}, with {size}", options)
    if not has_ended or shown.phase not in PRESENT:
        return Exit.NOT_PLACED
    if not _has(shown, resources):
        why = refusal_since(shown, answer.time) or "another request has replaced it"
        raise billet.BilletError(f"the resize has ended without that size: {why}")
    return Exit.OK


async def _refuse_missing_units(
    client: billet.Client, workload: str, resources: dict[str, str]
) -> None:
    """A shrink begins at once, so a warning that `memory=64` means bytes would come too late."""
    size: dict[str, str] = {}
    async with optional_query():
        size = (await client.show(workload)).resources
    for name, amount in resources.items():
        if name in size and re.fullmatch(r"[0-9.]+", amount):
            new, old = map(billet.parse_quantity, (amount, size[name]))
            if 0 < new < _MEBIBYTE <= old and size[name].endswith(("i", "M", "G", "T")):
                raise BadInput(
                    f"{name}={amount} has no unit, and {workload} has {size[name]} now; "
                    f"write {amount}Mi or {amount}Gi"
                )


def _has(shown: queries.Shown, resources: dict[str, str]) -> bool:
    return all(
        billet.parse_quantity(shown.resources.get(name, 0)) == billet.parse_quantity(amount)
        for name, amount in resources.items()
    )


@client_command
@click.argument("workload", metavar="ID")
@click.option("--to", metavar="TARGET", type=TARGET, help="Default: the best target with room.")
@_wait_option
@ref_option
async def move(
    workload: str, to: str | None, wait: bool, ref: str | None, options: Options
) -> Exit:
    """Move a workload to another target, even if it is not movable.

    The destination must pass every rule of a placement, and its room is reserved. If there is
    none, the move is rejected with the causes. The others of its bundle go too. With --wait, the
    exit code is 0 once it has arrived, and 1 if the provisioner refused.

    \b
      billet move vm-1 --to pve-2 --wait
    """
    async with options.connect() as client:
        answer = await client.move(workload, to, ref=ref)
        _print_answer(answer, options, wait=wait)
        if not wait:
            return Exit.OK
        shown, has_ended = await _wait_for(client, workload, options)
    _print_outcome(shown, headline(shown), options)
    if not has_ended or shown.phase not in PRESENT:
        return Exit.NOT_PLACED
    if isinstance(answer, billet.WorkloadEvicting) and shown.target != answer.to:
        raise billet.BilletError(not_moved(shown, answer))
    return Exit.OK


def _print_answer(answer: billet.AnyWorkloadEvent, options: Options, *, wait: bool) -> None:
    if wait:
        warn(sentence(answer))
    else:
        print_event(answer, as_json=options.json)


async def _wait_for(
    client: billet.Client, workload: str, options: Options
) -> tuple[queries.Shown, bool]:
    """Where it stands at the end of the wait, and whether nothing is pending by then."""
    try:
        async with asyncio.timeout(options.longest_wait_s):
            return await client.settled(workload), True
    except TimeoutError:
        return await client.show(workload), False


def _print_outcome(shown: queries.Shown, line: str, options: Options) -> None:
    if options.json:
        print_json(shown)
    else:
        say(f"{line}; {remarks(shown)}" if shown.resizes else line)
