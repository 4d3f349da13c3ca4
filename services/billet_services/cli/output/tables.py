"""Tables and paragraphs for the commands that read. They stay quick at 10,000 rows.

On a terminal, long text is folded to its width. In a pipe, a row is always one line.
"""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import click
from rich.cells import cell_len

from billet_services.formatting import printable

_GAP = "  "
_WIDEST_COLUMN = 44
_NARROWEST_TEXT = 24
_COLOURS = {
    **dict.fromkeys(("ready", "running", "placed", "adopted", "moved"), "green"),
    **dict.fromkeys(
        ("waiting", "cordoned", "draining", "drained", "evicting", "drifted"), "yellow"
    ),
    **dict.fromkeys(("probing", "nominated", "resizing"), "cyan"),
    "waiting to resize": "yellow",
    **dict.fromkeys(("stale", "unhealthy", "lost"), "red"),
}


class Span(NamedTuple):
    text: str
    colour: str | None = None


Cell = str | list[Span]


def coloured(text: str, colour: str | None) -> Cell:
    return [Span(text, colour)]


def state(name: str) -> Cell:
    """A phase or a target's state, in its colour."""
    return coloured(name, _COLOURS.get(name))


def states(names: Sequence[str]) -> Cell:
    """A target's states as one word, `cordoned,stale`, in the colour of the last."""
    return coloured(",".join(names), _COLOURS.get(names[-1]))


def screen_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Cell]], indent: str = "") -> None:
    """A header that starts with `>` aligns its column right. An empty column is left out."""
    body = [[_spans(cell) for cell in row] for row in rows]
    kept = [n for n in range(len(headers)) if any(row[n] for row in body)]
    if any(header.lstrip(">") for header in headers):
        body.insert(0, [_spans(coloured(h.lstrip(">"), "bright_black")) for h in headers])
    screen = screen_width()
    widths = {}
    for n in kept:
        lengths = [_length(row[n]) for row in body]
        widths[n] = max((x for x in lengths if x <= _WIDEST_COLUMN or not screen), default=0)
    lines = []
    for row in body:
        line, at = indent, len(indent)
        for n in kept:
            padding = " " * (widths[n] - (length := _length(row[n])))
            if headers[n].startswith(">"):
                line += padding + _styled(row[n]) + _GAP
            elif n == kept[-1] and screen and at + length > screen and len(row[n]) == 1:
                line += _folded(row[n][0], at, screen)
            elif length > widths[n] and n != kept[-1]:
                # An ID is never cut, so that it can be copied. The row goes on below it.
                line += _styled(row[n]) + "\n" + " " * (at + widths[n]) + _GAP
            else:
                line += _styled(row[n]) + padding + _GAP
            at += widths[n] + len(_GAP)
        lines.append(line.rstrip())
    if kept:
        click.echo("\n".join(lines))


def print_text(text: str, indent: str = "", colour: str | None = None) -> None:
    screen, shown = screen_width(), printable(text)
    lines = _wrapped(shown, screen - len(indent)) if screen else [shown]
    click.echo("\n".join(indent + _styled([Span(line, colour)]) for line in lines))


def print_bold(text: str) -> None:
    click.secho(printable(text), bold=True)


def print_heading(text: str) -> None:
    click.echo()
    print_bold(text)


def print_more(shown: int, total: int, advice: str, indent: str = "") -> None:
    if total > shown:
        print_text(f"... and {total - shown:,} more; {advice}", indent, "bright_black")


def _spans(cell: Cell) -> list[Span]:
    spans = [Span(cell)] if isinstance(cell, str) else cell
    return [Span(printable(text), colour) for text, colour in spans if text]


def _length(spans: list[Span]) -> int:
    return sum(len(text) if text.isascii() else cell_len(text) for text, _ in spans)


def _styled(spans: list[Span]) -> str:
    return "".join(click.style(text, fg=colour) if colour else text for text, colour in spans)


def _folded(span: Span, at: int, screen: int) -> str:
    lead = ""
    if screen - at < _NARROWEST_TEXT:
        lead, at = "\n    ", 4
    lines = (_styled([Span(line, span.colour)]) for line in _wrapped(span.text, screen - at))
    return lead + ("\n" + " " * at).join(lines)


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, max(width, 1), break_long_words=False, break_on_hyphens=False)
