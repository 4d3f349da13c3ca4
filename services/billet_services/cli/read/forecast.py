"""`billet forecast`: when each resource runs out, and how many targets to add."""

import click

from billet import queries
from billet_scheduling.views.periods import last_day
from billet_services.cli.options import Options, client_command
from billet_services.cli.output import tables
from billet_services.cli.output.tables import Cell
from billet_services.cli.output.terminal import print_json
from billet_services.cli.read.periods import check_times
from billet_services.formatting import amount, counted, in_order
from billet_services.wording.history import (
    doubts,
    largest_domain,
    trend_in_words,
    verdict,
    when_it_runs_out,
)

_HEADERS = (
    *("RESOURCE", ">TAKEN", ">CEILING", "TREND", "RUNS OUT"),
    *(">LESS RESERVE", "RESERVE IS REACHED", "TO ADD"),
)


@client_command
@click.option(
    "--until",
    metavar="DATE",
    help="Also say how many targets to add to last until then. 90d is that long from now.",
)
async def forecast(until: str | None, options: Options) -> None:
    """Show the trend of the last 30 days, and the range of dates on which each resource runs out.

    With too little history, or with no growth, it gives no date.
    """
    check_times(lambda now: last_day(until, now))
    async with options.connect() as client:
        reply = await client.forecast(until=until)
    if options.json:
        print_json(reply)
    elif reply.resources:
        _print_forecast(reply)
    else:
        tables.print_text(f"no target of pool {options.pool} has reported any capacity")


def _print_forecast(reply: queries.Forecast) -> None:
    by_name = {one.resource: one for one in reply.resources}
    tables.print_table(_HEADERS, (_row(by_name[name]) for name in in_order(by_name)))
    click.echo()
    days = counted(len(reply.days), "whole day")
    if len(reply.days) < reply.days_needed:
        tables.print_text(f"There is history of {days}. A forecast needs {reply.days_needed}.")
        return
    tables.print_text(f"The trend is that of the busiest hour of each of the last {days}.")
    if reply.survive_loss_of:
        tables.print_text(f"The reserve is room to lose {largest_domain(reply.survive_loss_of)}.")
    if reply.until:
        tables.print_text(verdict(reply))
    for doubt in doubts(reply):
        tables.print_text(doubt)


def _row(one: queries.ResourceForecast) -> list[Cell]:
    resource, reserve, to_add = one.resource, one.keeping_reserve, one.first_limit.targets_to_add
    target_size = amount(one.target_size or 0, resource)
    return [
        resource,
        amount(one.taken, resource),
        amount(one.at_ceiling.limit, resource),
        trend_in_words(one),
        when_it_runs_out(one, one.at_ceiling),
        amount(reserve.limit, resource) if reserve else "",
        when_it_runs_out(one, reserve) if reserve else "",
        f"{counted(to_add, 'target')} of {target_size}" if to_add else "",
    ]
