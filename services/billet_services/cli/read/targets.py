"""`billet targets`: the fleet, with a bar for each resource."""

from collections.abc import Iterator
from typing import get_args

import click

import billet
from billet import queries
from billet_services.cli.options import Options, client_command
from billet_services.cli.output import tables
from billet_services.cli.output.tables import Cell
from billet_services.cli.output.terminal import print_json
from billet_services.cli.output.usage_bars import bar, print_legend
from billet_services.cli.output.warnings import print_warnings
from billet_services.cli.read.target_parts import print_parts, print_splits
from billet_services.formatting import amount, amount_available, counted, tally
from billet_services.standing import states_in_words

_MAX_LISTED = 40
_FULLEST = 15
_FIGURES = ("used", "starting", "reserved", "free", "ceiling")
_HEADERS = ("TARGET", "STATE", "RESOURCE", "USAGE", *(f">{name.upper()}" for name in _FIGURES))


@client_command
@click.argument("name", default="")
@click.option(
    "--state", type=click.Choice(get_args(queries.TargetState)), help="Only those in this state."
)
@click.option(
    "--all",
    "show_all",
    is_flag=True,
    help="List every target of a large fleet, and every node group and resource.",
)
async def targets(
    name: str, state: queries.TargetState | None, show_all: bool, options: Options
) -> None:
    """Show what each target has used, reserved and free, against its ceiling.

    NAME keeps those whose name contains it. Of a large fleet, it shows the totals and the fullest.
    Of one target, it also shows the devices or node groups.
    """
    async with options.connect() as client:
        if options.json:
            fleet = await client.targets(name, state=state)
            print_json(fleet)
            print_warnings(fleet.warnings)
        else:
            await show_targets(client, name, state=state, show_all=show_all)


async def show_targets(
    client: billet.Client,
    name: str = "",
    *,
    state: queries.TargetState | None = None,
    show_all: bool = False,
) -> None:
    limit = None if show_all else _MAX_LISTED
    fleet = await client.targets(name, state=state, order="load", limit=limit)
    if not fleet.total:
        advice = "; send a report with `billet report` or `billet agent`"
        tables.print_text(
            f"pool {client.pool} has no " + ("such target" if name or state else f"targets{advice}")
        )
        print_warnings(fleet.warnings)
        return
    is_whole = len(fleet.targets) == fleet.total
    shown = sorted(fleet.targets, key=lambda t: t.name) if is_whole else fleet.targets[:_FULLEST]
    starting = any(usage.starting for usage in fleet.resources.values())
    rows = [row for t in shown for row in _rows(t.name, _state(t), _figures(t), starting)]
    if fleet.total > 1:
        totals = dict(sorted((fleet.resources | fleet.models).items()))
        rows += [[""] * len(_HEADERS), *_rows("total", "", totals, starting)]
    tables.print_table(_HEADERS, rows)
    click.echo()
    print_legend(fleet.resources)
    fullest = "" if is_whole else f"; these are the {len(shown)} fullest, and --all lists all"
    tables.print_text(f"{counted(fleet.total, 'target')}: {tally(fleet.states)}{fullest}")
    # A name may be a part of others too, as gpu-1 is of gpu-10.
    alone = [t for t in fleet.targets if fleet.total == 1 or t.name == name.lower()]
    print_splits([target for target in shown if target not in alone])
    for target in alone:
        print_parts(target, show_all=show_all)
    print_warnings(fleet.warnings)


def _state(target: queries.TargetView) -> Cell:
    return tables.states(states_in_words(target))


def _figures(target: queries.TargetView) -> dict[str, queries.Usage]:
    """A resource is followed by its models. If it is all of one model, that row is enough."""
    figures: dict[str, queries.Usage] = {}
    for resource, usage in target.resources.items():
        models = {n: of for n, of in target.models.items() if n.startswith(f"{resource}:")}
        figures |= models if list(models.values()) == [usage] else {resource: usage} | models
    return figures


def _rows(
    name: str, state: Cell, resources: dict[str, queries.Usage], starting: bool
) -> Iterator[list[Cell]]:
    if not resources:
        yield [name, state, *[""] * (len(_HEADERS) - 2)]
    for resource, usage in resources.items():
        cells: dict[str, Cell] = {f: amount(getattr(usage, f), resource) for f in _FIGURES}
        if not starting:
            cells["starting"] = ""
        free = amount_available(usage.free, resource)
        cells["free"] = tables.coloured(free, "red" if usage.free < 0 else None)
        if not usage.checked:
            cells["free"] = "unchecked"
        yield [name, state, resource, bar(usage), *cells.values()]
        # In a pipe, every line repeats the name and the state, so that grep finds them.
        if tables.screen_width():
            name, state = "", ""
