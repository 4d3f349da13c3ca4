"""Serving an ASGI application on one socket, until SIGTERM or SIGINT."""

import asyncio
import contextlib
import signal
import socket
from collections.abc import Callable, Iterator
from typing import Any

import uvicorn

from billet.errors import quoted
from billet_runtime.health import cannot_listen


class _Server(uvicorn.Server):
    on_stop: Callable[[], object]

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        # uvicorn would raise the signal again after its shutdown, and so not exit with 0.
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop, number)
        yield

    def _stop(self, number: int) -> None:
        self.on_stop()
        self.handle_exit(number, None)


def listen(host: str, port: int) -> socket.socket:
    """Raises `BilletError` if it cannot."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda one: one[0] != socket.AF_INET)
        return socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise cannot_listen(f"{quoted(host)}, port {port}", error, "--host or --port") from None


def url_of(listener: socket.socket, scheme: str = "http") -> str:
    address, port = listener.getsockname()[:2]
    return f"{scheme}://{f'[{address}]' if ':' in address else address}:{port}"


def configured(app: Any, **options: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=2,
        **options,
    )


async def serve_until_signal(
    config: uvicorn.Config, listener: socket.socket, on_stop: Callable[[], object] = lambda: None
) -> None:
    server = _Server(config)
    server.on_stop = on_stop
    await server.serve([listener])
