"""Runs the API: one socket, one NATS connection."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from billet import BilletError
from billet_runtime.telemetry import logs
from billet_services.api import limits
from billet_services.api.admission import ByToken, WithoutTokens
from billet_services.api.app import create_app
from billet_services.api.calls import Api
from billet_services.api.tokens import TokenFile
from billet_services.web.bus import Bus
from billet_services.web.hosts import is_loopback
from billet_services.web.serving import configured, listen, serve_until_signal, url_of

_HEADERS = [("cache-control", "no-store"), ("x-content-type-options", "nosniff")]
_IDLE_CONNECTION_S = 75
"""Longer than the 60 s of common proxies, so that they do not reuse a closing connection."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    host: str
    port: int
    tokens: Path | None
    no_tokens: bool
    allowed_hosts: tuple[str, ...]
    tls_cert: Path | None
    tls_key: Path | None
    nats_url: str | None
    timeout_s: float | None


class _BoundedProtocol(HttpToolsProtocol):
    """httptools would keep a request's headers in memory however long they grow."""

    _head_bytes: int | None = 0

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > limits.HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"the headers are over {limits.HEAD_BYTES // 1024} KiB")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()


async def serve(settings: Settings, on_listening: Callable[[str], None]) -> None:
    """Serve until SIGTERM or SIGINT. Raises `BilletError` for a setting that cannot be used."""
    logs.set_up("api")
    with listen(settings.host, settings.port) as listener:
        admission = _admission(settings, listener.getsockname()[0])
        async with Bus.open(settings.nats_url, "API") as bus:
            api = Api(bus, admission, settings.timeout_s)
            config = configured(
                create_app(api),
                http=_BoundedProtocol,
                headers=_HEADERS,
                proxy_headers=False,
                timeout_keep_alive=_IDLE_CONNECTION_S,
                ssl_certfile=settings.tls_cert,
                ssl_keyfile=settings.tls_key,
            )
            try:
                config.load()
            except OSError as error:
                raise BilletError(
                    f"cannot load --tls-cert with --tls-key ({error.strerror}); "
                    "give a certificate and its unencrypted key, both as PEM"
                ) from None
            gc.freeze()
            on_listening(url_of(listener, "https" if settings.tls_cert else "http"))
            await serve_until_signal(config, listener, api.stopping.set)


def _admission(settings: Settings, address: str) -> ByToken | WithoutTokens:
    if settings.tokens:
        return ByToken(TokenFile(settings.tokens))
    if not (is_loopback(address) or settings.no_tokens):
        raise BilletError(
            f"whoever reaches {address} could do everything; give --tokens FILE, which "
            "`billet token create` makes, or say that you mean it with --no-tokens"
        )
    names = frozenset(name.lower() for name in settings.allowed_hosts)
    return WithoutTokens(takes_any_address=settings.no_tokens, names=names)
