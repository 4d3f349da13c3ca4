"""`billet show`: all about one workload."""

import click
import msgspec

from billet import queries
from billet_services.cli.options import Options, client_command
from billet_services.cli.output import tables
from billet_services.cli.output.tables import Cell
from billet_services.cli.output.terminal import print_json
from billet_services.cli.output.warnings import check_for_slips
from billet_services.cli.read.ids import whole_id
from billet_services.formatting import (
    assignments,
    hardware,
    pod_set,
    timestamp,
)
from billet_services.wording.workloads import (
    headline,
    if_leaving,
    next_steps,
    reason_in_words,
)

_NODES_LISTED = 8


def print_headline(row: queries.WorkloadView) -> None:
    given = hardware(row.devices, row.models)
    tables.print_bold(headline(row) + (f": {given}" if given else ""))
    # The headline says how it came to be `placed`, and `next_steps` what is wrong with it.
    if row.phase == "running" and row.arrived_by == "drift":
        tables.print_text(f"drifted from {row.came_from}", "  ")
    elif reason := reason_in_words(row):
        tables.print_text(reason, "  ")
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
        # The reply to `show` has no warnings, because provisioners need it to be quick.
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
