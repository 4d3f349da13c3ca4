"""A comparison as tables in the terminal."""

from billet_services.cli.output.tables import print_heading, print_table, print_text
from billet_services.cli.simulate import wording
from billet_services.cli.simulate.results import Comparison
from billet_services.formatting import counted


def print_comparison(comparison: Comparison) -> None:
    print_text(f"{counted(comparison.jobs, 'job')} from {comparison.source}")
    names = [one.name if len(comparison.setups) > 1 else "" for one in comparison.setups]
    print_heading("Summary")
    rows = ([name, *figures] for name, figures in wording.summary(comparison))
    print_table(["", *(f">{name}" for name in names)], rows)
    for what, header, groups in (
        ("size", comparison.resource, wording.by_size(comparison)),
        ("queue", "queue", wording.by_queue(comparison)),
    ):
        if groups:
            print_heading(f"Waits by {what}")
            headers = (header, "setup", *(f">{name}" for name in wording.WAIT_HEADERS))
            print_table([h.upper() for h in headers], wording.wait_rows(comparison, groups))
    if lines := list(wording.unfinished(comparison)):
        print_heading("Never ran to the end")
        for line in lines:
            print_text(line)
