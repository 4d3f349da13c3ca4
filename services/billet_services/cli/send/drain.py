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
from billet_services.formatting import counted, tally

_POLL_INTERVAL_S = 0.5
_LISTED = 50


@client_command
@click.argument("target", type=TARGET)
@click.option("--wait", is_flag=True, help="Go on while any can move, or a given --timeout lasts.")
async def drain(target: str, wait: bool, options: Options) -> Exit:
    """Cordon a target and move its movable workloads off it.

    Run it again to see the progress; `billet uncordon` ends it. With --wait, the exit code is 0
    if no workload holds the target any more, and 4 if some stay.
    """
    longest_wait_s = options.longest_wait_s
    async with options.connect() as client:
        await client.configure(billet.TargetCordoned(name=target, drain=True))
        progress = await client.drain_progress(target)
        started, last_summary = time.monotonic(), ""
        while wait and progress.draining and (progress.leaving or _yet_to_move(progress)):
            if longest_wait_s is not None and time.monotonic() - started >= longest_wait_s:
                break
            if last_summary != (last_summary := _summary(progress)):
                warn(last_summary)
            await asyncio.sleep(_POLL_INTERVAL_S)
            progress = await client.drain_progress(target)
    if options.json:
        print_json(progress)
    else:
        _print(progress)
    return Exit.NOT_PLACED if wait and (progress.leaving or progress.staying) else Exit.OK


def _yet_to_move(progress: queries.Drain) -> int:
    return sum(row.cause in ("turn", "protected") for row in progress.staying)


def _summary(progress: queries.Drain) -> str:
    later = _yet_to_move(progress)
    counts = {
        "leaving": len(progress.leaving),
        "yet to move": later,
        "cannot move": len(progress.staying) - later,
    }
    if not any(counts.values()):
        return f"{progress.target} is drained"
    state = "is draining" if progress.draining else "is no longer draining"
    return f"{progress.target} {state}: {tally({k: n for k, n in counts.items() if n})}"


def _print(progress: queries.Drain) -> None:
    tables.print_text(_summary(progress))
    rows = [(row.workload, row.cause, row.why) for row in progress.staying]
    rows.sort(key=lambda row: row[1] == "turn")
    moves = [
        (row.workload, "leaving", f"moving to {row.to}" if row.to else f"evicted: {row.message}")
        for row in progress.leaving
    ]
    if rows := moves + rows:
        click.echo()
        tables.print_table(("WORKLOAD", "STATE", "WHY"), rows[:_LISTED])
        tables.print_more(_LISTED, len(rows), "--json lists them")
    if progress.unknown:
        guests = counted(progress.unknown, "guest")
        tables.print_text(f"Its report also lists {guests} that Billet does not know or move.")
