"""`billet status`: a pool at a glance."""

import click

from billet import queries
from billet_services.cli.errors import Exit
from billet_services.cli.options import Options, client_command
from billet_services.cli.output import tables
from billet_services.cli.output.terminal import print_json
from billet_services.formatting import age, tally

_LISTED = 5


@client_command
@click.option("--check", is_flag=True, help="Exit with 4 if anything needs attention.")
@click.option("--all", "show_all", is_flag=True, help="List every workload and target concerned.")
async def status(check: bool, show_all: bool, options: Options) -> Exit:
    """Show a pool at a glance: its targets, what waits, and all that needs a person."""
    async with options.connect() as client:
        pool = await client.status(limit=None if show_all or options.json else _LISTED)
    if options.json:
        print_json(pool)
    else:
        _print_status(pool)
    return Exit.NOT_PLACED if check and pool.concerns else Exit.OK


def _print_status(pool: queries.Status) -> None:
    rows = [
        ("Pool", pool.pool),
        ("Targets", tally(pool.states) or "none"),
        ("Workloads", tally(pool.phases) or "none"),
        ("Waiting", tally(pool.reasons) or "none"),
    ]
    tables.print_table(("", ""), rows)
    if not pool.concerns:
        click.echo()
        tables.print_text("Nothing needs attention.", colour="green")
    for concern in pool.concerns:
        tables.print_heading(concern.message)
        lines = [
            (one.name, one.detail + (f" (for {age(one.since, pool.time)})" if one.since else ""))
            for one in concern.affected
        ]
        if lines:
            tables.print_table(("", ""), lines, "  ")
            tables.print_more(len(lines), concern.total, "--all lists them", "  ")
        tables.print_text(concern.advice, "  ", "yellow")
