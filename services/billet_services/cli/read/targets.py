"""`billet targets`: the fleet, with a bar for each resource."""

from collections.abc import Iterator
from typing import get_args

import click

import billet
from billet import queries
from billet_services.cli.options import Options, client_command
from billet_services.cli.output import tables
from billet_services.cli.output.fleet_tables import free_cell, print_pool, real_cells
from billet_services.cli.output.tables import Cell
from billet_services.cli.output.terminal import print_json
from billet_services.cli.output.usage_bars import bar, print_legend
from billet_services.cli.output.warnings import print_warnings
from billet_services.cli.read.target_parts import print_parts, print_splits
from billet_services.formatting import amount, counted, tally
from billet_services.wording.targets import RealUse, real_use, states_in_words

_MAX_LISTED = 40
_FULLEST = 15
_FIGURES = ("used", "starting", "reserved", "free", "ceiling")
_HEADERS = (
    "TARGET",
    "STATE",
    "RESOURCE",
    "USAGE",
    *(f">{name.upper()}" for name in (*_FIGURES, "real", "real%")),
)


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
@click.option("--ids", is_flag=True, help="With --json, add each one's ready and not-ready IDs.")
async def targets(
    name: str, state: queries.TargetState | None, show_all: bool, ids: bool, options: Options
) -> None:
    """Show what each target has used, reserved and free, against its ceiling.

    NAME keeps those whose name contains it. Of a large fleet, it shows the totals and the fullest.
    Of one target, it also shows the devices or node groups. REAL is what is really in use, where
    reports say so. Shared resources, moves under way, broken constraints and the losses that the
    pool would survive follow, and are always about the whole pool.
    """
    if ids and not options.json:
        raise click.UsageError("--ids needs --json; for a table, use `billet workloads --target`")
    async with options.connect() as client:
        if options.json:
            fleet = await client.targets(name, state=state, ids=ids)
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
    rows = [
        row for t in shown for row in _rows(t.name, _state(t), _figures(t), real_use([t]), starting)
    ]
    if fleet.total > 1:
        totals = dict(sorted((fleet.resources | fleet.models).items()))
        real = real_use(fleet.targets) if is_whole else {}
        rows += [[""] * len(_HEADERS), *_rows("total", "", totals, real, starting)]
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
    print_pool(fleet, None if show_all else _FULLEST)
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
    name: str,
    state: Cell,
    resources: dict[str, queries.Usage],
    real: dict[str, RealUse],
    starting: bool,
) -> Iterator[list[Cell]]:
    if not resources:
        yield [name, state, *[""] * (len(_HEADERS) - 2)]
    for resource, usage in resources.items():
        cells: dict[str, Cell] = {f: amount(getattr(usage, f), resource) for f in _FIGURES}
        if not starting:
            cells["starting"] = ""
        cells["free"] = free_cell(usage, resource)
        # A target with one model has only that model's row.
        whole = resource if resource.partition(":")[0] in resources else resource.partition(":")[0]
        in_use = real_cells(real.get(resource) or real.get(whole), resource)
        yield [name, state, resource, bar(usage), *cells.values(), *in_use]
        # In a pipe, every line repeats the name and the state, so that grep finds them.
        if tables.screen_width():
            name, state = "", ""
