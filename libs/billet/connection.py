"""The one place that opens NATS connections, for clients and services alike."""

import contextlib
import importlib.util
import logging
import os
import re
import ssl
from functools import partial
from pathlib import Path
from typing import Any

import nats.errors
from nats.aio.client import RawCredentials

from billet._transport.nats_client import INBOX_PREFIX as INBOX_PREFIX
from billet._transport.nats_client import Connection as Connection
from billet._transport.retry import retry
from billet._transport.tls import client_context
from billet.errors import BilletError, Forbidden, Unavailable

DEFAULT_URL = "nats://127.0.0.1:4222"

_RETRY_S = 0.5
_INBOX = re.compile(rf"{INBOX_PREFIX}[\w-]*(?:\.[\w-]+)*", re.ASCII)
_SEED = re.compile(r"SU[A-Z2-7]{56}")

_log = logging.getLogger(__name__)


async def connect(
    url: str | None = None, *, name: str = "billet", wait_for_server: bool = False
) -> Connection:
    """Connect to `url`, else BILLET_NATS_URL, else this machine. Commas separate several servers.

    Credentials, TLS and the inbox prefix come from the BILLET_NATS_* settings. Once open, the
    connection reconnects for ever. With no server it raises `Unavailable` at once, unless
    `wait_for_server` is set. Raises `Forbidden` for wrong credentials, and `BilletError` for a
    setting that cannot be used.
    """
    url = url or setting("BILLET_NATS_URL") or DEFAULT_URL
    _check_websockets(url)
    options = {**_credentials(), "tls": _tls(), "inbox_prefix": _inbox_prefix()}
    attempt = partial(_open, url, name, options)
    try:
        return await attempt()
    except Unavailable:
        if not wait_for_server:
            raise
    _log.warning("waiting for a NATS server at %s; `billet up` starts one", redacted(url))
    return await retry(attempt, Unavailable, pause_s=_RETRY_S)


def setting(name: str) -> str | None:
    """An environment variable, or the content of the file that `<name>_FILE` names."""
    value, path = os.environ.get(name), os.environ.get(f"{name}_FILE")
    if not path:
        return value or None
    if value:
        raise BilletError(f"both {name} and {name}_FILE are set; unset one")
    try:
        content = Path(path).read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise BilletError(f"cannot read {path}, which {name}_FILE names: {cause}") from None
    if not content:
        raise BilletError(f"{path}, which {name}_FILE names, is empty; put the value in it")
    return content


def redacted(url: str) -> str:
    """A URL, or several joined by commas, without user names, passwords and tokens."""
    # Split only where a new URL begins: a password may hold a comma.
    urls = re.split(r",\s*(?=\w+://)", url)
    return ",".join(re.sub(r"^(\w+://)?.*@", r"\1***@", one, flags=re.DOTALL) for one in urls)


def has_login(url: str) -> bool:
    """Whether a connection to this URL would prove who it is, by the URL or by the settings."""
    has_certificate = bool(os.environ.get("BILLET_NATS_TLS_CERT"))
    return "@" in url or has_certificate or any(_credentials().values())


def _is_websocket(url: str) -> bool:
    return url.strip().lower().startswith(("ws://", "wss://"))


def _check_websockets(url: str) -> None:
    are_websockets = [_is_websocket(server) for server in url.split(",")]
    if not any(are_websockets):
        return
    if not all(are_websockets):
        raise BilletError(
            f"{redacted(url)!r} mixes WebSocket URLs with others; "
            "give only ws:// and wss:// URLs, or only nats:// and tls:// URLs"
        )
    if not importlib.util.find_spec("aiohttp"):
        raise BilletError(
            f"{redacted(url)} is a WebSocket URL, which needs the package aiohttp; "
            "run `pip install aiohttp`, or give the server's nats:// or tls:// URL"
        )


async def _open(url: str, name: str, options: dict[str, Any]) -> Connection:
    connection = Connection()
    shown = redacted(url)
    is_open = False
    tls_failure: ssl.SSLError | None = None

    async def on_error(error: Exception) -> None:
        nonlocal tls_failure
        # For wss://, nats-py tells of a failed handshake only here, and raises "no servers".
        if not is_open and isinstance(error.__cause__, ssl.SSLError):
            tls_failure = error.__cause__
        # An outage is logged once, below, and not at every attempt to reconnect.
        if is_open and connection.is_connected and not isinstance(error, nats.errors.UnexpectedEOF):
            _log.warning("%s", error)

    async def on_disconnect() -> None:
        if connection.is_reconnecting:
            _log.warning("lost the connection to %s; reconnecting", shown)

    async def on_reconnect() -> None:
        _log.info("reconnected to %s", shown)

    try:
        await connection.connect(
            [server.strip() for server in url.split(",")],
            name=name,
            error_cb=on_error,
            disconnected_cb=on_disconnect,
            reconnected_cb=on_reconnect,
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            ping_interval=5,
            max_outstanding_pings=3,
            **options,
        )
        if not connection.is_connected:  # nats-py takes a hang-up in the handshake for success.
            raise ConnectionResetError
    except (OSError, ValueError, nats.errors.Error) as error:
        with contextlib.suppress(Exception):
            await connection.close()
        if isinstance(error, ConnectionError) and connection.wants_certificate:
            raise Forbidden(
                f"NATS at {shown} wants a client certificate that it trusts; "
                "check BILLET_NATS_TLS_CERT and _TLS_KEY"
            ) from None
        raise _explained(tls_failure or error, shown) from None
    # nats-py has one set of options for the first attempt and for all later ones.
    connection.options.update(
        allow_reconnect=True, max_reconnect_attempts=-1, reconnect_time_wait=_RETRY_S
    )
    is_open = True
    return connection


def _explained(error: Exception, url: str) -> BilletError:
    # nats-py has no class or code for a refused login or a bad URL, so tests pin its words.
    text = str(error).lower()
    if "authorization" in text or "authentication" in text:
        return Forbidden(
            f"NATS at {url} refused the credentials; check BILLET_NATS_USER and _PASSWORD, "
            "or _TOKEN, _NKEY or _CREDENTIALS"
        )
    if isinstance(error, ssl.SSLError):
        cause = getattr(error, "verify_message", None) or error.reason
        return BilletError(
            f"TLS with {url} failed ({cause}); check BILLET_NATS_TLS_CA, _TLS_CERT and _TLS_KEY"
        )
    if isinstance(error, nats.errors.SecureConnWantedError):
        return BilletError(f"NATS at {url} offers no TLS; turn it on there, or do not ask for it")
    if "connect url" in text or isinstance(error, ValueError):
        return BilletError(f"{url!r} is not a NATS URL; write it like {DEFAULT_URL}")
    if _is_websocket(url):
        return Unavailable(
            f"no NATS server answers by WebSocket at {url}; "
            "check that it runs, and that this is the port in its `websocket` block"
        )
    return Unavailable(
        f"no NATS server answers at {url}; start one with `billet up`, or set BILLET_NATS_URL"
    )


def _credentials() -> dict[str, Any]:
    user, password = setting("BILLET_NATS_USER"), setting("BILLET_NATS_PASSWORD")
    if (user is None) != (password is None):
        raise BilletError("BILLET_NATS_USER and BILLET_NATS_PASSWORD go together; set both")
    found: dict[str, Any] = {"user": user, "password": password}
    found["token"] = setting("BILLET_NATS_TOKEN")
    if seed := setting("BILLET_NATS_NKEY"):
        found["nkeys_seed_str"] = _seed_in(seed, "BILLET_NATS_NKEY")
    if credentials := setting("BILLET_NATS_CREDENTIALS"):
        # nats-py spins for ever on a file without this line, and misreads CRLF.
        if "BEGIN NATS USER JWT" not in credentials or "BEGIN USER NKEY SEED" not in credentials:
            raise BilletError(
                "BILLET_NATS_CREDENTIALS holds no user JWT and seed; "
                "set BILLET_NATS_CREDENTIALS_FILE to the path of a .creds file"
            )
        _seed_in(credentials, "BILLET_NATS_CREDENTIALS")
        found["user_credentials"] = RawCredentials("\n".join([*credentials.splitlines(), ""]))
    return found


def _seed_in(text: str, name: str) -> str:
    for line in text.splitlines():
        if _SEED.fullmatch(seed := line.strip()):
            return seed
    raise BilletError(f"{name} holds no user's NKey seed; give the 58 characters that start SU")


def _tls() -> ssl.SSLContext | None:
    ca, cert, key = (os.environ.get(f"BILLET_NATS_TLS_{part}") for part in ("CA", "CERT", "KEY"))
    if key and not cert:
        raise BilletError("BILLET_NATS_TLS_KEY needs its certificate; set BILLET_NATS_TLS_CERT")
    if not ca and not cert:
        return None
    at_fault = f"BILLET_NATS_TLS_CA ({ca})"
    try:
        context = client_context(ca or None)
        if cert:
            at_fault = f"BILLET_NATS_TLS_CERT ({cert}) with BILLET_NATS_TLS_KEY ({key})"
            # An empty password, so that an encrypted key fails instead of prompting.
            context.load_cert_chain(cert, key or None, password="")
    except OSError as error:
        # A key pasted in place of its path must not be echoed.
        at_fault = re.sub(r"\([^()]*-----[^()]*\)", "(not a path)", at_fault)
        raise BilletError(
            f"cannot load {at_fault}: {error.strerror}; give the path of a PEM file"
        ) from None
    return context


def _inbox_prefix() -> str:
    prefix = os.environ.get("BILLET_NATS_INBOX_PREFIX") or INBOX_PREFIX
    if not _INBOX.fullmatch(prefix):
        raise BilletError(
            f"BILLET_NATS_INBOX_PREFIX is {prefix!r}, but Billet replies only to subjects that "
            f"start with {INBOX_PREFIX}; write it like {INBOX_PREFIX}.agent-1"
        )
    return prefix
