"""`billet rebalance`: show the moves that would even out a pool, and request them if asked to."""

import asyncio
import math
from typing import get_args

import click
import msgspec

import billet
from billet import queries
from billet.messages import LoadMeasure
from billet_services.cli.errors import Exit
from billet_services.cli.options import Options, client_command
from billet_services.cli.output import tables
from billet_services.cli.output.fleet_tables import print_broken, print_moves
from billet_services.cli.output.terminal import print_json, warn
from billet_services.cli.output.usage_bars import load_bar
from billet_services.formatting import counted
from billet_services.wording.workloads import not_moved

_LISTED = 40


@client_command
@click.option(
    "--by",
    type=click.Choice(get_args(LoadMeasure)),
    help="What a load is measured in. Default: as in the pool's policy, or usage.",
)
@click.option(
    "--threshold",
    metavar="POINTS",
    type=click.FloatRange(0, 100),
    help="How far loads may differ. Default: as in the pool's policy, or 20.",
)
@click.option(
    "--limit",
    metavar="COUNT",
    type=click.IntRange(1, 1000),
    default=1000,
    help="Stop once this many workloads would move.",
)
@click.option("--apply", is_flag=True, help="Request the moves, all at once.")
@click.option("--wait", is_flag=True, help="Go on until they have ended, or a given --timeout has.")
@click.option("--all", "show_all", is_flag=True, help="List every move and target.")
async def rebalance(
    by: LoadMeasure | None,
    threshold: float | None,
    limit: int,
    apply: bool,
    wait: bool,
    show_all: bool,
    options: Options,
) -> Exit:
    """Show the moves that would mend broken constraints and even out the load.

    It works whether the pool's `rebalance` is on or off, and changes nothing without --apply. The
    exit code is 1 if a move is rejected or, with --wait, refused.

    \b
      billet rebalance --by requested --threshold 10
      billet rebalance --apply --limit 5 --wait
    """
    if wait and not apply:
        raise click.UsageError("--wait waits for the moves that --apply requests; add --apply")
    if threshold is not None and math.isnan(threshold):
        raise click.BadParameter("give a number from 0 to 100", param_hint="--threshold")
    async with options.connect() as client:
        plan = await client.rebalance(by=by, threshold=threshold, limit=limit)
        if not options.json:
            _print_plan(plan, None if show_all else _LISTED)
        if not apply:
            _print_preview(plan, options)
            return Exit.OK
        answers = await client.move_all(plan.moves)
        rejected = _print_answers(plan, answers, options)
        begun = [answer for answer in answers if isinstance(answer, billet.WorkloadEvicting)]
        code = await _wait_for(client, plan, begun, options) if wait and begun else Exit.OK
    return Exit.FAILED if rejected else code


def _print_plan(plan: queries.Rebalancing, limit: int | None) -> None:
    if plan.moves:
        print_moves(plan.moves, limit)
        click.echo()
    if plan.loads:
        _print_loads(plan, limit)
        click.echo()
        after = f", and would differ by {plan.gap_after:.1f}" if plan.moves else ""
        tables.print_text(
            f"Loads by {plan.by} differ by {plan.gap_before:.1f} points{after}. "
            f"The threshold is {plan.threshold:g}."
        )
    tables.print_text(f"{'No more' if plan.moves else 'No'} moves: {plan.message}")
    if plan.broken:
        tables.print_heading("Constraints that would still be broken")
        print_broken(plan.broken, limit, "  ")
        click.echo()


def _print_loads(plan: queries.Rebalancing, limit: int | None) -> None:
    loads = plan.loads
    if limit and len(loads) > limit:
        loads = sorted(loads, key=lambda one: (-abs(one.after - one.before), -one.before))[:limit]
    rows = []
    for one in sorted(loads, key=lambda one: one.target):
        after = (load_bar(one.after), f"{one.after:.1f}%") if plan.moves else ("", "")
        rows.append(
            (one.target, one.resource or "-", load_bar(one.before), f"{one.before:.1f}%", *after)
        )
    tables.print_table(("TARGET", "FULLEST", "BEFORE", ">LOAD", "AFTER", ">LOAD"), rows)
    tables.print_more(len(loads), len(plan.loads), "these change most, and --all lists all")


def _print_preview(plan: queries.Rebalancing, options: Options) -> None:
    if options.json:
        print_json(plan)
    elif plan.moves:
        policy = " The pool also rebalances by itself." if plan.enabled else ""
        moves = counted(len(plan.moves), "move")
        tables.print_text(f"Plan: {moves}. Nothing was changed; --apply requests them.{policy}")


def _print_answers(
    plan: queries.Rebalancing, answers: list[billet.AnyEvent], options: Options
) -> int:
    """Returns how many were rejected."""
    rejections = [answer for answer in answers if isinstance(answer, billet.InputRejected)]
    for one in rejections:
        warn(f"error: {one.workload}: {one.message} ({one.reason})")
    if options.json:
        print_json(msgspec.structs.asdict(plan) | {"answers": answers})
    elif plan.moves:
        lost = {one.workload for one in rejections}
        failed = sum((move.follows or move.workload) in lost for move in plan.moves)
        begun = f"{counted(len(plan.moves) - failed, 'move')} begun"
        tables.print_text(f"{begun}, {failed:,} rejected." if failed else f"{begun}.")
    return len(rejections)


async def _wait_for(
    client: billet.Client,
    plan: queries.Rebalancing,
    begun: list[billet.WorkloadEvicting],
    options: Options,
) -> Exit:
    leaders = {event.workload: event for event in begun}
    moves = [move for move in plan.moves if (move.follows or move.workload) in leaders]
    try:
        async with asyncio.timeout(options.longest_wait_s):
            ended = [await client.settled(move.workload) for move in moves]
    except TimeoutError:
        warn("some moves are still under way; `billet targets` lists them")
        return Exit.NOT_PLACED
    failed = 0
    for move, shown in zip(moves, ended, strict=True):
        if shown.target != move.to:
            failed += 1
            warn(f"error: {not_moved(shown, leaders[move.follows or move.workload])}")
    if not options.json:
        tables.print_text(f"{len(moves) - failed:,} of {counted(len(moves), 'workload')} arrived.")
    return Exit.FAILED if failed else Exit.OK
