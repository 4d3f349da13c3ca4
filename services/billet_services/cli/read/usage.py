"""`billet usage`: resource-hours in a period, by queue or by another grouping."""

import sys

import click

from billet import queries
from billet_scheduling.views.periods import period_of
from billet_services.cli.options import Options, client_command, in_local_time
from billet_services.cli.output import tables
from billet_services.cli.output.tables import Cell
from billet_services.cli.output.terminal import print_json, warn
from billet_services.cli.read.periods import check_times
from billet_services.formatting import (
    amount,
    assignments,
    in_order,
    printable,
    rough_span,
    timestamp,
)
from billet_services.usage_export import usage_csv, whole_report
from billet_services.wording.history import group_name

_ROWS_IN_A_TABLE = 50


@client_command
@click.option(
    "--since",
    metavar="TIME",
    callback=in_local_time,
    help="A date or a time, in local time unless it has an offset; or 7d, for that long ago. "
    "Default: 30 days before --until.",
)
@click.option(
    "--until",
    metavar="TIME",
    callback=in_local_time,
    help="The end, which is not included. Default: now.",
)
@click.option(
    "--by",
    default="queue",
    metavar="WHAT",
    show_default=True,
    help="queue, target, model, workload or metadata.KEY.",
)
@click.option("--queue", help="Only this queue, and those below it.")
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    help=f"Only the largest rows. Default: {_ROWS_IN_A_TABLE}, or all with --csv or --json.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
async def usage(
    since: str | None,
    until: str | None,
    by: str,
    queue: str | None,
    limit: int | None,
    as_csv: bool,
    options: Options,
) -> None:
    """Show who held how much in a period, how long they waited, and what evictions cost them.

    The figures are resource-hours: 8 GPUs for 3 hours are 24.
    """
    if as_csv and options.json:
        raise click.UsageError("--csv and --json are two formats; give one")
    check_times(lambda now: period_of(since, until, now))
    if limit is None and not (as_csv or options.json):
        limit = _ROWS_IN_A_TABLE
    async with options.connect() as client:
        report = await whole_report(
            client, since=since, until=until, by=by, queue=queue, limit=limit
        )
    if options.json:
        print_json(report)
    elif as_csv:
        click.echo(usage_csv(report, printable if sys.stdout.isatty() else str), nl=False)
    else:
        _print_table(report)
    if report.complete_since and not options.json:
        warn(f"note: stays that ended before {timestamp(report.complete_since)} are not on record")


def _print_table(report: queries.UsageReport) -> None:
    period = f"from {timestamp(report.since)} to {timestamp(report.until)}"
    if not report.rows:
        tables.print_text(f"nothing had a place {period}")
        return
    tables.print_bold(f"Resource-hours {period}")
    resources = in_order(report.total.hours)

    def cells(name: str, row: queries.UsageRow) -> list[Cell]:
        waits = ["", "", ""]
        if row.waits:
            waits = [
                f"{row.waits.count:,}",
                *map(rough_span, (row.waits.median_s, row.waits.p95_s)),
            ]
        lost = {r: amount(row.lost_hours[r], r) for r in in_order(row.lost_hours)}
        return [
            name,
            *(amount(row.hours[r], r) if r in row.hours else "-" for r in resources),
            *waits,
            f"{row.evictions:,}" if row.evictions else "",
            assignments(lost),
        ]

    rows = [cells(group_name(row), row) for row in report.rows]
    if report.groups > 1:
        rows.append(cells("(all)", report.total))
    name = report.by if "." in report.by else report.by.upper()
    others = (">STARTS", ">MEDIAN WAIT", ">P95 WAIT", ">EVICTIONS", "LOST TO EVICTIONS")
    tables.print_table((name, *(f">{r}" for r in resources), *others), rows)
    tables.print_more(len(report.rows), report.groups, "raise --limit, or use --csv")
