"""`billet explain`: why a workload waits, or went where it did."""

import click

from billet import queries
from billet_services.cli.options import Options, client_command
from billet_services.cli.output import tables
from billet_services.cli.output.tables import Cell
from billet_services.cli.output.terminal import print_json
from billet_services.cli.output.warnings import print_warnings
from billet_services.cli.read.ids import whole_id
from billet_services.cli.read.show import print_headline
from billet_services.formatting import (
    amount_available,
    amount_needed,
    counted,
    split,
    tally,
    timestamp,
)
from billet_services.wording.explanations import (
    causes_in_words,
    deciding_splits,
    place_in_queue,
    quota_in_words,
)
from billet_services.wording.starts import start_in_words
from billet_services.wording.workloads import note

_LISTED = 15


@client_command
@click.argument("workload", metavar="ID")
@click.option("--target", default="", help="List only the targets whose name contains this.")
@click.option("--all", "show_all", is_flag=True, help=f"List more than the best {_LISTED}.")
async def explain(workload: str, target: str, show_all: bool, options: Options) -> None:
    """Say why a workload waits, or why its target won.

    Each target has its rank, or the cause that rules it out, with what is free of each resource
    that the workload needs. The best come first, then the nearest misses. A unique end of a long
    ID will do.
    """
    limit = None if show_all or options.json else _LISTED
    async with options.connect() as client:
        why = await client.explain(await whole_id(client, workload), target=target, limit=limit)
    if options.json:
        print_json(why)
    else:
        _print_explanation(why, limit, is_filtered=bool(target))
    print_warnings(why.warnings)


def _print_explanation(why: queries.Explanation, limit: int | None, *, is_filtered: bool) -> None:
    print_headline(why)
    if why.position:
        line = "line" if why.queue == "default" and not place_in_queue(why) else "the pool's line"
        place = f"number {why.position:,} of {why.in_line:,} in {line}"
        tables.print_text(place + place_in_queue(why), "  ")
    if why.time and (start := start_in_words(why, why.time)):
        tables.print_text(start, "  ")
    if why.quotas:
        tables.print_heading("What stops it")
        for quota in why.quotas:
            needed = amount_needed(quota.needed, quota.resource)
            tables.print_text(f"{quota_in_words(quota)}, and it needs {needed}", "  ")
    if why.eviction:
        _print_eviction(why.eviction, is_under_way=why.phase == "evicting")
    if why.victims:
        tables.print_heading("Making room for it")
        victims = ((v.workload, v.target or "", v.queue, note(v)) for v in why.victims[:limit])
        tables.print_table(("WORKLOAD", "TARGET", "QUEUE", "WHY"), victims, "  ")
        tables.print_more(limit or len(why.victims), len(why.victims), "--all lists them", "  ")
    if why.decision:
        _print_decision(why.decision)
    elif why.phase in ("placed", "running"):
        where = "on its first target" if why.came_from else "there"
        tables.print_text(f"it was adopted {where}, so Billet made no choice", "  ")
    if why.phase != "released" and why.total:
        _print_targets(why, is_filtered=is_filtered)


def _print_eviction(eviction: queries.Evicted, *, is_under_way: bool) -> None:
    what = "moved" if eviction.to else "evicted"
    heading = f"Being {what} since" if is_under_way else f"{what.capitalize()} at"
    tables.print_heading(f"{heading} {timestamp(eviction.at)}")
    facts = (
        ("for", eviction.for_workload),
        ("to", eviction.to),
        ("by", eviction.reason),
        ("rule", eviction.rule),
    )
    tables.print_table(("", ""), ((name, text) for name, text in facts if text), "  ")


def _print_decision(decision: queries.Decided) -> None:
    winner = decision.target or "its first target"
    tables.print_heading(f"Why {winner} won, at {timestamp(decision.at)}")
    rows = []
    for step in decision.steps:
        remark = ""
        if step.step == "fit" and decision.basis == "ceiling":
            remark = " at the ceiling"
        elif step.step in ("spread", "pack") and decision.score is not None:
            remark = f" ({decision.score:.0%})"
        rows.append((f"{step.left:,}", step.message + remark))
    tables.print_table((">", ""), rows, "  ")


def _print_targets(why: queries.Explanation, *, is_filtered: bool) -> None:
    tables.print_heading(
        "What the targets have free now" + (", its own room included" if why.target else "")
    )
    causes = causes_in_words(why.causes, why.ruled_out)
    ruled_out = f"; ruled out: {tally(causes)}" if causes else ""
    tables.print_text(f"{why.fitting:,} of {counted(why.total, 'target')} fit{ruled_out}", "  ")
    if why.free_by_model:
        free = (f"{amount_available(n, name)} {name}" for name, n in why.free_by_model.items())
        tables.print_text(f"free where it may go: {', '.join(free)}", "  ")
    click.echo()
    needs = [amount_needed(figure, resource) for resource, figure in why.needs.items()]
    rows: list[list[Cell]] = [["", "needed", *needs, "", ""]] if needs else []
    for verdict in why.targets:
        score = "" if verdict.score is None else f"{verdict.score:.3f}"
        figures = [_free(verdict, resource, needed) for resource, needed in why.needs.items()]
        rows.append([str(verdict.rank or "-"), verdict.target, *figures, score, _verdict(verdict)])
    headers = (">RANK", "TARGET", *(f">{resource}" for resource in why.needs), ">SCORE", "VERDICT")
    tables.print_table(headers, rows, "  ")
    if not is_filtered:
        tables.print_more(len(why.targets), why.total, "see --all and --target", "  ")
    if any(verdict.free != verdict.free_at_ceiling for verdict in why.targets):
        tables.print_text("In brackets: what is free at the ceiling.", "  ", "bright_black")


def _free(verdict: queries.Verdict, resource: str, needed: queries.Number) -> Cell:
    if resource not in verdict.free:
        return "unchecked"
    now, at_ceiling = verdict.free[resource], verdict.free_at_ceiling[resource]
    text = amount_available(now, resource, needed)
    text += f" ({amount_available(at_ceiling, resource, needed)})" if at_ceiling != now else ""
    is_short = {f"insufficient:{resource}", f"fragmented:{resource}"} & set(verdict.causes)
    return tables.coloured(text, "red" if is_short else None)


def _verdict(verdict: queries.Verdict) -> Cell:
    named = len(verdict.free) > 1
    splits = deciding_splits(verdict)
    parts = "".join(f"; {f'{one.resource}: ' if named else ''}{split(one)}" for one in splits)
    if verdict.causes:
        return ", ".join(verdict.causes) + (f" ({verdict.why})" if verdict.why else "") + parts
    models = f" on {' and '.join(verdict.models.values())}" if verdict.models else ""
    scale_up = " if it scales up" if verdict.needs_scale_up else ""
    return tables.coloured(f"fits{models}{scale_up}{parts}", "green")
