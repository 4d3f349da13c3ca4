"""How many more fit, as `billet plan --fill` prints it."""

from collections.abc import Iterator, Sequence

import click

from billet import PodSet, queries
from billet_services.cli.output import tables
from billet_services.cli.output.tables import Cell
from billet_services.formatting import counted, size, tally
from billet_services.wording.explanations import (
    IF_FAILOVER,
    IF_FRAGMENTED,
    causes_in_words,
    quota_in_words,
)


def print_fill(fill: queries.Fill, pods: Sequence[PodSet], without: Sequence[str]) -> None:
    each = size(fill.resources, pods)
    scaled = (
        "" if fill.now == fill.at_ceiling else f", and {_count(fill.at_ceiling)} at the ceiling"
    )
    when = f"without {', '.join(without)}" if without else "now"
    tables.print_bold(f"Room for {_count(fill.now)} more of {each} {when}{scaled}.")
    click.echo()
    rooms = (fill.now, fill.at_ceiling)
    rows: list[list[Cell]] = [["fit", *map(_count, rooms)]]
    for model in fill.now.by_model | fill.at_ceiling.by_model:
        rows.append([f"  on {model}", *(f"{room.by_model.get(model, 0):,}" for room in rooms)])
    rows += [
        ["runs out first", *(room.limited_by or "-" for room in rooms)],
        ["targets with room", *(f"{room.targets:,}" for room in rooms)],
    ]
    if len(fill.resources) > 1 or _is_fragmented(fill):
        for resource in fill.now.by_resource:
            rows.append([f"by {resource} alone", *(f"{r.by_resource[resource]:,}" for r in rooms)])
    tables.print_table(("", ">NOW", ">AT THE CEILING"), rows)
    if notes := list(_fill_notes(fill, is_without=bool(without))):
        click.echo()
    for text in notes:
        tables.print_text(text)


def _fill_notes(fill: queries.Fill, *, is_without: bool) -> Iterator[str]:
    displaced = sum(one.phase == "waiting" and bool(one.target_before) for one in fill.workloads)
    if is_without and displaced:
        workloads = counted(displaced, "workload")
        yield f"{workloads} would have no place; leave out --fill to list them."
    if "failover" in (fill.now.limited_by, fill.at_ceiling.limited_by):
        yield f"{IF_FAILOVER}."
    if fill.causes:
        yield f"Targets ruled out: {tally(causes_in_words(fill.causes, fill.ruled_out))}."
    elif not fill.eligible:
        yield "The pool has no targets. Add one with `billet agent` or `billet report`."
    if _is_fragmented(fill):
        yield f"{IF_FRAGMENTED}."
    if fill.quota:
        yield f"The tightest bound: {quota_in_words(fill.quota)}."
    if fill.now != fill.at_ceiling and fill.fit_against == "current":
        yield "This pool places only what fits now."
    if fill.paused:
        yield "The pool is paused, and places nothing until `billet resume`."


def _is_fragmented(fill: queries.Fill) -> bool:
    rooms = (fill.now, fill.at_ceiling)
    return any((room.limited_by or "").startswith("fragmented:") for room in rooms)


def _count(room: queries.Room) -> str:
    return "any number" if room.count is None else f"{room.count:,}"
