"""`billet workloads`."""

from collections.abc import Mapping
from typing import get_args

import click

from billet import queries
from billet.events import Phase
from billet_services.cli.options import TARGET, Options, client_command
from billet_services.cli.output import tables
from billet_services.cli.output.terminal import print_json
from billet_services.formatting import (
    age,
    assignments,
    counted,
    hardware,
    tally,
    words,
)
from billet_services.wording.starts import start_in_brief
from billet_services.wording.workloads import (
    note,
)

_LISTED = 100
_HEADERS = (
    *(">#", "WORKLOAD", "PHASE", "TARGET", "QUEUE"),
    *("SIZE", "HARDWARE", ">FOR", "STARTS", "NOTE"),
)


@client_command
@click.argument("name", default="")
@click.option(
    "--phase",
    "phases",
    type=click.Choice(get_args(Phase)),
    multiple=True,
    help="Only those in this phase. Repeatable. Default: all but released.",
)
@click.option("--target", type=TARGET, help="Only those on this target.")
@click.option("--queue", help="Only those of this queue, or of one below it.")
@click.option("--overdue", is_flag=True, help="Only those that no report has listed in time.")
@click.option("--listed-twice", is_flag=True, help="Only those that more than one target lists.")
@click.option("--not-ready", is_flag=True, help="Only those that their target lists as not ready.")
@click.option(
    "--line", is_flag=True, help="Show those that wait, in serving order, with estimated starts."
)
@click.option("--all", "show_all", is_flag=True, help=f"List more than the first {_LISTED}.")
async def workloads(
    name: str,
    phases: tuple[Phase, ...],
    target: str | None,
    queue: str | None,
    line: bool,
    show_all: bool,
    options: Options,
    **flags: bool,
) -> None:
    """List workloads, with where each is or why it waits. NAME keeps those whose ID contains it.

    Given several of --overdue, --listed-twice and --not-ready, it lists those that are any of them.
    """
    problems = [problem for problem in get_args(queries.Problem) if flags[problem]]
    is_filtered = bool(name or phases or target or queue or problems)
    if line and is_filtered:
        raise click.UsageError("--line shows the whole line; leave out the filters")
    limit = None if show_all or options.json else _LISTED
    async with options.connect() as client:
        found = await (
            client.line(limit=limit)
            if line
            else client.find(
                name, phases=phases, target=target, queue=queue, problems=problems, limit=limit
            )
        )
    if options.json:
        print_json(found)
    elif not found.total:
        kind = "waiting workloads" if line else "such workload" if is_filtered else "workloads"
        tables.print_text(f"pool {options.pool} has no {kind}")
    elif isinstance(found, queries.Found):
        _print_found(found)
    else:
        _print_list(found, {"waiting": found.total})


def _print_found(found: queries.Found) -> None:
    _print_list(found, found.phases)
    for problem, count in found.problems.items():
        flag = f"--{problem.replace('_', '-')}"
        advice = f"list them with {flag}, and see what to do with `billet show ID`"
        tables.print_text(f"{count:,} {words(problem)}; {advice}", colour="yellow")


def _print_list(found: queries.Found | queries.Line, phases: Mapping[str, int]) -> None:
    has_queues = any(row.queue != "default" for row in found.workloads)
    rows = (
        (
            str(row.position or "-") if isinstance(row, queries.Waiting) else "",
            row.workload,
            "" if isinstance(row, queries.Waiting) else tables.state(row.phase),
            row.target or "",
            row.queue if has_queues else "",
            assignments(row.resources),
            hardware(row.devices, row.models),
            age(row.changed_at, found.time),
            start_in_brief(row, found.time) if isinstance(row, queries.Waiting) else "",
            note(row),
        )
        for row in found.workloads
    )
    tables.print_table(_HEADERS, rows)
    tables.print_more(len(found.workloads), found.total, "--all lists them")
    click.echo()
    tables.print_text(f"{counted(found.total, 'workload')}: {tally(phases)}")
