"""Reads a Postgres URL as libpq does. Each of libpq's parameters is honoured, or refused by name.

asyncpg knows only some of them, and sends the rest to the server as settings, which it refuses.
No error here repeats a value, because a badly written password can end up in any part of a URL.
"""

import configparser
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from billet_ledger.errors import Misconfigured

_URL = re.compile(
    r"postgres(?:ql)?://(?:(?P<user>[^:@/?#]*)(?::(?P<password>[^@/?#]*))?@)?(?P<hosts>[^@/?#]*)"
    r"(?:/(?P<dbname>[^?#]*))?(?:\?(?P<query>[^#]*))?(?:#.*)?",
    re.IGNORECASE,
)
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:\[\]]*))(?::(?P<port>[^:]*))?")
_INTEGER = re.compile(r"\s*[-+]?[0-9]{1,9}\s*")
_DEFAULT_PORT = "5432"

# asyncpg reads the variables for the user, the password, the database and the TLS files itself.
_ENVIRONMENT = {
    "host": "PGHOST",
    "port": "PGPORT",
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
    "sslcert": "PGSSLCERT",
    "sslkey": "PGSSLKEY",
    "sslcrl": "PGSSLCRL",
    "ssl_min_protocol_version": "PGSSLMINPROTOCOLVERSION",
    "ssl_max_protocol_version": "PGSSLMAXPROTOCOLVERSION",
    "target_session_attrs": "PGTARGETSESSIONATTRS",
}

_NUMBERS = (
    "connect_timeout",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_count",
    "tcp_user_timeout",
)
_TLS_VERSIONS = ("TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3")
_CHOICES = {
    "sslmode": ("disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
    "sslnegotiation": ("postgres", "direct"),
    "ssl_min_protocol_version": _TLS_VERSIONS,
    "ssl_max_protocol_version": _TLS_VERSIONS,
    "gsslib": ("gssapi", "sspi"),
    "load_balance_hosts": ("disable", "random"),
    "target_session_attrs": (
        "any",
        "read-write",
        "read-only",
        "primary",
        "standby",
        "prefer-standby",
    ),
}

# Billet names its own sessions, which the doctor looks for, and its text is always UTF-8. No
# Postgres that it supports compresses TLS.
_NO_EFFECT = ("application_name", "fallback_application_name", "client_encoding", "sslcompression")


class _Lacking(NamedTuple):
    """A feature that asyncpg lacks."""

    fix: str
    allowed: tuple[str, ...] = ()
    """The values that do not ask for the feature."""


_VERIFY_INSTEAD = "remove it, and have the server verified with sslmode=verify-full"
_LOG_IN_INSTEAD = "remove it, and log in with a password or a client certificate"
_LACKING = {
    "channel_binding": _Lacking(_VERIFY_INSTEAD, ("disable", "prefer")),
    "require_auth": _Lacking(_VERIFY_INSTEAD),
    "requirepeer": _Lacking("remove it, and let only Postgres write to its socket's folder"),
    "gssencmode": _Lacking("remove it, and encrypt with sslmode", ("disable", "prefer")),
    "gssdelegation": _Lacking("remove it", ("0",)),
    "sslcertmode": _Lacking("remove it, and give sslcert only if it is to be sent", ("allow",)),
    "sslcrldir": _Lacking("join the folder's lists in one file, and give that as sslcrl"),
    "sslsni": _Lacking("remove it, or give the host by its address", ("1",)),
    "sslkeylogfile": _Lacking("remove it, and set the variable SSLKEYLOGFILE"),
    "min_protocol_version": _Lacking("remove it", ("3.0",)),
    "max_protocol_version": _Lacking("remove it", ("3.0", "3.2", "latest")),
    "replication": _Lacking("remove it", ("0", "false", "no", "off")),
    "scram_client_key": _Lacking(_LOG_IN_INSTEAD),
    "scram_server_key": _Lacking(_LOG_IN_INSTEAD),
    "oauth_issuer": _Lacking(_LOG_IN_INSTEAD),
    "oauth_client_id": _Lacking(_LOG_IN_INSTEAD),
    "oauth_client_secret": _Lacking(_LOG_IN_INSTEAD),
    "oauth_scope": _Lacking(_LOG_IN_INSTEAD),
}


class Host(NamedTuple):
    name: str
    """A name, an address or a socket's folder. If empty, the usual places on this machine."""
    port: int

    def __str__(self) -> str:
        return f"{self.name or 'this machine'} port {self.port}"


@dataclass(frozen=True, repr=False)
class DatabaseUrl:
    hosts: list[Host]
    in_random_order: bool
    target_session_attrs: str
    numbers: dict[str, int]
    """Those of `connect_timeout`, the keepalives and `tcp_user_timeout` that were given."""
    for_asyncpg: dict[str, str]
    """The login, TLS, `options`, and names that libpq does not know, which are server settings."""


def read_url(url: str) -> DatabaseUrl:
    """What the URL says, then its service, then the PG* variables. Raises `Misconfigured`."""
    given = _parameters_in(url)
    given = _parameters_of_service(given) | given
    parameters = {name: os.environ.get(variable, "") for name, variable in _ENVIRONMENT.items()}
    parameters = {name: value for name, value in (parameters | given).items() if value}
    _check_values(parameters)
    hosts = _hosts(parameters)
    if parameters.get("sslrootcert") == "system" and not _are_sockets(hosts):
        _require_full_verification(parameters)
    if {"host", "hostaddr"} <= parameters.keys() and parameters.get("sslmode") == "verify-full":
        raise unusable(
            "with sslmode=verify-full, Billet cannot take both host and hostaddr",
            "remove hostaddr, and make the host's name resolve to that address",
        )
    for name in ("host", "hostaddr", "port", "service", "servicefile", *_NO_EFFECT, *_LACKING):
        parameters.pop(name, None)
    return DatabaseUrl(
        hosts,
        in_random_order=parameters.pop("load_balance_hosts", None) == "random",
        target_session_attrs=parameters.pop("target_session_attrs", "any"),
        numbers={name: int(parameters.pop(name)) for name in _NUMBERS if name in parameters},
        for_asyncpg=parameters,
    )


def unusable(cause: str, fix: str) -> Misconfigured:
    return Misconfigured(f"BILLET_DATABASE_URL cannot be used: {cause}; {fix}")


def malformed(cause: str = "it is not a Postgres URL") -> Misconfigured:
    return unusable(
        cause,
        "write it like postgresql://user:password@host:5432/billet, "
        "with special characters percent-encoded",
    )


def _parameters_in(url: str) -> dict[str, str]:
    if not (parts := _URL.fullmatch(url)) or "\0" in unquote(url):
        raise malformed()
    found = {name: unquote(parts[name] or "") for name in ("user", "password", "dbname")}
    hosts = [_split_port(host) for host in parts["hosts"].split(",")]
    if not all(_is_port(port) for _, port in hosts if port):
        raise malformed()
    found["host"] = ",".join(unquote(name) for name, _ in hosts)
    if any(port for _, port in hosts):
        found["port"] = ",".join(port for _, port in hosts)
    try:
        query = parse_qsl(parts["query"] or "", strict_parsing=True)
    except ValueError:
        raise malformed() from None
    found |= dict(_in_usual_spelling(name, value) for name, value in query)
    return {name: value for name, value in found.items() if value}


def _parameters_of_service(given: dict[str, str]) -> dict[str, str]:
    if not (service := given.get("service")):
        return {}
    own_file = given.get("servicefile") or os.environ.get("PGSERVICEFILE") or "~/.pg_service.conf"
    files = [Path(own_file)]
    if folder := os.environ.get("PGSYSCONFDIR"):
        files.append(Path(folder, "pg_service.conf"))
    for file in files:
        services = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            services.read(file.expanduser())
        except (configparser.Error, UnicodeError, RuntimeError):
            raise unusable(
                "the file of its service cannot be read",
                "write a [name] line for each service, and a name=value line for each parameter",
            ) from None
        if services.has_section(service):
            return dict(_in_usual_spelling(*pair) for pair in services[service].items())
    raise unusable("its service is not defined", "add it to ~/.pg_service.conf or PGSERVICEFILE")


def _in_usual_spelling(name: str, value: str) -> tuple[str, str]:
    """libpq and asyncpg each take some other spellings."""
    match name, value:
        case ("ssl", "true") | ("requiressl", "1"):
            return "sslmode", "require"
        case "requiressl", _:
            return "sslmode", "prefer"
        case "database", _:
            return "dbname", value
        case "sslmode", _:
            return name, value.replace("_", "-")
        case (("ssl_min_protocol_version" | "ssl_max_protocol_version"), _):
            return name, value.replace("_", ".")
    return name, value


def _check_values(parameters: dict[str, str]) -> None:
    for name, value in parameters.items():
        if name in _NUMBERS and not _INTEGER.fullmatch(value):
            raise unusable(f"{name} is not a whole number", "write it in digits, with no unit")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise unusable(f"{name} has an unknown value", f"use {_one_of(_CHOICES[name])}")
        if (lacking := _LACKING.get(name)) and value not in lacking.allowed:
            if lacking.allowed:
                raise unusable(f"{name} can only be {_one_of(lacking.allowed)}", lacking.fix)
            raise unusable(f"Billet does not support {name}", lacking.fix)


def _one_of(values: tuple[str, ...]) -> str:
    return f"{', '.join(values[:-1])} or {values[-1]}" if len(values) > 1 else values[0]


def _require_full_verification(parameters: dict[str, str]) -> None:
    # Anyone can get a certificate from a public CA, so it proves nothing without its name.
    if parameters.setdefault("sslmode", "verify-full") != "verify-full":
        raise unusable(
            "sslrootcert=system needs the server's name checked", "use sslmode=verify-full"
        )


def _hosts(parameters: dict[str, str]) -> list[Host]:
    names = parameters.get("host", "").split(",")
    if "hostaddr" in parameters:
        addresses = parameters["hostaddr"].split(",")
        if "host" not in parameters:
            names = addresses
        elif len(addresses) != len(names):
            raise unusable("host and hostaddr differ in length", "give an address for each host")
        names = [address or name for address, name in zip(addresses, names, strict=True)]
    ports = parameters.get("port", "").split(",")
    if len(ports) == 1:
        ports *= len(names)
    if len(ports) != len(names):
        raise unusable("host and port differ in length", "give one port, or one for each host")
    return [_host(name, port) for name, port in zip(names, ports, strict=True)]


def _host(name: str, port: str) -> Host:
    if name.startswith("@"):
        raise unusable("its host is an abstract socket", "give the folder of a socket file")
    name, own_port = _split_port(name)  # asyncpg also takes `host=name:port`.
    port = own_port or port or _DEFAULT_PORT
    if not _is_port(port):
        raise unusable("its port is not a number from 1 to 65535", "correct it")
    return Host(name, int(port))


def _split_port(host: str) -> tuple[str, str]:
    """The name, and the port or "". A socket's folder or a bare IPv6 address has no port."""
    if host.startswith("/") or not (parts := _HOST_AND_PORT.fullmatch(host)):
        return host, ""
    return parts["ipv6"] or parts["name"], parts["port"] or ""


def _is_port(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text)) and 0 < int(text) < 65536


def _are_sockets(hosts: list[Host]) -> bool:
    return all(host.name.startswith("/") for host in hosts)
