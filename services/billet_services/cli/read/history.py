"""`billet history`: every stay of a workload."""

from datetime import datetime

import click
from msgspec.structs import replace

import billet
from billet import queries
from billet_services.cli.options import Options, client_command
from billet_services.cli.output import tables
from billet_services.cli.output.tables import Cell
from billet_services.cli.output.terminal import print_json, warn
from billet_services.cli.read.ids import whole_id
from billet_services.formatting import age, assignments, hardware, printable, timestamp, words
from billet_services.wording.history import how_it_ended

_HEADERS = ("BEGAN", "HOW", "TARGET", "QUEUE", "SIZE", ">WAITED", ">READY IN", ">LASTED", "ENDED")


@client_command
@click.argument("workload", metavar="ID")
async def history(workload: str, options: Options) -> None:
    """List every stay of a workload on a target, with why it began and why it ended.

    A move or a resize ends one stay and begins the next. Earlier workloads with the same ID are
    included. A unique end of a long ID will do, until the released workload is forgotten.
    """
    async with options.connect() as client:
        workload, page = await _first_page(client, workload)
        stays = list(page.stays)
        while page.next:
            page = await client.history(workload, after=page.next)
            stays += page.stays
    if options.json:
        print_json(replace(page, stays=stays))
    elif stays:
        stays.reverse()
        pairs = zip([stays[0], *stays], stays, strict=False)
        tables.print_table(_HEADERS, (_row(stay, before, page.time) for before, stay in pairs))
    else:
        tables.print_text(f"{workload} has had no place; see `billet show`")


async def _first_page(client: billet.Client, given: str) -> tuple[str, queries.Stays]:
    """The exact ID comes first, since `whole_id` does not know of forgotten workloads."""
    try:
        return given, await client.history(given)
    except billet.Rejected as error:
        if error.reason != "unknown_workload" or (whole := await whole_id(client, given)) == given:
            raise
    warn(f"note: this is the history of {printable(whole)}")
    return whole, await client.history(whole)


def _row(stay: queries.Stay, before: queries.Stay, now: datetime) -> list[Cell]:
    how = words(stay.began_by)
    return [
        timestamp(stay.began_at),
        tables.state(how) if stay.arrival == before.arrival else f"{how} (new workload)",
        stay.target,
        stay.queue,
        f"{assignments(stay.resources)} {hardware({}, stay.models)}".strip(),
        "" if stay.waited_s is None else age(stay.requested_at, stay.began_at),
        age(stay.began_at, stay.ready_at) if stay.ready_at else "",
        age(stay.began_at, stay.ended_at or now),
        how_it_ended(stay),
    ]
