"""`billet queues`: the tree, with quota, fair share, allocation and demand."""

from collections.abc import Iterator

import click

from billet import queries
from billet_services.cli.options import Options, client_command
from billet_services.cli.output import tables
from billet_services.cli.output.tables import Cell
from billet_services.cli.output.terminal import print_json
from billet_services.cli.output.warnings import print_warnings
from billet_services.formatting import amount, amount_available, amount_needed, assignments
from billet_services.wording.explanations import SHARED_ROOM

_HEADERS = (
    *("QUEUE", ">PRIO", ">WEIGHT", "RESOURCE", ">QUOTA", ">LIMIT"),
    *(">SHARE", ">ALLOCATED", ">DEMAND", ">WAITING"),
)


@client_command
async def queues(options: Options) -> None:
    """Show the queue tree, with each queue's quota, fair share, allocation and demand."""
    async with options.connect() as client:
        tree = await client.queues()
    if options.json:
        print_json(tree)
    elif tree.queues:
        _print_tree(tree)
    else:
        tables.print_text(f"pool {options.pool} has no queues, so no quota rules apply")
    print_warnings(tree.warnings)


def _print_tree(tree: queries.Queues) -> None:
    tables.print_table(_HEADERS, (row for queue in tree.queues for row in _rows(tree, queue)))
    if shared := {r: amount(tree.totals.get(r, 0), r) for r in tree.governed}:
        click.echo()
        tables.print_text(f"The shares divide {assignments(shared)}.")
        tables.print_text(f"{SHARED_ROOM}.")
    for queue in tree.queues:
        if not queue.rooted and not queue.depth:
            missing = f"{queue.name} takes nothing until its parent {queue.parent} is configured."
            tables.print_text(missing, colour="yellow")


def _rows(tree: queries.Queues, queue: queries.QueueView) -> Iterator[list[Cell]]:
    own = ["  " * queue.depth + queue.name, str(queue.priority), f"{queue.weight:g}"]
    waiting = f"{queue.waiting:,}"
    resources = sorted({*tree.governed, *queue.limit}) or list(queue.demand)
    for resource in resources or [""]:
        quota = {resource: 0} | queue.quota if resource in tree.governed else {}
        held = queue.allocation.get(resource, 0)
        is_above = held > queue.share.get(resource, held)
        yield [
            *own,
            resource,
            *(_figure(bound, resource, held) for bound in (quota, queue.limit, queue.share)),
            tables.coloured(amount_needed(held, resource), "yellow" if is_above else None),
            amount_needed(queue.demand.get(resource, 0), resource),
            waiting,
        ]
        own, waiting = ["", "", ""], ""


def _figure(figures: queries.Figures, resource: str, held: queries.Number) -> str:
    return amount_available(figures[resource], resource, held) if resource in figures else "-"
