"""The tables about a whole pool: shared resources, moves, broken constraints and losses."""

from collections.abc import Sequence
from datetime import datetime

from billet import queries
from billet_services.cli.output import tables
from billet_services.cli.output.tables import Cell
from billet_services.cli.output.usage_bars import bar
from billet_services.formatting import age, amount, amount_available, assignments
from billet_services.wording.targets import RealUse, losses_in_words, worst_losses

_SEE_ALL = "--all lists them"


def print_pool(fleet: queries.Targets, limit: int | None) -> None:
    """Print each part that has anything in it."""
    if fleet.shared:
        tables.print_heading("Shared resources")
        _print_shared(fleet.shared)
    if fleet.moves:
        tables.print_heading("Moves under way")
        print_moves(fleet.moves, limit, "  ", now=fleet.time)
    if fleet.broken:
        tables.print_heading("Broken constraints")
        print_broken(fleet.broken, limit, "  ")
        tables.print_text("`billet rebalance` shows which of them moves can mend.", "  ")
    if fleet.losses:
        tables.print_heading("Failover")
        _print_losses(fleet, limit)


def free_cell(usage: queries.Usage, resource: str) -> Cell:
    if not usage.checked:
        return "unchecked"
    return tables.coloured(
        amount_available(usage.free, resource), "red" if usage.free < 0 else None
    )


def real_cells(real: RealUse | None, resource: str) -> list[Cell]:
    return [amount(real.used, resource), real.share] if real else ["", ""]


def _print_shared(stores: Sequence[queries.Shared]) -> None:
    rows = (
        [
            one.name,
            f"{one.targets:,}",
            bar(one.account),
            amount(one.account.used + one.account.starting, one.name),
            amount(one.account.reserved, one.name),
            free_cell(one.account, one.name),
            amount(one.account.limit, one.name),
            *real_cells(RealUse(one.usage, one.capacity) if one.usage else None, one.name),
        ]
        for one in stores
    )
    figures = (">USED", ">RESERVED", ">FREE", ">LIMIT", ">REAL", ">REAL%")
    tables.print_table(("RESOURCE", ">TARGETS", "USAGE", *figures), rows, "  ")


def print_moves(
    moves: Sequence[queries.Move], limit: int | None, indent: str = "", now: datetime | None = None
) -> None:
    """Given `now`, it also says how long each has been under way."""
    rows = [
        (
            move.workload,
            move.source,
            move.to,
            assignments(move.resources),
            age(move.since, now) if now else "",
            f"{move.reason}: {move.rule}",
        )
        for move in moves[:limit]
    ]
    tables.print_table(("WORKLOAD", "FROM", "TO", "SIZE", ">FOR", "WHY"), rows, indent)
    tables.print_more(len(rows), len(moves), _SEE_ALL, indent)


def print_broken(broken: Sequence[queries.Broken], limit: int | None, indent: str) -> None:
    rows = [(one.constraint, ",".join(one.workloads), one.message) for one in broken[:limit]]
    tables.print_table(("CONSTRAINT", "WORKLOADS", "WHAT"), rows, indent)
    tables.print_more(len(rows), len(broken), _SEE_ALL, indent)


def _print_losses(fleet: queries.Targets, limit: int | None) -> None:
    worst = worst_losses(fleet)
    tables.print_text(losses_in_words(fleet), "  ", "red" if worst else "green")
    rows = [(loss.domain, f"{loss.without_place:,}") for loss in worst[:limit]]
    tables.print_table(("IF LOST", ">WORKLOADS WITH NO PLACE"), rows, "  ")
    tables.print_more(len(rows), len(worst), _SEE_ALL, "  ")
