"""CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import io
import sys
from collections.abc import Iterable, Sequence

import click

from billet_services.formatting import printable

_FORMULA_SIGNS = ("=", "+", "-", "@")


def print_csv(rows: Iterable[Sequence[str | float | None]]) -> None:
    """Text is always quoted, so that a semicolon in it does not begin a cell in any locale."""
    table = io.StringIO()
    writer = csv.writer(table, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(
        [_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    text = table.getvalue()
    # Excel reads a file as UTF-8 only if it begins with a byte order mark.
    click.echo(text.encode("utf-8" if text.isascii() else "utf-8-sig"), nl=False)


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, even a quoted one."""
    shown = printable(text) if sys.stdout.isatty() else text
    return f"'{shown}" if shown.lstrip().startswith(_FORMULA_SIGNS) else shown
