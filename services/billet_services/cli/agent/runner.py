"""The options that the agents share, and the three ways to run one: dry, once and for ever."""

import asyncio
import functools
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

import click
import msgspec

import billet
from billet import subjects
from billet._transport.sender import encoded
from billet_runtime.telemetry import logs
from billet_scheduling.messages import read_message
from billet_services.agents.reporting import Collector, Reporter
from billet_services.cli.errors import Exit
from billet_services.cli.long_running import until_a_signal
from billet_services.cli.options import (
    POSITIVE_SECONDS,
    Callback,
    call_timeout_option,
    nats_option,
    pairs,
    pool_option,
)
from billet_services.cli.output.terminal import print_json, warn
from billet_services.formatting import printable


class Listener(Protocol):
    """A task that an agent runs beside its reports, such as answering probes."""

    is_listening: bool

    async def run(self) -> None: ...


@dataclass(frozen=True)
class Runner:
    pool: str
    nats_url: str | None
    labels: dict[str, str]
    interval_s: float
    timeout_s: float
    once: bool
    dry_run: bool

    async def run(
        self,
        name: str,
        collector: Collector,
        listener: Callable[[billet.Client], Listener] | None = None,
    ) -> Exit:
        reporter = Reporter(collector, self.labels)
        if not (self.once or self.dry_run):
            await self._serve(name, reporter, listener)
            return Exit.OK
        logging.basicConfig(handlers=[_StderrHandler()], level=logging.WARNING, force=True)
        if self.dry_run:
            reports = await reporter.collect()
            for target, report in reports.items():
                # With all its fields, in the form that `billet apply` takes.
                fields = msgspec.structs.asdict(report)
                print_json({"type": "capacity.reported", "target": target} | fields)
        else:
            async with self._connect(name) as client:
                reports = await reporter.report(client)
            sent = (f"{t}{'' if r.current else ' (not current)'}" for t, r in reports.items())
            warn(f"reported {', '.join(sent) or 'nothing'} to the pool {self.pool}")
        return Exit.OK if any(report.current for report in reports.values()) else Exit.FAILED

    async def _serve(
        self, name: str, reporter: Reporter, listen: Callable[[billet.Client], Listener] | None
    ) -> None:
        """Report until SIGTERM or SIGINT. An agent keeps no state, so it can stop at once."""
        listener: Listener | None = None

        async def work() -> None:
            nonlocal listener
            async with self._connect(name) as client, asyncio.TaskGroup() as tasks:
                if listen:
                    listener = listen(client)
                    tasks.create_task(listener.run())
                await reporter.run(client, self.interval_s)

        def is_ready() -> bool:
            return reporter.is_reporting and (listener is None or listener.is_listening)

        logs.set_up(name)
        await until_a_signal(work(), is_ready)

    def _connect(self, name: str) -> AbstractAsyncContextManager[billet.Client]:
        return billet.connect(
            self.nats_url,
            pool=self.pool,
            name=f"billet-{name}",
            timeout_s=self.timeout_s,
            wait_for_server=not self.once,
        )


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(f"{record.levelname.lower()}: {logs.without_secrets(record.getMessage())}")


def _labels(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> object:
    """Check the labels as Billet will, since a bad one would get every report rejected."""
    labels = pairs(context, option, given)
    trial = billet.CapacityReported(observed_at=datetime.now(UTC), labels=labels)
    try:
        read_message(subjects.report("any", "any"), encoded(trial))
    except billet.Rejected as rejection:
        raise click.BadParameter(printable(rejection)) from None
    return labels


def runner_options(function: Callback) -> Callback:
    """Add the shared options, and pass them as one `runner`."""

    @click.option(
        "--label",
        "labels",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_labels,
        help="A label for selectors to match, on every report. Repeatable.",
    )
    @click.option(
        "--interval",
        "interval_s",
        type=POSITIVE_SECONDS,
        default="30s",
        show_default=True,
        help="How often to report.",
    )
    @call_timeout_option("How long any one call may take, to the fleet or to Billet.")
    @click.option("--once", is_flag=True, help="Report once, and exit: with 1 if none is current.")
    @click.option("--dry-run", is_flag=True, help="As --once, but print JSON and send nothing.")
    @pool_option
    @nats_option
    @functools.wraps(function)
    def with_runner(**given: Any) -> Any:
        runner = Runner(**{name: given.pop(name) for name in Runner.__dataclass_fields__})
        return function(runner=runner, **given)

    return with_runner
