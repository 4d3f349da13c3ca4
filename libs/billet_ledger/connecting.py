"""Opens one connection to Postgres, on the first of a URL's hosts that suits."""

import random
import socket
import ssl
from typing import Any
from urllib.parse import urlencode

import asyncpg

from billet._transport.tls import client_context
from billet_ledger.database_url import DatabaseUrl, Host, malformed, read_url, unusable
from billet_ledger.errors import FAILURES, Misconfigured, Outage

_CONNECT_TIMEOUT_S = 5
_STATEMENT_TIMEOUT_S = 30
# The server is there, and objects to the login, the database, or a setting in the URL.
_REFUSALS = (
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.InsufficientPrivilegeError,
    asyncpg.UndefinedObjectError,
    asyncpg.InvalidParameterValueError,
    asyncpg.CantChangeRuntimeParamError,
    asyncpg.PostgresSyntaxError,
)
# As in libpq, a parameter has no effect on a system that lacks its option.
_TCP_OPTIONS = {
    "keepalives_idle": getattr(socket, "TCP_KEEPIDLE", getattr(socket, "TCP_KEEPALIVE", None)),
    "keepalives_interval": getattr(socket, "TCP_KEEPINTVL", None),
    "keepalives_count": getattr(socket, "TCP_KEEPCNT", None),
    "tcp_user_timeout": getattr(socket, "TCP_USER_TIMEOUT", None),
}

_unreachable: set[Host] = set()
"""These are tried last. Otherwise each new connection would wait for a silent host again."""


async def connect(
    url: str, name: str = "billet", *, statement_timeout_s: float | None = _STATEMENT_TIMEOUT_S
) -> "asyncpg.Connection[Any]":
    """One plain connection, whatever the schema. Raises `Outage` or `Misconfigured`.

    The URL is libpq's. No error repeats it.
    """
    database = read_url(url)
    failures: dict[Host, Exception] = {}
    for host, role in _attempts(database):
        try:
            connection = await _open(database, host, role, name, statement_timeout_s)
        except _REFUSALS as error:
            raise Misconfigured(f"Postgres refused: {error}; check BILLET_DATABASE_URL") from None
        except OSError as error:
            failures[host] = error
            _unreachable.add(host)
        except (ValueError, OverflowError) as error:
            raise _explain_bad_value(error) from None
        except FAILURES as error:
            failures[host] = error
        else:
            _unreachable.discard(host)
            if getattr(connection.get_settings(), "in_hot_standby", None) == "on":
                # The primary may be back by the next time, and must then have its turn.
                _unreachable.difference_update(database.hosts)
            return connection
    raise _explain_failures(database, failures)


def _attempts(database: DatabaseUrl) -> list[tuple[Host, str]]:
    """The hosts in the order to try them, each with the `target_session_attrs` to ask of it."""
    hosts = list(database.hosts)
    if database.in_random_order:
        random.shuffle(hosts)
    hosts.sort(key=lambda host: host in _unreachable)
    wanted = database.target_session_attrs
    roles = ["standby", "any"] if wanted == "prefer-standby" else [wanted]
    return [(host, role) for role in roles for host in hosts]


async def _open(
    database: DatabaseUrl, host: Host, role: str, name: str, statement_timeout_s: float | None
) -> "asyncpg.Connection[Any]":
    # asyncpg's timeout covers all the hosts that it is given, so it is given one at a time.
    timeout_s = database.numbers.get("connect_timeout", _CONNECT_TIMEOUT_S)
    parameters = database.for_asyncpg | {"target_session_attrs": role}
    uses_system_cas = parameters.get("sslrootcert") == "system"
    connection = await asyncpg.connect(
        f"postgresql://?{urlencode(parameters)}",
        host=host.name or None,
        port=host.port,
        ssl=_context_with_system_cas(parameters) if uses_system_cas else None,
        timeout=timeout_s if timeout_s > 0 else float("inf"),
        command_timeout=statement_timeout_s,
        max_cached_statement_lifetime=0,
        server_settings={"application_name": name},
    )
    try:
        _set_tcp_options(socket_of(connection), database.numbers)
    except BaseException:
        connection.terminate()
        raise
    return connection


def _context_with_system_cas(parameters: dict[str, str]) -> ssl.SSLContext:
    """asyncpg would take `system` for a file. Given a context, it ignores the other parameters."""
    context = client_context()
    context.set_alpn_protocols(["postgresql"])  # For `sslnegotiation=direct`.
    if revoked := parameters.get("sslcrl"):
        context.load_verify_locations(revoked)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    if certificate := parameters.get("sslcert"):
        password = parameters.get("sslpassword", "")
        context.load_cert_chain(certificate, parameters.get("sslkey"), password)
    if oldest := parameters.get("ssl_min_protocol_version"):
        context.minimum_version = ssl.TLSVersion[oldest.replace(".", "_")]
    if newest := parameters.get("ssl_max_protocol_version"):
        context.maximum_version = ssl.TLSVersion[newest.replace(".", "_")]
    return context


def socket_of(connection: Any) -> socket.socket:
    """asyncpg has no public way to a connection's socket."""
    found: socket.socket = connection._transport.get_extra_info("socket")
    return found


def _set_tcp_options(connected: socket.socket, numbers: dict[str, int]) -> None:
    if connected.family == socket.AF_UNIX:
        return
    connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, numbers.get("keepalives") != 0)
    for name, option in _TCP_OPTIONS.items():
        if option is not None and numbers.get(name, 0) > 0:  # Zero keeps the system's default.
            try:
                connected.setsockopt(socket.IPPROTO_TCP, option, numbers[name])
            except OSError:
                raise unusable(f"{name} is more than this system allows", "lower it") from None


def _explain_bad_value(error: Exception) -> Misconfigured:
    # asyncpg's messages may quote the password, so only those about TLS are passed on.
    if isinstance(error, asyncpg.ClientConfigurationError):
        cause = str(error).splitlines()[0]
        if "certificate" in cause:
            return unusable(cause, "set sslrootcert to the CA's file, or to `system`")
        if "direct TLS" in cause:
            return unusable(cause, "set sslmode to one of those, or remove sslnegotiation")
    return malformed()


def _explain_failures(
    database: DatabaseUrl, failures: dict[Host, Exception]
) -> Misconfigured | Outage:
    def cause_of(error: Exception) -> str:
        if isinstance(error, ssl.SSLCertVerificationError):
            return error.verify_message
        if isinstance(error, asyncpg.TargetServerAttributeNotMatched):
            return f"it does not match target_session_attrs={database.target_session_attrs}"
        return str(error) or "no answer"

    causes = "; ".join(
        f"{host}: {cause_of(error)}" if len(failures) > 1 else cause_of(error)
        for host, error in failures.items()
    )
    if all(isinstance(error, ssl.SSLCertVerificationError) for error in failures.values()):
        return Misconfigured(
            f"TLS with Postgres failed ({causes}); check the host and sslrootcert "
            "in BILLET_DATABASE_URL"
        )
    return Outage(
        f"cannot reach Postgres ({causes}); check that it runs, and the host and any TLS files "
        "in BILLET_DATABASE_URL"
    )
