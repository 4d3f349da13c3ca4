"""A target's devices and node groups, as `billet targets` prints them below its table."""

from collections.abc import Iterator

import click

from billet import queries
from billet_services.cli.output import tables
from billet_services.cli.output.tables import Cell
from billet_services.formatting import amount, amount_available, assignments, in_order, split
from billet_services.wording.targets import ceiling_in_words, main_splits, pods_in_words

_GROUPS_LISTED = 10


def print_parts(target: queries.TargetView, *, show_all: bool) -> None:
    for resource, shares in target.devices.items():
        tables.print_heading(f"Devices of {resource} on {target.name}")
        by_free: dict[queries.Number, list[str]] = {}
        for name in sorted(shares, key=lambda name: -shares[name]):
            by_free.setdefault(shares[name], []).append(name)
        rows = ((amount_available(n, resource), ", ".join(names)) for n, names in by_free.items())
        tables.print_table((">FREE", "DEVICES"), rows, "  ")
    if target.node_groups:
        _print_groups(target, show_all=show_all)
    if remarks := " ".join(filter(None, (pods_in_words(target), ceiling_in_words(target)))):
        click.echo()
        tables.print_text(remarks, colour="yellow" if _has_problem(target) else None)


def print_splits(targets: list[queries.TargetView]) -> None:
    if rows := [(t.name, s.resource, split(s)) for t in targets for s in main_splits(t.split)]:
        tables.print_heading("How free room is split")
        tables.print_table(("", "", ""), rows, "  ")
    for target in filter(_has_problem, targets):
        remarks = (pods_in_words(target) if target.stuck_pods else "", ceiling_in_words(target))
        tables.print_text(f"{target.name}: {' '.join(filter(None, remarks))}", "  ", "yellow")


def _has_problem(target: queries.TargetView) -> bool:
    return bool(target.stuck_pods or target.ceiling_retry_at)


def _print_groups(target: queries.TargetView, *, show_all: bool) -> None:
    limit = None if show_all else _GROUPS_LISTED
    tables.print_heading(f"Node groups of {target.name}")
    groups = sorted(target.node_groups, key=lambda group: -group.nodes)[:limit]
    headers = ("GROUP", ">NODES", ">CAN ADD", "RESOURCE", ">EACH", "SPLIT")
    tables.print_table(headers, (row for g in groups for row in _rows(g, show_all=show_all)), "  ")
    tables.print_more(len(groups), len(target.node_groups), "--all lists the smaller ones", "  ")
    described = [(g.name, ",".join(g.taints), assignments(g.labels)) for g in groups]
    if described := [row for row in described if any(row[1:])]:
        click.echo()
        tables.print_table(("GROUP", "TAINTS", "LABELS"), described, "  ")


def _rows(group: queries.NodeGroupView, *, show_all: bool) -> Iterator[list[Cell]]:
    own = [group.name, f"{group.nodes:,}", f"{group.can_add:,}"]
    splits = {one.resource: split(one) for one in group.split}
    main = [] if show_all else [one.resource for one in main_splits(group.split)]
    # A group that has no nodes yet has no split.
    for resource in in_order(main or group.capacity) or [""]:
        each = amount(group.capacity[resource], resource) if resource else ""
        yield [*own, resource, each, splits.get(resource, "")]
        if tables.screen_width():
            own = ["", "", ""]
