"""Calls to Proxmox's API, with errors that name the cause and the fix."""

import asyncio
import contextlib
import re
import ssl
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import httpx
import msgspec

from billet._transport.tls import client_context
from billet.errors import invalid, quoted
from billet_services.agents.proxmox.permissions import Permissions
from billet_services.agents.proxmox.resources import Resource
from billet_services.agents.snapshot import CollectionFailed

T = TypeVar("T")

_TOKEN = re.compile(r"[!-~]+=[!-~]+")
_NOT_OFFERED = (httpx.codes.FORBIDDEN, httpx.codes.NOT_FOUND, httpx.codes.NOT_IMPLEMENTED)


class Reply(msgspec.Struct, Generic[T]):
    data: T


class _Failure(msgspec.Struct):
    """The status line has the cause. Newer versions repeat it here."""

    message: str = ""
    errors: dict[str, str] = {}
    """For each parameter that is at fault."""


class Refused(CollectionFailed):
    """Proxmox answered with a status other than 200."""

    def __init__(self, call: str, status: int, words: str) -> None:
        super().__init__(f"{call} got {status}: {words}")
        self.status = status
        self.words = words


class NoAnswer(CollectionFailed):
    """The call may or may not have had its effect."""


class Api:
    """Raises `Rejected` for a bad setting, and `CollectionFailed` for a failed call.

    `urls` are hosts of one cluster. It keeps to one for as long as that answers.
    """

    def __init__(
        self, urls: Sequence[str], token: str, *, ca_file: Path | None, timeout_s: float
    ) -> None:
        self.timeout_s = timeout_s
        self._roots = deque(map(_api_root, urls))
        self._http = httpx.AsyncClient(
            headers={"Authorization": _authorization(token)},
            verify=_tls_context(ca_file),
            timeout=None,  # httpx times each read; `_call` bounds the whole call.
        )

    async def get(self, path: str, kind: type[Reply[T]]) -> T:
        for _ in range(len(self._roots) - 1):
            with contextlib.suppress(NoAnswer):
                return await self._call("GET", path, kind)
        return await self._call("GET", path, kind)

    async def get_if_offered(self, path: str, kind: type[Reply[T]]) -> T | None:
        """None if the token may not read it, or this version of Proxmox does not have it."""
        try:
            return await self.get(path, kind)
        except Refused as refusal:
            if refusal.status not in _NOT_OFFERED:
                raise
            return None

    async def resources(self) -> list[Resource]:
        return await self.get("cluster/resources", Reply[list[Resource]])

    async def permissions(self) -> Permissions:
        return await self.get("access/permissions", Reply[Permissions])

    async def post(self, path: str, form: Mapping[str, str], kind: type[Reply[T]]) -> T:
        """It is sent once, since one that got no answer may still have been carried out."""
        return await self._call("POST", path, kind, form)

    async def _call(
        self, method: str, path: str, kind: type[Reply[T]], form: Mapping[str, str] | None = None
    ) -> T:
        root = self._roots[0]
        call = f"{method} {root}{path}"
        try:
            async with asyncio.timeout(self.timeout_s):
                response = await self._http.request(method, f"{root}{path}", data=form)
        except (httpx.HTTPError, OSError) as error:
            if root == self._roots[0]:  # Another call may have turned to the next host already.
                self._roots.rotate(-1)
            if isinstance(error, TimeoutError):
                advice = "check the host, or raise --timeout"
                raise NoAnswer(f"{call} took over {self.timeout_s:g} s; {advice}") from None
            raise NoAnswer(f"{call} failed: {_unreachable(error)}") from error
        if response.status_code != httpx.codes.OK:
            raise Refused(call, response.status_code, _refusal(response))
        try:
            # Proxmox is written in Perl, and sometimes sends a number as a string.
            return msgspec.json.decode(response.content, type=kind, strict=False).data
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise CollectionFailed(f"{call} got no Proxmox reply ({error}); check --url") from error

    async def aclose(self) -> None:
        await self._http.aclose()


def _api_root(url: str) -> httpx.URL:
    advice = "write it like https://pve.example.com:8006"
    try:
        parsed = httpx.URL(url.strip())
    except httpx.InvalidURL:
        raise invalid(f"--url is not a URL; {advice}") from None
    if parsed.userinfo:
        raise invalid("--url must hold no user or password; set BILLET_PROXMOX_TOKEN instead")
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise invalid(f"--url is not a URL; {advice}")
    # People paste the browser's address, or the API's own.
    prefix = parsed.path.rstrip("/").removesuffix("/api2/json")
    return parsed.copy_with(path=f"{prefix}/api2/json/", query=None, fragment=None)


def _authorization(token: str) -> str:
    token = token.strip().removeprefix("PVEAPIToken=")
    if not _TOKEN.fullmatch(token):
        raise invalid(
            "BILLET_PROXMOX_TOKEN must hold an API token's ID and secret, like "
            "'billet@pve!agent=SECRET'"
        )
    return f"PVEAPIToken={token}"


def _tls_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return client_context(ca_file)
    except OSError as error:
        raise invalid(
            f"--ca-file {quoted(str(ca_file))} holds no PEM certificate ({error}); "
            "copy /etc/pve/pve-root-ca.pem from a host"
        ) from error


def _unreachable(error: Exception) -> str:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if cause:
        return (
            f"{error}; use the name that is in the certificate, and for Proxmox's own CA pass "
            "--ca-file with a copy of /etc/pve/pve-root-ca.pem"
        )
    return f"{str(error) or type(error).__name__}; check --url, and that the host is up"


def _refusal(response: httpx.Response) -> str:
    if response.status_code == httpx.codes.UNAUTHORIZED:
        return "Proxmox does not accept the token; check BILLET_PROXMOX_TOKEN, and its expiry"
    if response.is_redirect:
        return "the token is never sent on to another address; give the final one as --url"
    try:
        failure = msgspec.json.decode(response.content, type=_Failure)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        failure = _Failure()
    words = [failure.message or response.reason_phrase, *map(": ".join, failure.errors.items())]
    return quoted(" ".join(part.strip() for part in words), 300)
