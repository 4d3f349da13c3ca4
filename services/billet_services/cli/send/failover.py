"""`billet failover`: say that a target is really down."""

import asyncio
from datetime import datetime
from typing import NamedTuple

import click

import billet
from billet import queries
from billet_services.cli.errors import BadInput
from billet_services.cli.optional_query import optional_query
from billet_services.cli.options import TARGET, Options, client_command, ref_option
from billet_services.cli.output import tables
from billet_services.cli.output.terminal import is_at_a_terminal, print_json, say, warn
from billet_services.formatting import age, counted, tally, timestamp
from billet_services.wording.workloads import note

_LISTED = 50


class _Sighting(NamedTuple):
    target: queries.TargetView
    is_seen: bool
    """Its report is recent and current. An agent that cannot reach it reports too, to say so."""


@client_command
@click.argument("target", type=TARGET)
@click.option("-y", "--yes", is_flag=True, help="Do not ask whether it is really down.")
@ref_option
def failover(target: str, yes: bool, ref: str | None, options: Options) -> object:
    """Say that a target is really down, and have its workloads placed again.

    Billet cannot tell a dead host from one that it only does not hear from. Make sure that it is
    off, and stays off, or its workloads will run twice. It counts as down until its next report.
    """
    confirmed = None if yes else _confirm(target, options)
    return _fail_over(target, confirmed, ref, options)


def _confirm(name: str, options: Options) -> _Sighting:
    """Ask the user. Returns the target as it was when they were asked."""
    if not is_at_a_terminal():
        raise BadInput(
            "failover asks whether the target is down, and there is no terminal; add --yes"
        )

    async def look() -> tuple[_Sighting, queries.Found]:
        async with options.connect() as client:
            return await _look_at(client, name), await client.find(target=name, limit=0)

    sighting, found = asyncio.run(look())
    warn(_last_report(sighting, found.time))
    warn(
        f"Billet has {counted(found.total, 'workload')} there, and will place each again. "
        f"If {name} only looks dead, they will run twice."
    )
    click.confirm(f"Is {name} really down?", abort=True, err=True)
    return sighting


async def _look_at(client: billet.Client, name: str) -> _Sighting:
    for target in (await client.targets(name)).targets:
        if target.name == name:
            # `target.fresh` is also true while its agent only says that it is down.
            return _Sighting(target, (await client.drain_progress(name)).fresh)
    raise billet.Rejected("unknown_target", f"target {name} is unknown; see `billet targets`")


def _last_report(sighting: _Sighting, now: datetime) -> str:
    target = sighting.target
    if target.observed_at is None:
        return f"{target.name} has never reported."
    when = f"{age(target.observed_at, now)} ago, at {timestamp(target.observed_at)}"
    if sighting.is_seen:
        # A host in maintenance is unhealthy, and runs its guests all the same.
        but = "" if target.healthy else ", though it is unhealthy"
        return f"{target.name} seems to be UP{but}: it last reported {when}."
    states = " and ".join(target.states)
    return f"{target.name} has no fresh report, and is {states}. Its agent last reported {when}."


def _has_come_back(before: _Sighting, now: _Sighting) -> bool:
    """A host that has just started may well be unhealthy at first."""
    return now.is_seen and (not before.is_seen or now.target.healthy > before.target.healthy)


async def _fail_over(
    name: str, confirmed: _Sighting | None, ref: str | None, options: Options
) -> None:
    async with options.connect() as client:
        # The user may have taken a long time to answer.
        if confirmed and _has_come_back(confirmed, await _look_at(client, name)):
            raise billet.BilletError(f"{name} has just reported again, so nothing was changed")
        if options.json:
            print_json(await client.failover(name, ref=ref))
            return
        ids: list[str] = []
        async with optional_query():
            ids = [row.workload for row in (await client.find(target=name, limit=None)).workloads]
        await client.failover(name, ref=ref)
        say(f"{name} counts as down until its next report")
        if ids:
            async with optional_query():
                _print_workloads(await client.find(workloads=ids, limit=None))


def _print_workloads(found: queries.Found) -> None:
    waiting_first = sorted(found.workloads, key=lambda row: row.phase != "waiting")[:_LISTED]
    rows = ((r.workload, tables.state(r.phase), r.target or "", note(r)) for r in waiting_first)
    click.echo()
    tables.print_table(("WORKLOAD", "PHASE", "TARGET", "NOTE"), rows)
    tables.print_more(_LISTED, found.total, "`billet workloads` lists them")
    click.echo()
    tables.print_text(f"{counted(found.total, 'workload')}: {tally(found.phases)}")
