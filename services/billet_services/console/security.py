"""Checks each request's Host header, and adds security headers to each response."""

import ipaddress
from typing import Any
from urllib.parse import urlsplit

from litestar.types import ASGIApp

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]
_WRONG_HOST = (
    b"This console listens on loopback, so it answers only to localhost and loopback addresses. "
    b"Open it by one of those, or have your proxy send one as the Host header.\n"
)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("localhost", "localhost.")


def secured(app: ASGIApp, *, local_only: bool) -> Any:
    """`local_only` prevents DNS rebinding, where a site points its own name at 127.0.0.1."""

    async def serve(scope: Any, receive: Any, send: Any) -> None:
        async def send_with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        if local_only and not _names_loopback(dict(scope["headers"]).get(b"host", b"")):
            headers = [(b"content-type", b"text/plain")]
            await send_with_headers(
                {"type": "http.response.start", "status": 421, "headers": headers}
            )
            await send_with_headers({"type": "http.response.body", "body": _WRONG_HOST})
        else:
            await app(scope, receive, send_with_headers)

    return serve


def _names_loopback(header: bytes) -> bool:
    try:
        url = urlsplit(f"//{header.decode('ascii')}")
        return (
            url.netloc.encode() == header and b"@" not in header and is_loopback(url.hostname or "")
        )
    except ValueError:
        return False
