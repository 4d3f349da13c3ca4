"""Plans, as `billet plan` prints them."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

import click

from billet import queries
from billet_services.cli.output import tables
from billet_services.cli.output.config_changes import print_changes
from billet_services.cli.output.tables import Cell
from billet_services.cli.output.usage_bars import bar, print_legend
from billet_services.formatting import amount_available, counted, hardware, tally
from billet_services.wording.targets import states_in_words
from billet_services.wording.workloads import note, phase_in_words, plan_in_words

_CHANGES_LISTED = 30
_WORKLOADS_LISTED = 30
_TARGETS_LISTED = 10
_MOST_SEVERE_FIRST = ("evicting", "lost", "nominated", "waiting", "waiting to resize")


def print_plan(plan: queries.Plan, *, show_all: bool) -> None:
    if plan.config:
        print_changes(plan.config, None if show_all else _CHANGES_LISTED)
        click.echo()
    if plan.workloads:
        _print_workloads(plan.workloads, None if show_all else _WORKLOADS_LISTED)
        click.echo()
    changes = plan.targets[: None if show_all else _TARGETS_LISTED]
    rows = [row for change in changes for row in _target_rows(change)]
    if plan.before.resources or plan.after.resources:
        before, after = (side.resources | side.models for side in (plan.before, plan.after))
        rows += _usage_rows("total", "", before, after)
    tables.print_table(("TARGET", "STATE", "RESOURCE", "BEFORE", ">FREE", "AFTER", ">FREE"), rows)
    tables.print_more(len(changes), len(plan.targets), "--all lists each target that changes")
    if rows:
        click.echo()
        print_legend(plan.before.resources | plan.after.resources)
    if isinstance(plan, queries.Without):
        _print_verdict(plan)
    else:
        config = f"{counted(len(plan.config), 'change')} of configuration; " if plan.config else ""
        effects = tally(_phases(plan)) or "no workload is affected"
        tables.print_text(f"Plan: {config}{effects}. Nothing was changed.")


def _phases(plan: queries.Plan) -> Counter[str]:
    return Counter(map(_outcome_in_words, plan.workloads))


def _outcome_in_words(outcome: queries.Outcome) -> str:
    """A workload keeps its phase during a resize, so the phase alone would not show one."""
    if outcome.resizes and outcome.phase != "evicting":
        return "waiting to resize" if outcome.resizes[-1].reason else "resizing"
    return phase_in_words(outcome)


def _print_workloads(outcomes: list[queries.Outcome], limit: int | None) -> None:
    if limit and len(outcomes) > limit:
        outcomes = sorted(outcomes, key=_severity)
    rows = (
        (
            o.workload,
            _before(o),
            tables.state(_outcome_in_words(o)),
            o.target or "",
            hardware(o.devices, o.models),
            _note(o),
        )
        for o in outcomes[:limit]
    )
    tables.print_table(("WORKLOAD", "NOW", "WOULD BE", "TARGET", "HARDWARE", "NOTE"), rows)
    tables.print_more(limit or len(outcomes), len(outcomes), "--all lists them")


def _note(outcome: queries.Outcome) -> str:
    if outcome.guarded:
        return f"{note(outcome)}; {plan_in_words(outcome.planned_start)}"
    return ": ".join([note(outcome), *(one.message for one in outcome.resizes if one.message)])


def _severity(outcome: queries.Outcome) -> int:
    """Any outcome that is not in the list comes last."""
    word = _outcome_in_words(outcome)
    return (*_MOST_SEVERE_FIRST, word).index(word)


def _before(outcome: queries.Outcome) -> str:
    return f"on {outcome.target_before}" if outcome.target_before else outcome.phase_before or ""


def _target_rows(change: queries.TargetChange) -> Iterator[list[Cell]]:
    before, after = change.before, change.after
    state: Cell = "removed"
    if after:
        states = states_in_words(after)
        state = "" if before and states_in_words(before) == states else tables.states(states)
    return _usage_rows(
        change.name, state, before.resources if before else {}, after.resources if after else {}
    )


def _usage_rows(
    name: str, state: Cell, before: dict[str, queries.Usage], after: dict[str, queries.Usage]
) -> Iterator[list[Cell]]:
    for resource in sorted({*before, *after}) or [""]:
        sides = (cell for side in (before, after) for cell in _side(side.get(resource), resource))
        yield [name, state, resource, *sides]
        if tables.screen_width():
            name, state = "", ""


def _side(usage: queries.Usage | None, resource: str) -> tuple[Cell, Cell]:
    if usage is None:
        return "", ""
    return bar(usage), amount_available(usage.free, resource) if usage.checked else "unchecked"


def _print_verdict(plan: queries.Without) -> None:
    everyone = counted(len(plan.workloads), "workload")
    if not plan.workloads:
        tables.print_text("Billet knows no workload that would need a new place.", colour="green")
    elif plan.fits:
        tables.print_text(f"Yes: {everyone} would move, and the rest has room.", colour="green")
    else:
        left = _phases(plan)["waiting"]
        tables.print_text(f"No: {left:,} of {everyone} would have no place.", colour="red")
    if plan.unknown:
        tables.print_text(
            f"Not counted: {counted(plan.unknown, 'guest')} that Billet knows no size of. "
            "Request each with its size, and it is adopted.",
            colour="yellow",
        )


def print_comparison(plans: dict[str, queries.Plan]) -> None:
    counts = [_phases(plan) for plan in plans.values()]
    totals = [plan.after.resources | plan.after.models for plan in plans.values()]
    phases = dict.fromkeys(("placed", "waiting", *chain(*counts)))
    rows = [[phase, *(f"{count[phase]:,}" for count in counts)] for phase in phases]
    rows.append(["targets in use", *(f"{plan.targets_in_use:,}" for plan in plans.values())])
    for resource in sorted(set(chain(*totals))):
        rows.append([f"{resource} taken", *(_taken(total.get(resource)) for total in totals)])
    tables.print_table(("", *(f">{strategy}" for strategy in plans)), rows)


def _taken(usage: queries.Usage | None) -> str:
    if usage is None or not usage.limit:
        return "-"
    return f"{(usage.used + usage.starting + usage.reserved) / usage.limit:.1%}"
