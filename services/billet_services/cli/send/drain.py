"""`billet drain`: empty a target, and say what cannot move."""

import asyncio
import time

import click

import billet
from billet import queries
from billet_services.cli.errors import Exit
from billet_services.cli.options import TARGET, Options, client_command
from billet_services.cli.output import tables
from billet_services.cli.output.terminal import print_json, warn
from billet_services.wording.targets import drain_summary

_POLL_INTERVAL_S = 0.5
_LISTED = 50


@client_command
@click.argument("target", type=TARGET)
@click.option("--wait", is_flag=True, help="Go on while any can move, or a given --timeout lasts.")
async def drain(target: str, wait: bool, options: Options) -> Exit:
    """Cordon a target and move its movable workloads off it.

    Run it again to see the progress; `billet uncordon` ends it. With --wait, the exit code is 0
    if the target is empty, and 4 if anything stays, even a guest that Billet does not know.
    """
    longest_wait_s = options.longest_wait_s
    async with options.connect() as client:
        await client.configure(billet.TargetCordoned(name=target, drain=True))
        progress = await client.drain_progress(target)
        started, last_summary = time.monotonic(), ""
        while wait and _is_under_way(progress):
            if longest_wait_s is not None and time.monotonic() - started >= longest_wait_s:
                break
            if (summary := drain_summary(progress)) != last_summary:
                warn(summary)
                last_summary = summary
            await asyncio.sleep(_POLL_INTERVAL_S)
            progress = await client.drain_progress(target)
    if options.json:
        print_json(progress)
    else:
        _print(progress)
    if not progress.fresh:
        warn(
            f"warning: {target} has no fresh report, so it may have guests that are not listed; "
            "check its agent. Nothing moves off it meanwhile. If it is really down, "
            f"`billet failover {target}` has its workloads placed again"
        )
    return Exit.NOT_PLACED if wait and not progress.is_empty else Exit.OK


def _is_under_way(progress: queries.Drain) -> bool:
    """Whether something is leaving the target, or will do so with nobody's help."""
    will_move = any(row.cause in ("turn", "protected") for row in progress.staying)
    # Only a new report can show that such a guest is gone, and a stale target sends none.
    is_going = progress.fresh and any(row.cause == "left" for row in progress.listed)
    return progress.draining and (bool(progress.leaving) or will_move or is_going)


def _print(progress: queries.Drain) -> None:
    tables.print_text(drain_summary(progress))
    rows = [(row.workload, row.cause, row.why) for row in progress.staying]
    rows += [(row.workload, row.cause, row.why) for row in progress.listed]
    rows.sort(key=lambda row: row[1] == "turn")  # Those that only wait for their turn come last.
    moves = [
        (row.workload, "leaving", f"moving to {row.to}" if row.to else f"evicted: {row.message}")
        for row in progress.leaving
    ]
    if rows := moves + rows:
        click.echo()
        tables.print_table(("WORKLOAD", "STATE", "WHY"), rows[:_LISTED])
        tables.print_more(_LISTED, len(rows), "--json lists them")
