"""`billet events`."""

from datetime import UTC, datetime, timedelta

import click

from billet import subjects
from billet_services.cli.options import SECONDS, Options, client_command
from billet_services.cli.output.event_lines import sentence
from billet_services.cli.output.terminal import print_json, say
from billet_services.formatting import timestamp


@client_command
@click.option("-f", "--follow", is_flag=True, help="Go on printing events as they happen.")
@click.option(
    "--since",
    "since_s",
    type=SECONDS,
    default="7d",
    show_default=True,
    help="How far back to start. With --follow, 0 prints new events only.",
)
@click.option(
    "--type", "event_type", default=">", help="Only this type: workload.placed, or 'workload.*'."
)
@click.option("--workload", metavar="ID", help="Only the events that name this workload.")
async def events(
    follow: bool, since_s: float, event_type: str, workload: str | None, options: Options
) -> None:
    """Print a pool's events, oldest first. With --json, one object a line."""
    since = None if follow and not since_s else datetime.now(UTC) - timedelta(seconds=since_s)
    wanted = None if workload is None else subjects.workload_key(workload)
    async with (
        options.connect() as client,
        client.events(event_type, since=since, follow=follow) as stream,
    ):
        async for event in stream:
            named = getattr(event, "workload", None) or ""
            if wanted is not None and subjects.workload_key(named) != wanted:
                continue
            if options.json:
                print_json(event)
            else:
                say(f"{timestamp(event.time)}  {event.type:<18}  {sentence(event)}")
