"""The security headers of every response, and the check of each request's Host header."""

from typing import Any

from litestar.types import ASGIApp

from billet_services.web.hosts import is_loopback, name_in

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = [
    ("content-security-policy", _POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
]
_WRONG_HOST = (
    b"This console listens on loopback, so it answers only to localhost and loopback addresses. "
    b"Open it by one of those, or have your proxy send one as the Host header.\n"
)


def loopback_only(app: ASGIApp) -> Any:
    """Prevents DNS rebinding, where a site points its own name at 127.0.0.1."""

    async def serve(scope: Any, receive: Any, send: Any) -> None:
        if is_loopback(name_in(dict(scope["headers"]).get(b"host", b"").decode("latin-1"))):
            await app(scope, receive, send)
        else:
            headers = [(b"content-type", b"text/plain")]
            await send({"type": "http.response.start", "status": 421, "headers": headers})
            await send({"type": "http.response.body", "body": _WRONG_HOST})

    return serve
