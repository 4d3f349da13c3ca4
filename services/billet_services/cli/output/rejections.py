"""The messages of a file that a dry run rejected."""

from billet import queries
from billet_services.cli.files.messages import Entry
from billet_services.cli.output.terminal import warn


def print_rejections(entries: list[Entry], rejected: list[queries.Refusal]) -> None:
    for refusal in dict.fromkeys(rejected):
        warn(f"error: {entries[refusal.index].where}: {refusal.message} ({refusal.reason})")
