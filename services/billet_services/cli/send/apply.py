"""`billet apply`: send a file of messages."""

import contextlib
import itertools
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from datetime import UTC, datetime

import click

import billet
from billet.subjects import workload_key
from billet_services.cli.errors import Exit
from billet_services.cli.files.messages import Entry, read_files
from billet_services.cli.files.pruning import (
    Pruning,
    ask_what_to_prune,
    check_as_configuration,
    check_that_nothing_moves,
)
from billet_services.cli.options import Options, client_command, files_option, prune_option
from billet_services.cli.output.event_lines import print_event
from billet_services.cli.output.terminal import say, warn
from billet_services.cli.output.warnings import check_for_slips
from billet_services.formatting import counted, tally
from billet_services.wording.workloads import headline, phase_counts

_LONG_FILE = 200
"""Past this many messages, progress takes the place of a line for each answer."""


@client_command
@files_option(required=True)
@prune_option
def apply(paths: tuple[str, ...], prune: bool, options: Options) -> object:
    """Send the messages in a file, in order.

    Each is a message of the wire contract. A report also names its `target`, and a missing
    `observed_at` is now. The whole file is checked before any of it is sent. A workload that has
    to wait is no failure; a rejected or unanswered message is.

    --prune never forces, touches no workload, and removes no target. `billet diff` shows what
    would change.

    \b
      type: capacity.reported
      target: pve-1
      capacity: {cpu: 16, memory: 64Gi}
      ---
      type: workload.requested
      workload: vm-1
      resources: {cpu: 2, memory: 4Gi}
    """
    entries = read_files(paths, options.pool)
    if prune:
        check_as_configuration(entries, prune=True)
    return _apply(entries, prune, options)


async def _apply(entries: list[Entry], prune: bool, options: Options) -> Exit:
    async with options.connect() as client:
        pruning = await ask_what_to_prune(client, entries) if prune else Pruning()
        await check_that_nothing_moves(client, entries, pruning)
        sending = _Sending(client, len(pruning.around(entries)), as_json=options.json)
        await sending.send([*pruning.first, *entries])
        if sending.rejected and pruning.last:
            # What was rejected may be the very queue that was to replace one of these.
            warn("error: pruning was left out, since a message was rejected; put that right first")
        else:
            await sending.send(list(pruning.last))
        if not options.json:
            await sending.sum_up()
        has_settings = any(not hasattr(entry.message, "workload") for entry in entries)
        await check_for_slips(client, sending.phases, settings=has_settings)
    return Exit.FAILED if sending.rejected else Exit.OK


class _Sending:
    """Sends messages, and prints and counts their answers."""

    def __init__(self, client: billet.Client, total: int, *, as_json: bool) -> None:
        self.rejected = 0
        self.phases: dict[str, str] = {}
        self._changes: Counter[str] = Counter()
        self._client = client
        self._as_json = as_json
        self._is_quiet = total > _LONG_FILE
        self._progress = _Progress(total)

    async def send(self, entries: list[Entry]) -> None:
        progress, done_before = self._progress, self._progress.done
        try:
            async for answer in _answers(self._client, entries):
                self._take(answer, entries[progress.done - done_before])
                progress.advance()
        except billet.Unavailable as error:
            raise billet.Unavailable(
                f"{entries[progress.done - done_before].where}: {error}. "
                f"The {counted(progress.done, 'message')} before it had an answer."
            ) from None
        finally:
            progress.clear()

    def _take(self, answer: billet.AnyEvent, entry: Entry) -> None:
        if isinstance(answer, billet.InputRejected):
            self.rejected += 1
            self._progress.clear()
            warn(f"error: {entry.where}: {answer.message} ({answer.reason})")
        elif isinstance(answer, billet.WorkloadEvent):
            self.phases[workload_key(answer.workload)] = answer.phase
        elif isinstance(answer, billet.ConfigApplied) and answer.change:
            self._changes[answer.change] += 1
        if self._as_json or not (self._is_quiet or isinstance(answer, billet.InputRejected)):
            print_event(answer, as_json=self._as_json)

    async def sum_up(self) -> None:
        if self._is_quiet and self._changes:
            say(f"configuration: {tally(self._changes)}")
        counts = await _catch_up(self._client, self.phases, is_quiet=self._is_quiet)
        say(_summary(self._progress.done, self.rejected, counts))


async def _answers(client: billet.Client, entries: list[Entry]) -> AsyncIterator[billet.AnyEvent]:
    # An undated report gets its time as it is sent, so that it is later than the messages above it.
    for _, run in itertools.groupby(entries, key=lambda entry: entry.target is None):
        now = datetime.now(UTC)
        messages = (_addressed(entry.dated(now)) for entry in run)
        async with contextlib.aclosing(client.send_all(messages)) as answers:
            async for answer in answers:
                yield answer


def _addressed(entry: Entry) -> billet.Message | tuple[str, billet.CapacityReported]:
    if isinstance(entry.message, billet.CapacityReported) and entry.target is not None:
        return entry.target, entry.message
    return entry.message


async def _catch_up(
    client: billet.Client, answered: dict[str, str], *, is_quiet: bool
) -> Counter[str]:
    """Count the workloads by where they stand now, and print each whose phase has changed.

    A later message can outdate an answer: a gang's first members wait until its last one comes.
    """
    if not answered:
        return Counter()
    try:
        found = await client.find(workloads=answered, limit=0 if is_quiet else None)
    except billet.BilletError as error:
        warn(f"warning: cannot check whether a workload has changed since its answer: {error}")
        return Counter(answered.values())
    for row in found.workloads:
        if row.phase != answered[workload_key(row.workload)]:
            say(headline(row))
    return phase_counts(found) + Counter(released=len(answered) - found.total)


def _summary(total: int, rejected: int, phases: Counter[str]) -> str:
    line = f"{counted(total - rejected, 'message')} applied"
    line += f", {rejected:,} rejected" if rejected else ""
    return f"{line}; workloads as answered: {tally(phases)}" if phases else line


class _Progress:
    """Progress on standard error: one redrawn line on a terminal, or else a line every 10%."""

    def __init__(self, total: int) -> None:
        self.done = 0
        self._total = total
        self._is_terminal = sys.stderr.isatty()
        self._drawn_at: float | None = None

    def advance(self) -> None:
        self.done += 1
        if self._total <= _LONG_FILE:
            return
        if not self._is_terminal:
            if self.done * 10 // self._total > (self.done - 1) * 10 // self._total:
                warn(self._line())
        elif self._drawn_at is None or time.monotonic() - self._drawn_at > 0.1:
            self._drawn_at = time.monotonic()
            click.echo(f"{self._line()}\r", err=True, nl=False)

    def clear(self) -> None:
        if self._drawn_at is not None:
            self._drawn_at = None
            click.echo("\x1b[K", err=True, nl=False)

    def _line(self) -> str:
        return f"{self.done:,} of {self._total:,} answered ({self.done * 100 // self._total}%)"
