"""`billet targets`: the fleet, with a bar for each resource."""

import sys
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import get_args

import click

import billet
from billet import queries
from billet_services import formatting
from billet_services.cli import tables
from billet_services.cli.options import Options, client_options, guarded
from billet_services.cli.tables import Cell, Span
from billet_services.cli.terminal import counted, print_json

_LISTED_WHOLE = 40
_FULLEST = 15
_BAR, _NARROW_BAR = 16, 10
_WIDE_SCREEN = 100
_PARTS = ("used", "starting", "reserved", "free", "up to the ceiling")
_COLOURS = ("blue", "cyan", "yellow", "green", "bright_black")
_FIGURES = ("used", "starting", "reserved", "free", "ceiling")
_HEADERS = ("TARGET", "STATE", "RESOURCE", "USAGE", *(f">{name.upper()}" for name in _FIGURES))


@click.command()
@click.argument("name", default="")
@click.option(
    "--state", type=click.Choice(get_args(queries.TargetState)), help="Only those in this state."
)
@click.option("--all", "show_all", is_flag=True, help="List every target of a large fleet.")
@client_options
@guarded
async def targets(
    name: str, state: queries.TargetState | None, show_all: bool, options: Options
) -> None:
    """Show what each target has used, reserved and free, against its ceiling.

    NAME keeps those whose name contains it. Of a large fleet, it shows the totals and the fullest.
    """
    async with options.connect() as client:
        if options.json:
            print_json(await client.targets(name, state=state))
        else:
            await show_targets(client, name, state=state, show_all=show_all)


async def show_targets(
    client: billet.Client,
    name: str = "",
    *,
    state: queries.TargetState | None = None,
    show_all: bool = False,
) -> None:
    limit = None if show_all else _LISTED_WHOLE
    fleet = await client.targets(name, state=state, order="load", limit=limit)
    if not fleet.total:
        advice = "; send a report with `billet report` or `billet agent`"
        tables.print_text(
            f"pool {client.pool} has no " + ("such target" if name or state else f"targets{advice}")
        )
        return
    is_whole = len(fleet.targets) == fleet.total
    shown = sorted(fleet.targets, key=lambda t: t.name) if is_whole else fleet.targets[:_FULLEST]
    starting = any(usage.starting for usage in fleet.resources.values())
    rows = [row for t in shown for row in _rows(t.name, _state(t), t.resources, starting)]
    if fleet.total > 1:
        rows += [[""] * len(_HEADERS), *_rows("total", "", fleet.resources, starting)]
    tables.print_table(_HEADERS, rows)
    click.echo()
    print_legend(fleet.resources)
    fullest = "" if is_whole else f"; these are the {len(shown)} fullest, and --all lists all"
    tables.print_text(f"{counted(fleet.total, 'target')}: {tables.tally(fleet.states)}{fullest}")


def print_legend(totals: dict[str, queries.Usage]) -> None:
    """Of the parts that the bars of a fleet with these totals can have."""
    unseen = set()
    if not any(usage.starting for usage in totals.values()):
        unseen.add("starting")
    if all(usage.ceiling == usage.limit for usage in totals.values()):
        unseen.add("up to the ceiling")
    parts = zip(_glyphs(), _PARTS, _COLOURS, strict=True)
    key = [[Span(g, colour), Span(f" {part}")] for g, part, colour in parts if part not in unseen]
    tables.print_table([""] * len(key), [key])


def _state(target: queries.TargetView) -> Cell:
    if target.fresh or target.state == "stale":
        return tables.state(target.state)
    return tables.tinted(f"{target.state},stale", "red")


def _rows(
    name: str, state: Cell, resources: dict[str, queries.Usage], starting: bool
) -> Iterator[list[Cell]]:
    if not resources:
        yield [name, state, *[""] * (len(_HEADERS) - 2)]
    for resource, usage in resources.items():
        cells: dict[str, Cell] = {
            f: formatting.amount(getattr(usage, f), resource) for f in _FIGURES
        }
        if not starting:
            cells["starting"] = ""
        if not usage.checked:
            cells["free"] = "unchecked"
        elif usage.free < 0:
            cells["free"] = tables.tinted(formatting.amount(usage.free, resource), "red")
        yield [name, state, resource, bar(usage), *cells.values()]
        # In a pipe every line stands alone, for grep.
        if tables.screen_width():
            name, state = "", ""


def bar(usage: queries.Usage) -> Cell:
    """To the scale of the ceiling. In a total, the room of targets that are not ready is blank."""
    taken = usage.used + usage.starting + usage.reserved
    free = max(0, usage.free)
    parts = (usage.used, usage.starting, usage.reserved, free, max(0, usage.free_at_ceiling - free))
    whole = max(usage.ceiling, taken, sum(parts)) or 1
    length = _BAR if (tables.screen_width() or _WIDE_SCREEN) >= _WIDE_SCREEN else _NARROW_BAR
    edges = [0, *(round(length * edge / whole) for edge in accumulate(parts))]
    lengths = [end - start for start, end in pairwise(edges)]
    for index, part in enumerate(parts):
        if part and not lengths[index] and max(lengths) > 1:
            # A part too small to see would read as none at all.
            lengths[lengths.index(max(lengths))] -= 1
            lengths[index] = 1
    return [Span(g * n, colour) for g, n, colour in zip(_glyphs(), lengths, _COLOURS, strict=True)]


def _glyphs() -> str:
    return "█▓▒░·" if "utf" in (sys.stdout.encoding or "").lower() else "#+=-."
