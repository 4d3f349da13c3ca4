"""`billet up`: a whole Billet on this machine."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from billet.connection import has_login, redacted, setting
from billet_services.cli.errors import Exit, command
from billet_services.cli.options import Decorator
from billet_services.cli.output.terminal import say, warn
from billet_services.embedded.data_folder import DEFAULT_DATA_DIR, RESTORED
from billet_services.embedded.errors import StartError
from billet_services.embedded.supervisor import (
    Running,
    Stopped,
    embedded_billet,
    raise_on_stop_signals,
)
from billet_services.embedded.watching import keep_running
from billet_services.embedded.web_servers import API, CONSOLE, WebServer, ports_for

DEFAULT_NATS_PORT = 4222
_POLL_INTERVAL_S = 1.0


def _port_option(server: WebServer) -> Decorator:
    return click.option(
        f"--{server.command}-port",
        type=click.IntRange(0, 65535),
        help=f"The loopback port of {server.title}; 0 takes any free one.  "
        f"[default: {server.default_port}]",
    )


@command
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_DATA_DIR,
    show_default=True,
    help="Where data and logs are kept.",
)
@click.option(
    "--nats-port",
    type=click.IntRange(0, 65535),
    help=f"The loopback port for clients; 0 takes any free one.  [default: {DEFAULT_NATS_PORT}]",
)
@_port_option(API)
@_port_option(CONSOLE)
@click.option("--no-web", is_flag=True, help="Serve neither the HTTP API nor the console.")
def up(
    data_dir: Path,
    nats_port: int | None,
    api_port: int | None,
    console_port: int | None,
    no_web: bool,
) -> None:
    """Run a whole Billet on this machine, until Ctrl-C.

    Starts Postgres and nats-server (downloading them if they are not installed), then the five
    services, the HTTP API and the console, and prints `ready` with their addresses. Whatever dies,
    or stops serving, is started again.

    To use servers that you already have, set BILLET_DATABASE_URL or BILLET_NATS_URL.
    """
    # A port on the command line asks for a server of our own, whatever the environment says.
    nats = (setting("BILLET_NATS_URL") or DEFAULT_NATS_PORT) if nats_port is None else nats_port
    if no_web and (api_port, console_port) != (None, None):
        raise click.UsageError("--no-web contradicts --api-port and --console-port; leave one out")
    web_ports = partial(
        ports_for,
        {} if no_web else {API: api_port, CONSOLE: console_port},
        has_login=isinstance(nats, str) and has_login(nats),
        warn=_notify,
    )
    own_postgres = setting("BILLET_DATABASE_URL") is None
    hold_back = []
    with contextlib.suppress(OSError):  # Starting up will report what is wrong with the folder.
        if own_postgres and (data_dir / RESTORED).exists():
            hold_back = ["pending-cleanup"]  # Its timers would act on the backup's old reports.
    raise_on_stop_signals()
    with (
        contextlib.suppress(Stopped),
        start_errors_in_full(),
        embedded_billet(
            data_dir, nats=nats, own_postgres=own_postgres, hold_back=hold_back, web_ports=web_ports
        ) as running,
    ):
        say(f"ready {redacted(running.nats_url)}")
        with contextlib.suppress(OSError):  # A caller may have read only the first line.
            for name, url in running.web_urls.items():
                say(f"{name} {url}")
        _notify(f"Logs are in {data_dir / 'logs'}. Ctrl-C stops it.")
        if running.held_back:
            _finish_restore(data_dir, running)
        keep_running(data_dir, [*running.children, *running.held_back], _notify)


def _finish_restore(folder: Path, running: Running) -> None:
    from billet_services.doctor.recovery import awaits_reports

    def have_reported() -> bool:
        assert running.database_url
        time.sleep(_POLL_INTERVAL_S)
        return not asyncio.run(awaits_reports(running.database_url))

    _notify("This folder was restored: timers wait until each paused pool's targets have reported.")
    keep_running(folder, running.children, _notify, until=have_reported)
    (folder / RESTORED).unlink(missing_ok=True)
    for service in running.held_back:
        service.launch()
    _notify("Timers run again.")


@contextlib.contextmanager
def start_errors_in_full() -> Iterator[None]:
    """A failed start quotes a log, so unlike other errors it takes several lines."""
    try:
        yield
    except StartError as error:
        for line in f"error: {error}".splitlines():
            warn(line)
        sys.exit(int(Exit.FAILED))


def _notify(line: str) -> None:
    # A terminal that has gone away is no reason to stop serving.
    with contextlib.suppress(OSError):
        warn(line)
