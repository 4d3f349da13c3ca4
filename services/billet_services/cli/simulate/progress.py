"""Progress of a long run, on standard error: a bar on a terminal, or else a line now and then."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from billet_services.cli.output.terminal import warn
from billet_services.formatting import printable, shortened

_LINE_EVERY_S = 10


@contextmanager
def progress(name: str, jobs: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call for each job that has finished."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Lines(name, jobs).advance
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(*columns, TimeRemainingColumn(), console=console, transient=True) as bar:
        task = bar.add_task(shortened(printable(name), 32), total=jobs)
        yield lambda: bar.advance(task)


class _Lines:
    def __init__(self, name: str, jobs: int) -> None:
        self._name, self._jobs, self._finished = name, jobs, 0
        self._printed_at = time.monotonic()

    def advance(self) -> None:
        self._finished += 1
        if time.monotonic() > self._printed_at + _LINE_EVERY_S:
            self._printed_at = time.monotonic()
            warn(f"{self._name}: {self._finished:,} of {self._jobs:,} jobs have finished")
