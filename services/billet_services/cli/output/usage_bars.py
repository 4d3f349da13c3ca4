"""The bar that shows how much of a resource is used, reserved and free, and its legend."""

import sys
from itertools import accumulate, pairwise

from billet import queries
from billet_services.cli.output import tables
from billet_services.cli.output.tables import Cell, Span

_BAR, _NARROW_BAR = 16, 10
_WIDE_SCREEN = 100
_PARTS = ("used", "starting", "reserved", "free", "up to the ceiling")
_COLOURS = ("blue", "cyan", "yellow", "green", "bright_black")


def print_legend(totals: dict[str, queries.Usage]) -> None:
    """Print the legend, without the parts that no bar of a fleet with these totals has."""
    unseen = set()
    if not any(usage.starting for usage in totals.values()):
        unseen.add("starting")
    if all(usage.ceiling == usage.limit for usage in totals.values()):
        unseen.add("up to the ceiling")
    parts = zip(_glyphs(), _PARTS, _COLOURS, strict=True)
    key = [[Span(g, colour), Span(f" {part}")] for g, part, colour in parts if part not in unseen]
    tables.print_table([""] * len(key), [key])


def bar(usage: queries.Usage) -> Cell:
    """The whole bar is the ceiling. In a total, room on targets that are not ready is blank."""
    taken = usage.used + usage.starting + usage.reserved
    free = max(0, usage.free)
    parts = (usage.used, usage.starting, usage.reserved, free, max(0, usage.free_at_ceiling - free))
    whole = max(usage.ceiling, taken, sum(parts)) or 1
    length = _length()
    edges = [0, *(round(length * edge / whole) for edge in accumulate(parts))]
    lengths = [end - start for start, end in pairwise(edges)]
    for index, part in enumerate(parts):
        if part and not lengths[index] and max(lengths) > 1:
            # A part too small to see would read as none at all.
            lengths[lengths.index(max(lengths))] -= 1
            lengths[index] = 1
    return [Span(g * n, colour) for g, n, colour in zip(_glyphs(), lengths, _COLOURS, strict=True)]


def load_bar(load_percent: float) -> Cell:
    taken = min(_length(), round(_length() * load_percent / 100))
    used, _, _, free, _ = tuple(_glyphs())
    return [Span(used * taken, "blue"), Span(free * (_length() - taken), "green")]


def _length() -> int:
    return _BAR if (tables.screen_width() or _WIDE_SCREEN) >= _WIDE_SCREEN else _NARROW_BAR


def _glyphs() -> str:
    return "█▓▒░·" if "utf" in (sys.stdout.encoding or "").lower() else "#+=-."
