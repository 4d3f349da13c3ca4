"""Runs the console: one socket, one NATS connection."""

from collections.abc import Callable

from billet_runtime.telemetry import logs
from billet_services.console.app import create_app
from billet_services.console.context import Sources
from billet_services.console.security import HEADERS, loopback_only
from billet_services.web.bus import Bus
from billet_services.web.hosts import is_loopback
from billet_services.web.serving import configured, listen, serve_until_signal, url_of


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
    with listen(host, port) as listener:
        async with Bus.open(nats_url, "console") as bus:
            app = create_app(Sources.on(bus), pool=pool, grafana_url=grafana_url)
            guarded = loopback_only(app) if is_loopback(listener.getsockname()[0]) else app
            on_listening(url_of(listener))
            await serve_until_signal(configured(guarded, headers=HEADERS), listener)
