"""How a kubeconfig's user proves who it is, and whom it acts as."""

import asyncio
import base64
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from billet.errors import Rejected, invalid, quoted
from billet_services.agents.kubernetes.exec_plugin import ExecPlugin, Issued
from billet_services.agents.kubernetes.kubeconfig import Context, User, pem_of
from billet_services.agents.snapshot import CollectionFailed


@dataclass(frozen=True)
class Credential:
    authorization: str = field(default="", repr=False)
    """The value of that header."""
    certificate: bytes = field(default=b"", repr=False)
    """A client certificate and its key, as PEM."""


class Credentials:
    """Files are read for every call, since they are rotated. A plugin's answer is kept.

    Raises `Rejected` for a user that cannot work.
    """

    def __init__(self, context: Context, *, timeout_s: float) -> None:
        self._user = user = context.user
        self._plugin: ExecPlugin | None = None
        self._issued: tuple[Issued, Credential] | None = None
        self._running_plugin = asyncio.Lock()
        self.first = _stated(user)
        """What the kubeconfig and its files held at the start."""
        if user.auth_provider is not None and not self.first.authorization:
            raise invalid(
                "the agent does not support `auth-provider`; use an `exec` plugin such as "
                "kubelogin, or a service account's token"
            )
        # As with kubectl, a plugin is run only for a user that has no other credential.
        if user.exec and self.first == Credential():
            self._plugin = ExecPlugin(user.exec, context.cluster, timeout_s=timeout_s)

    async def current(self) -> Credential:
        """Raises `CollectionFailed` if there is none to be had."""
        if self._plugin is None:
            try:
                return _stated(self._user)
            except Rejected as error:
                raise CollectionFailed(f"{error}; check the kubeconfig's user") from None
        async with self._running_plugin:
            if self._issued is None or self._issued[0].has_expired:
                issued = await self._plugin.run()
                self._issued = issued, _from_plugin(issued)
            return self._issued[1]

    def forget(self, refused: Credential) -> None:
        """Drop a refused credential so that the plugin runs again, unless a newer one has come."""
        if self._issued and self._issued[1] is refused:
            self._issued = None


def impersonation_headers(user: User) -> list[tuple[str, str]]:
    """Raises `Rejected` for what no server would take."""
    headers = [("Impersonate-Group", group) for group in user.as_groups]
    if user.as_uid:
        headers.append(("Impersonate-Uid", user.as_uid))
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if user.as_user:
        headers.append(("Impersonate-User", user.as_user))
    elif headers:
        raise invalid("`as-uid`, `as-groups` and `as-user-extra` need `as`")
    if not all(value.isprintable() for _, value in headers):
        raise invalid("`as`, `as-uid`, `as-groups` and `as-user-extra` must be printable")
    return headers


def _stated(user: User) -> Credential:
    certificate = pem_of(
        "client-certificate", user.client_certificate, user.client_certificate_data
    )
    if certificate:
        if not (key := pem_of("client-key", user.client_key, user.client_key_data)):
            raise invalid("`client-certificate` needs `client-key` or `client-key-data`")
        certificate += b"\n" + key
    if token := _token(user):
        return Credential(f"Bearer {token}", certificate)
    if user.username:
        pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return Credential(f"Basic {pair}", certificate)
    return Credential(certificate=certificate)


def _token(user: User) -> str:
    """The content of `tokenFile`, or else `token`."""
    if user.token_file:
        try:
            return Path(user.token_file).read_text().strip() or user.token
        except (OSError, ValueError) as error:
            if not user.token:
                cause = error.strerror if isinstance(error, OSError) else "it is not text"
                path = quoted(user.token_file, 200)
                raise invalid(f"cannot read `tokenFile`, {path}: {cause}") from None
    return user.token


def _from_plugin(issued: Issued) -> Credential:
    pems = filter(None, (issued.client_certificate_data, issued.client_key_data))
    return Credential(f"Bearer {issued.token}" if issued.token else "", "\n".join(pems).encode())
