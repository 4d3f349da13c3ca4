"""Changes of configuration, as `billet diff` and `billet plan` print them."""

from collections.abc import Sequence

import click

from billet import queries
from billet_services.cli.output import tables
from billet_services.cli.output.yaml_text import as_value
from billet_services.formatting import printable


def print_changes(changes: Sequence[queries.ConfigChange], limit: int | None = None) -> None:
    """As in a unified diff, a line with `-` has the old value, and one with `+` the new."""
    for change in changes[:limit]:
        tables.print_bold(f"{change.kind} {change.name} would be {change.change}")
        for one in change.fields:
            for sign, value, colour in (("-", one.before, "red"), ("+", one.after, "green")):
                if value is not None:
                    click.secho(printable(f"{sign} {one.field}: {as_value(value)}"), fg=colour)
    tables.print_more(len(changes[:limit]), len(changes), "--all lists each change")
