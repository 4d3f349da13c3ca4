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
from billet_services.cli.read.ids import whole_id
from billet_services.formatting import age, assignments, counted, tally, timestamp
from billet_services.standing import headline, phase_in_words, remarks

_LISTED = 100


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
@click.option("--line", is_flag=True, help="Show those that wait, in serving order.")
@click.option("--all", "show_all", is_flag=True, help=f"List more than the first {_LISTED}.")
async def workloads(
    name: str,
    phases: tuple[Phase, ...],
    target: str | None,
    queue: str | None,
    line: bool,
    show_all: bool,
    options: Options,
) -> None:
    """List workloads, with where each is or why it waits. NAME keeps those whose ID contains it."""
    is_filtered = bool(name or phases or target or queue)
    if line and is_filtered:
        raise click.UsageError("--line shows the whole line; leave out the filters")
    limit = None if show_all or options.json else _LISTED
    async with options.connect() as client:
        found = await (
            client.line(limit=limit)
            if line
            else client.find(name, phases=phases, target=target, queue=queue, limit=limit)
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
        (">#", "WORKLOAD", "PHASE", "TARGET", "QUEUE", "SIZE", ">FOR", "NOTE"),
        (
            (
                str(row.position or "-") if isinstance(row, queries.Waiting) else "",
                row.workload,
                "" if isinstance(row, queries.Waiting) else tables.state(row.phase),
                row.target or "",
                row.queue if has_queues else "",
                assignments(row.resources),
                age(row.changed_at, found.time),
                note(row),
            )
            for row in found.workloads
        ),
    )
    tables.print_more(len(found.workloads), found.total, "--all lists them")
    phases = found.phases if isinstance(found, queries.Found) else {"waiting": found.total}
    click.echo()
    tables.print_text(f"{counted(found.total, 'workload')}: {tally(phases)}")


def note(row: queries.WorkloadView) -> str:
    """Why a workload waits or is being evicted, or what else its phase leaves unsaid."""
    if row.phase == "evicting":
        claimant = f" for {row.for_workload}" if row.for_workload else ""
        return f"{f'moving to {row.to}, ' if row.to else ''}{row.reason}{claimant}: {row.message}"
    if row.needs_scale_up:
        return ", ".join(filter(None, ("the target must scale up", remarks(row))))
    return ": ".join(filter(None, (row.reason, row.message))) or remarks(row)


def print_headline(row: queries.WorkloadView) -> None:
    tables.print_bold(headline(row))
    more = note(row)
    if phase_in_words(row) != row.phase:  # The headline has said how it came there.
        more = "not ready" if row.not_ready else ""
    if more:
        tables.print_text(more, "  ")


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
        return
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
        if name not in ("type", "workload", "resources"):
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
        reported = tables.coloured(f"missing since {timestamp(reality.missing_since)}", "red")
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
    if reality.leaving:
        rows.append(("leaving", ", ".join(reality.leaving), "no later report omits it yet"))
    if reality.probes_on:
        rows.append(("probes", "", f"standing on {', '.join(reality.probes_on)}"))
    return rows
