"""Output to a terminal, where users' text must stay text: no escape codes and no markup."""

import json
import re
import sys

import click
import msgspec

from billet_services.formatting import printable

_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]")


def say(line: object = "") -> None:
    """Print one line of a result."""
    click.echo(printable(line))


def warn(line: object) -> None:
    """Print one line that is not part of the result, to standard error."""
    click.echo(printable(line), err=True)


def is_at_a_terminal() -> bool:
    """Whether there is somebody to answer a question."""
    return sys.stdin.isatty()


def print_json(value: object) -> None:
    """Print a value, a message or an event as one line of JSON, in ASCII."""
    text = msgspec.json.encode(value).decode()
    click.echo(_BEYOND_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text))
