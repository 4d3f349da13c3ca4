"""`billet events`."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

import click

import billet
from billet import subjects
from billet_services.cli.options import SECONDS, Options, client_command
from billet_services.cli.output.event_lines import sentence
from billet_services.cli.output.terminal import print_json, say, warn
from billet_services.cli.read.ids import whole_id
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
@click.option(
    "--workload", metavar="ID", help="Only this workload's events. A unique end of its ID will do."
)
async def events(
    follow: bool, since_s: float, event_type: str, workload: str | None, options: Options
) -> None:
    """Print a pool's events, oldest first. With --json, one object a line."""
    since = None if follow and not since_s else datetime.now(UTC) - timedelta(seconds=since_s)
    async with (
        options.connect() as client,
        client.events(event_type, since=since, follow=follow) as stream,
    ):
        async for event in stream if workload is None else _about(workload, stream, client):
            if options.json:
                print_json(event)
            else:
                say(f"{timestamp(event.time)}  {event.type:<18}  {sentence(event)}")


async def _about(
    given: str, stream: AsyncIterator[billet.AnyEvent], client: billet.Client
) -> AsyncIterator[billet.AnyEvent]:
    exact = wanted = subjects.workload_key(given)
    try:
        whole = await whole_id(client, given)
    except (billet.Unavailable, billet.Forbidden) as error:
        # Events can be read without the query service, and matter most when something is down.
        warn(f"warning: only a whole ID will match: {error}")
    else:
        if (wanted := subjects.workload_key(whole)) != exact:
            warn(f"showing the events of {whole}")
    async for event in stream:
        named = subjects.workload_key(getattr(event, "workload", None) or "")
        if named == exact and isinstance(event, billet.WorkloadEvent):
            wanted = exact  # A workload with exactly this ID has been requested meanwhile.
        if named == wanted:
            yield event
