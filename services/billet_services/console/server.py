"""Runs the console: one socket, one NATS connection."""

import asyncio
import contextlib
import signal
import socket
from collections.abc import Callable, Iterator

import uvicorn

from billet.errors import quoted
from billet_runtime.health import cannot_listen
from billet_runtime.telemetry import logs
from billet_services.console.app import create_app
from billet_services.console.query_cache import QueryCache
from billet_services.console.security import HEADERS, is_loopback, loopback_only


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        # uvicorn would raise the signal again after its shutdown, and so not exit with 0.
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.handle_exit, number, None)
        yield


async def serve(
    host: str,
    port: int,
    *,
    pool: str,
    nats_url: str | None,
    grafana_url: str,
    on_listening: Callable[[str], None],
) -> None:
    """Serve until SIGTERM or SIGINT, with or without a Billet to show.

    Raises `BilletError` if it cannot listen, or if a NATS setting is wrong.
    """
    logs.set_up("console")
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        async with QueryCache.open(nats_url) as cache:
            app = create_app(cache, pool=pool, grafana_url=grafana_url)
            config = uvicorn.Config(
                loopback_only(app) if is_loopback(address) else app,
                headers=HEADERS,
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=2,
            )
            on_listening(f"http://{f'[{address}]' if ':' in address else address}:{port}")
            await _Server(config).serve([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda one: one[0] != socket.AF_INET)
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise cannot_listen(f"{quoted(host)}, port {port}", error, "--host or --port") from None
