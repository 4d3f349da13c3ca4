"""Who may make a request: the bearer of a token, or with no tokens, anyone but a web page."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from billet import Rejected, Unavailable
from billet.errors import forbidden
from billet_services.api.tokens import Grant, TokenFile, hash_of
from billet_services.web.hosts import is_address, is_loopback, name_in

Headers = Mapping[str, str]


@dataclass(frozen=True)
class ByToken:
    file: TokenFile

    def admit(self, headers: Headers) -> Grant:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Rejected(
                "unauthenticated",
                "send the header `Authorization: Bearer TOKEN`; `billet token create` makes one",
            )
        if (grants := self.file.current()) is None:
            raise Unavailable("the API cannot read its tokens; its log has the cause")
        if (grant := grants.get(hash_of(token.strip()))) is None:
            raise Rejected("unauthenticated", "the token is unknown, or was revoked; get a new one")
        return grant


@dataclass(frozen=True)
class WithoutTokens:
    """A browser lets any site send requests to this address, so such requests are refused."""

    takes_any_address: bool
    names: frozenset[str]

    def admit(self, headers: Headers) -> None:
        host = headers.get("host", "")
        if not self._answers_to(name_in(host)):
            raise Rejected(
                "wrong_host",
                "without tokens, the API does not answer to this Host; "
                "use 127.0.0.1, or start it with --allow-host NAME",
            )
        origin, site = headers.get("origin"), headers.get("sec-fetch-site", "none")
        is_other_origin = origin not in (None, f"http://{host}", f"https://{host}")
        if is_other_origin or site not in ("none", "same-origin"):
            raise forbidden("without tokens, the API takes no request from a web page")
        has_body = headers.get("content-length", "0") != "0" or "transfer-encoding" in headers
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if has_body and media_type != "application/json":
            raise Rejected(
                "not_json", "send the header `Content-Type: application/json`, as curl --json does"
            )

    def _answers_to(self, name: str) -> bool:
        return (
            is_loopback(name) or name in self.names or (self.takes_any_address and is_address(name))
        )


class Slots:
    """A limit on how many of something may be under way."""

    def __init__(self, most: int, what: str) -> None:
        self._most, self._what, self._taken = most, what, 0

    @contextlib.contextmanager
    def one(self) -> Iterator[None]:
        if self._taken >= self._most:
            raise Rejected(
                "too_many", f"the API has its limit of {self._most:,} {self._what}; try again soon"
            )
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1
