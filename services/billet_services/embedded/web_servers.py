"""The HTTP API and the console, as `billet up` serves them beside the services."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from billet_services.embedded.child import Child
from billet_services.embedded.errors import StartError
from billet_services.embedded.ports import LOOPBACK, free_port, http_get
from billet_services.embedded.service import BILLET


@dataclass(frozen=True)
class WebServer:
    command: str
    """Its extra and its port's flag have the same name."""
    title: str
    default_port: int
    modules: tuple[str, ...]


API = WebServer("api", "the HTTP API", 8000, ("httptools", "litestar", "uvicorn"))
CONSOLE = WebServer("console", "the console", 8080, ("jinja2", "litestar", "uvicorn"))


def ports_for(
    asked: Mapping[WebServer, int | None], *, has_login: bool, warn: Callable[[str], None]
) -> dict[str, int]:
    """The port of each server that can run. Any other gets a warning, or raises if given a port."""
    ports = {}
    for server, port in asked.items():
        try:
            ports[server.command] = _port_for(server, port, has_login=has_login)
        except StartError as error:
            if port is not None:
                raise
            warn(f"warning: {server.title} is not served: {error}")
    return ports


def _port_for(server: WebServer, port: int | None, *, has_login: bool) -> int:
    flag = f"--{server.command}-port"
    if missing := next((name for name in server.modules if not find_spec(name)), None):
        raise StartError(
            f"{missing} is not installed. For it, run: pip install 'billet[{server.command}]'"
        )
    if has_login and port is None:
        raise StartError(
            f"it would lend the NATS login to every user of this machine. To serve it, give {flag}"
        )
    return free_port(server.default_port if port is None else port, flag=flag)


class WebProcess(Child):
    """One `billet api` or `billet console`, on loopback."""

    def __init__(self, command: str, port: int, folder: Path, env: Mapping[str, str]) -> None:
        super().__init__(command, folder)
        self._port, self._env = port, dict(env)

    def launch(self) -> None:
        self._spawn([*BILLET, self.name, f"--port={self._port}"], env={**os.environ, **self._env})

    def is_ready(self) -> bool:
        return http_get(f"{LOOPBACK}:{self._port}", "/readyz") is not None

    def serves(self) -> bool:
        return http_get(f"{LOOPBACK}:{self._port}", "/livez") is not None
