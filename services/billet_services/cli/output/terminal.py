"""Output to a terminal, where users' text must stay text: no escape codes and no markup."""

import json
import re
from typing import TYPE_CHECKING

import click
import msgspec

if TYPE_CHECKING:
    from rich.console import Console

_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]")


def safe(text: object) -> str:
    """Text on one line, with every control or invisible character spelled out."""
    shown = str(text)
    if shown.isprintable():
        return shown
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in shown)


def say(line: object = "") -> None:
    """Print one line of a result."""
    click.echo(safe(line))


def warn(line: object) -> None:
    """Print one line that is no part of the result, to standard error."""
    click.echo(safe(line), err=True)


def print_json(value: object) -> None:
    """Print a value, a message or an event as one line of JSON, in ASCII."""
    text = msgspec.json.encode(value).decode()
    click.echo(_BEYOND_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text))


def console(*, stderr: bool = False) -> "Console":
    """A rich console that reads no markup. Pass users' text through `safe`, and style by `Text`."""
    from rich.console import Console  # Slow to load, and most commands print plain lines.

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def counted(count: int, noun: str) -> str:
    """`1 target`, `1,523 targets`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
