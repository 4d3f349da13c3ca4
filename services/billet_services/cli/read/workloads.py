"""`billet workloads` and `billet show`."""

from typing import get_args

import click
import msgspec

from billet import queries
from billet.events import Phase
from billet_services.cli.options import TARGET, Options, client_command
from billet_services.cli.output import tables
from billet_services.cli.output.tables import Cell
from billet_services.cli.output.terminal import print_json
from billet_services.cli.output.warnings import check_for_slips
from billet_services.cli.read.ids import whole_id
from billet_services.formatting import (
    age,
    assignments,
    counted,
    hardware,
    pod_set,
    tally,
    timestamp,
    words,
)
from billet_services.wording.starts import start_in_brief
from billet_services.wording.workloads import (
    headline,
    if_leaving,
    next_steps,
    note,
    reason_in_words,
)

_LISTED = 100
_NODES_LISTED = 8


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
    else:
        _print_list(found)


def _print_list(found: queries.Found | queries.Line) -> None:
    has_queues = any(row.queue != "default" for row in found.workloads)
    tables.print_table(
        (
            ">#",
            "WORKLOAD",
            "PHASE",
            "TARGET",
            "QUEUE",
            "SIZE",
            "HARDWARE",
            ">FOR",
            "STARTS",
            "NOTE",
        ),
        (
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
        ),
    )
    tables.print_more(len(found.workloads), found.total, "--all lists them")
    phases = found.phases if isinstance(found, queries.Found) else {"waiting": found.total}
    click.echo()
    tables.print_text(f"{counted(found.total, 'workload')}: {tally(phases)}")
    for problem, count in found.problems.items() if isinstance(found, queries.Found) else ():
        flag = f"--{problem.replace('_', '-')}"
        advice = f"list them with {flag}, and see what to do with `billet show ID`"
        tables.print_text(f"{count:,} {words(problem)}; {advice}", colour="yellow")


def print_headline(row: queries.WorkloadView) -> None:
    given = hardware(row.devices, row.models)
    tables.print_bold(headline(row) + (f": {given}" if given else ""))
    # The headline says how it came to be `placed`, and `next_steps` what is wrong with it.
    is_drifted = row.phase == "running" and row.arrived_by == "drift"
    if more := f"drifted from {row.came_from}" if is_drifted else reason_in_words(row):
        tables.print_text(more, "  ")
    if row.from_report and row.phase != "released":
        tables.print_text("nobody requested it; its size and constraints follow the reports", "  ")
    for step in next_steps(row):
        tables.print_text(step, "  ", "yellow")


@client_command
@click.argument("workload", metavar="ID")
async def show(workload: str, options: Options) -> None:
    """Show one workload: its request, Billet's intent beside reality, and its timeline.

    A unique end of a long ID will do.
    """
    async with options.connect() as client:
        shown = await client.show(await whole_id(client, workload))
        if options.json:
            print_json(shown)
        else:
            _print_shown(shown)
        # They are not a part of the reply to `show`, which provisioners need to be quick.
        await check_for_slips(client, [shown.workload])


def _print_shown(shown: queries.Shown) -> None:
    print_headline(shown)
    tables.print_heading("Request")
    tables.print_table(("", ""), _request(shown), "  ")
    if pairs := _intent_and_reality(shown):
        click.echo()
        tables.print_table(("", "INTENT", "REALITY"), pairs, "  ")
    tables.print_heading("Timeline")
    moments = ((timestamp(m.time), m.what, m.message) for m in shown.timeline)
    tables.print_table(("", "", ""), moments, "  ")
    click.echo()
    attempt = f"attempt {shown.attempt}, " if shown.attempt else ""
    tables.print_text(f"{attempt}trace {shown.trace_id}", colour="bright_black")


def _request(shown: queries.Shown) -> list[tuple[str, str]]:
    stated = msgspec.to_builtins(shown.request)
    fields = [("size", assignments(shown.resources) or "none")]
    for name, value in stated.items():
        if name == "pods":
            fields += [("pods", pod_set(one)) for one in shown.request.pods]
        elif name not in ("type", "workload", "resources"):
            fields.append((name, _plain(value)))
    return fields


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return assignments({name: _plain(item) for name, item in value.items()})
    if isinstance(value, list):
        return ",".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _intent_and_reality(shown: queries.Shown) -> list[tuple[str, Cell, Cell]]:
    intent, reality = shown.intent, shown.reality
    seen = [f"ready on {name}" for name in reality.ready_on]
    seen += [f"not ready on {name}" for name in reality.not_ready_on]
    if not (shown.target or seen or reality.leaving or reality.probes_on):
        return []
    reported: Cell = ", ".join(seen) or "in no report"
    if reality.missing_since:
        missing = f"missing since {timestamp(reality.missing_since)}; check that it still runs"
        reported = tables.coloured(missing, "red")
    elif reality.overdue:
        reported = tables.coloured("in no report, and overdue", "red")
    target = f"{shown.target}, then {shown.to}" if shown.to else shown.target or "none"
    rows: list[tuple[str, Cell, Cell]] = [("target", target, reported)]
    if shown.arrived_by == "drift":
        rows.insert(0, ("drift", f"expected on {shown.came_from}", f"found on {shown.target}"))
    if intent and intent.target == shown.target and shown.phase not in ("probing", "nominated"):
        confirmed = "adopted" if shown.arrived_by == "adoption" else "confirmed"
        rows.append(("shard", intent.shard, confirmed if reality.confirmed else "not confirmed"))
    if shown.target and shown.phase != "lost":
        reserved = f"reserved on {', '.join(reality.reserved_on)}"
        rows.append(("room", "held", reserved if reality.reserved_on else "counted by the report"))
    if reality.resources:
        rows.append(("size", assignments(shown.resources), assignments(reality.resources)))
    for resize in shown.resizes:
        state = f"{'waiting' if resize.reason else 'under way'} since {timestamp(resize.since)}"
        rows.append(("resize", assignments(resize.resources), state))
    if reality.usage:
        rows.append(("usage", "", assignments(reality.usage)))
    for node, held in list(reality.nodes.items())[:_NODES_LISTED]:
        rows.append(("node", "", f"{node}: {assignments(held)}"))
    if (more := len(reality.nodes) - _NODES_LISTED) > 0:
        rows.append(("", "", f"... and {more:,} more; --json lists them"))
    if reality.leaving:
        rows.append(("leaving", ", ".join(reality.leaving), if_leaving(shown)))
    if reality.probes_on:
        rows.append(("probes", "", f"still open on {', '.join(reality.probes_on)}"))
    return rows
