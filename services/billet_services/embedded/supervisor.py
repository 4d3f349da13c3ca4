"""Starts the servers, the five services and the web servers in order, and stops them."""

import contextlib
import os
import signal
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from billet_services.embedded.child import Child, stop_all
from billet_services.embedded.data_folder import Urls, locked_folder, record_urls
from billet_services.embedded.disk import naming_a_full_disk
from billet_services.embedded.nats_server import NatsServer
from billet_services.embedded.ports import LOOPBACK
from billet_services.embedded.postgres import Postgres
from billet_services.embedded.service import SERVICES, Migration, Service
from billet_services.embedded.web_servers import WebProcess


@dataclass(frozen=True)
class Running:
    nats_url: str
    database_url: str | None
    """None if the services find it in the environment."""
    children: list[Child]
    held_back: list[Child]
    """The caller launches these. They stop with the rest."""
    web_urls: dict[str, str]


@contextlib.contextmanager
def embedded_billet(
    folder: Path,
    *,
    nats: int | str,
    own_postgres: bool = True,
    hold_back: Collection[str] = (),
    web_ports: Callable[[], Mapping[str, int]] = dict,
) -> Iterator[Running]:
    """A Billet that is ready for work, until the block ends.

    `nats` is the port for a nats-server of its own (0: any), or the URL of an existing one.
    Without `own_postgres`, the services find their database in the environment.
    `web_ports` gives the port of `api` and of `console`, for those that are to be served.
    """
    folder = folder.absolute()
    with naming_a_full_disk(folder), locked_folder(folder), contextlib.ExitStack() as stack:
        ports = web_ports()  # After the lock, so that a second `billet up` is told of that first.
        env: dict[str, str] = {}
        servers: list[Child] = []
        if isinstance(nats, str):
            env["BILLET_NATS_URL"] = nats
        else:
            _unset_settings("BILLET_NATS_")
            servers.append(bus := NatsServer(folder, port=nats))
            stack.callback(bus.stop)
            bus.start()
            env["BILLET_NATS_URL"] = bus.url
        if own_postgres:
            _unset_settings("BILLET_DATABASE_")
            servers.append(postgres := Postgres(folder))
            stack.callback(postgres.close)
            postgres.start()
            env["BILLET_DATABASE_URL"] = postgres.url
        own_bus = None if isinstance(nats, str) else env["BILLET_NATS_URL"]
        record_urls(folder, Urls(env.get("BILLET_DATABASE_URL"), own_bus))

        services: list[Child] = [Service(name, folder, env) for name in SERVICES]
        bus_env = {"BILLET_NATS_URL": env["BILLET_NATS_URL"]}
        services += [WebProcess(name, port, folder, bus_env) for name, port in ports.items()]
        migration = Migration(folder, env)
        stack.callback(stop_all, [migration, *services])
        for service in services:
            service.stop_leftover()
        migration.start()
        started = [service for service in services if service.name not in hold_back]
        for service in started:
            service.launch()
        for service in started:
            service.wait_ready()
        yield Running(
            env["BILLET_NATS_URL"],
            env.get("BILLET_DATABASE_URL"),
            children=[*servers, *started],
            held_back=[service for service in services if service.name in hold_back],
            web_urls={name: f"http://{LOOPBACK}:{port}" for name, port in ports.items()},
        )


class Stopped(KeyboardInterrupt):
    """The user, or the system, asked this process to stop. asyncio lets this base class through."""


def raise_on_stop_signals() -> None:
    """Turn SIGINT, SIGTERM and SIGHUP into `Stopped`, once, so that blocks unwind in order."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # It is ignored under `nohup`.
        numbers.append(signal.SIGHUP)

    def stop(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise Stopped

    for number in numbers:
        signal.signal(number, stop)


def _unset_settings(prefix: str) -> None:
    """Credentials for some outside server must not be tried on a server of our own."""
    for name in list(os.environ):
        if name.startswith(prefix) and name != "BILLET_NATS_SERVER_BIN":
            del os.environ[name]
