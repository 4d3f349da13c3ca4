"""Calls to a Kubernetes API server, each with a deadline.

Replies are decoded straight into the few fields that the caller reads, because whole pods would
cost several times the time and the memory.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, Generic, TypeVar

import httpx2
import msgspec

from billet.errors import Rejected, invalid, quoted
from billet_services.agents.kubernetes.connection import Connection
from billet_services.agents.kubernetes.kubeconfig import Context
from billet_services.agents.snapshot import CollectionFailed

T = TypeVar("T")

PAGE_SIZE = 500
_WATCH_S = 120
_STRICT = {"fieldValidation": "Strict"}
_LASTING_REFUSALS = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.NOT_FOUND,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)


class Refused(CollectionFailed):
    """The API server answered with an error."""

    def __init__(self, message: str, status: int, reason: str, words: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.words = words
        """The server's own message."""

    @property
    def is_lasting(self) -> bool:
        """The same call would get the same answer, as from a quota, a policy or validation."""
        return self.status in _LASTING_REFUSALS


class NotFound(Refused):
    pass


class _Cursor(msgspec.Struct, frozen=True, rename="camel"):
    resource_version: str = ""
    next: str = msgspec.field(name="continue", default="")


class Page(msgspec.Struct, Generic[T]):
    items: list[T] | None
    metadata: _Cursor = _Cursor()


class _Change(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Status(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""


class Api:
    """Every method raises `CollectionFailed` when its call fails, with advice for the `caller`."""

    def __init__(self, context: Context, *, timeout_s: float, caller: str = "agent") -> None:
        self._timeout_s = timeout_s
        self._caller = caller
        self.namespace = context.namespace
        try:
            self._connection = Connection(context, timeout_s=timeout_s)
        except Rejected as error:
            raise invalid(
                f"cannot use the context {quoted(context.name)}: {error}; see its fields with "
                "`kubectl config view`"
            ) from None

    async def pages(self, path: str, kind: type[T], selector: str = "") -> AsyncIterator[Page[T]]:
        """A list's pages, which all belong to one resource version."""
        query = {"limit": str(PAGE_SIZE)} | ({"labelSelector": selector} if selector else {})
        while True:
            page = await self._ask(Page[kind], "GET", path, query)  # type: ignore[valid-type]
            yield page
            if not page.metadata.next:
                return
            query["continue"] = page.metadata.next

    async def list_all(self, path: str, kind: type[T], selector: str = "") -> list[T]:
        pages = self.pages(path, kind, selector)
        return [item async for page in pages for item in page.items or ()]

    async def list_if_served(self, api: str, resource: str, kind: type[T]) -> list[T] | None:
        """None if the cluster lacks the API. Finding that out needs no permission."""
        try:
            await self._call("GET", f"/apis/{api}")
        except NotFound:
            return None
        return await self.list_all(f"/apis/{api}/{resource}", kind)

    async def watch(
        self, path: str, kind: type[T], selector: str, version: str
    ) -> AsyncIterator[tuple[str, T]]:
        """Changes after `version`, until the server ends the watch, as it does every so often."""
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "labelSelector": selector,
            "resourceVersion": version,
            "timeoutSeconds": str(_WATCH_S),
        }
        # The read timeout finds a connection that died silently.
        timeouts = httpx2.Timeout(self._timeout_s, read=_WATCH_S + self._timeout_s)
        await self._connection.log_in()
        with self._failures("WATCH", path):
            async with asyncio.timeout(self._timeout_s):
                response = await self._connection.send(
                    "GET", path, query, stream=True, timeouts=timeouts
                )
            try:
                if not response.is_success:
                    raise self._refusal("WATCH", path, response.status_code, await response.aread())
                # Not `aiter_lines`, which also splits at Unicode's line ends inside a string.
                rest = b""
                async for chunk in response.aiter_bytes():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for line in lines:
                        change = msgspec.json.decode(line, type=_Change)
                        if change.type == "ERROR":
                            raise self._refusal("WATCH", path, 0, bytes(change.object))
                        yield change.type, msgspec.json.decode(change.object, type=kind)
            finally:
                await response.aclose()

    async def create(
        self, path: str, manifest: Mapping[str, Any], *, dry_run: bool = False
    ) -> None:
        """Succeeds also if it is already there. A misspelt field is refused."""
        query = _STRICT | ({"dryRun": "All"} if dry_run else {})
        await self._call("POST", path, query, manifest, ignored_reason="AlreadyExists")

    async def delete(self, path: str) -> None:
        """Succeeds also if it is already gone."""
        await self._call("DELETE", path, {"gracePeriodSeconds": "0"}, ignored_reason="NotFound")

    async def get(self, path: str, kind: type[T]) -> T:
        return await self._ask(kind, "GET", path)

    async def write(self, method: str, path: str, body: Mapping[str, Any], kind: type[T]) -> T:
        """POST, PUT, PATCH or DELETE, and read the reply. A PATCH is a JSON merge patch."""
        query = None if method == "DELETE" else _STRICT | {"fieldManager": f"billet-{self._caller}"}
        return await self._ask(kind, method, path, query, body)

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _ask(
        self,
        kind: type[T],
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Mapping[str, Any] | None = None,
    ) -> T:
        content = await self._call(method, path, query, body)
        with self._failures(method, path):
            return msgspec.json.decode(content, type=kind)

    async def _call(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Mapping[str, Any] | None = None,
        ignored_reason: str | None = None,
    ) -> bytes:
        await self._connection.log_in()
        with self._failures(method, path):
            async with asyncio.timeout(self._timeout_s):
                response = await self._connection.send(method, path, query, body)
        if not response.is_success:
            refusal = self._refusal(method, path, response.status_code, response.content)
            if refusal.reason != ignored_reason:
                raise refusal
        return response.content

    @contextmanager
    def _failures(self, method: str, path: str) -> Iterator[None]:
        call = f"{method} {path}"
        try:
            yield
        except (TimeoutError, httpx2.TimeoutException):
            raise CollectionFailed(
                f"{call} took over {self._timeout_s:g} s; check {self._connection.route}, or "
                "raise --timeout"
            ) from None
        except httpx2.LocalProtocolError:
            # Its message would quote the header.
            raise CollectionFailed(
                f"{call} failed: the token holds a character that none may"
            ) from None
        except (httpx2.HTTPError, OSError) as error:
            raise CollectionFailed(
                f"{call} failed: {str(error) or type(error).__name__}; check that "
                f"{self._connection.route} can be reached, and the "
                "kubeconfig's certificates"
            ) from error
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise CollectionFailed(f"{call} got no Kubernetes reply ({error})") from error

    def _refusal(self, method: str, path: str, code: int, content: bytes) -> Refused:
        try:
            status = msgspec.json.decode(content, type=_Status)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            status = _Status(message=content[:200].decode(errors="replace"))
        code = code or status.code
        advice = ""
        if code == HTTPStatus.UNAUTHORIZED:
            advice = f"; check the {self._caller}'s credentials"
        elif code == HTTPStatus.FORBIDDEN and "cannot impersonate" in status.message:
            advice = "; let the kubeconfig's user impersonate, or remove its `as`"
        elif code == HTTPStatus.FORBIDDEN and "cannot" in status.message:
            # A quota or a policy also answers 403, and only RBAC's wording tells them apart.
            advice = f"; give the {self._caller} the roles in deploy/{self._caller}"
        message = f"{method} {path} got {code}: {quoted(status.message, 400)}{advice}"
        kind = NotFound if code == HTTPStatus.NOT_FOUND else Refused
        return kind(message, code, status.reason, status.message)
