"""HTTP to a context's API server: with its TLS settings, through its proxy, and as its user."""

import ipaddress
import ssl
import tempfile
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import httpx2
from socksio import SOCKSError

from billet._transport.tls import accept_private_cas
from billet.errors import Rejected, invalid
from billet_services.agents.kubernetes.credentials import (
    Credential,
    Credentials,
    impersonation_headers,
)
from billet_services.agents.kubernetes.kubeconfig import Cluster, Context
from billet_services.agents.snapshot import CollectionFailed

_NO_TIMEOUT = httpx2.Timeout(None)


class Connection:
    """Raises `Rejected` for a context that cannot work. `timeout_s` bounds an exec plugin."""

    def __init__(self, context: Context, *, timeout_s: float) -> None:
        self._cluster = cluster = context.cluster
        self.url = _url("server", cluster.server, ("https", "http"))
        self._authority = cluster.authority()
        self._proxy = _proxy(cluster, self._authority)
        self.route = self.url.netloc.decode() + (" and its `proxy-url`" if self._proxy else "")
        """What to check when a call fails."""
        self._headers = [
            (name.encode(), value.strip().encode())
            for name, value in impersonation_headers(context.user)
        ]
        if cluster.disable_compression:
            self._headers.append((b"Accept-Encoding", b"identity"))
        self._credentials = Credentials(context, timeout_s=timeout_s)
        self._certificate = self._credentials.first.certificate
        self._client = self._new_client(self._certificate)
        self._previous_client: httpx2.AsyncClient | None = None

    async def log_in(self) -> None:
        """Run the exec plugin if it is due, so that its time is not taken for the server's."""
        await self._credentials.current()

    async def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        body: Mapping[str, Any] | None = None,
        *,
        stream: bool = False,
        timeouts: httpx2.Timeout = _NO_TIMEOUT,
    ) -> httpx2.Response:
        """A call that gets 401 is made once more, if there is a newer credential."""

        async def send_with(credential: Credential) -> httpx2.Response:
            client = await self._client_for(credential.certificate)
            request = client.build_request(method, path, params=query, json=body, timeout=timeouts)
            if method == "PATCH":
                request.headers["Content-Type"] = "application/merge-patch+json"
            if credential.authorization:
                request.headers["Authorization"] = credential.authorization
            if self._cluster.tls_server_name:
                request.extensions["sni_hostname"] = self._cluster.tls_server_name
            try:
                return await client.send(request, stream=stream)
            except SOCKSError as error:
                raise httpx2.ProxyError(f"the proxy does not speak SOCKS5 ({error})") from error
            except (httpx2.TransportError, ssl.SSLError):
                if credential.certificate:  # A proxy may refuse an old one in the handshake.
                    self._credentials.forget(credential)
                raise

        response = await send_with(credential := await self._credentials.current())
        if response.status_code != HTTPStatus.UNAUTHORIZED:
            return response
        await response.aread()
        self._credentials.forget(credential)
        newer = await self._credentials.current()
        return response if newer == credential else await send_with(newer)

    async def aclose(self) -> None:
        await self._client.aclose()
        if self._previous_client:
            await self._previous_client.aclose()

    async def _client_for(self, certificate: bytes) -> httpx2.AsyncClient:
        """A connection keeps the certificate that it began with, so each has its own client."""
        if certificate != self._certificate:
            try:
                client = self._new_client(certificate)
            except Rejected as error:
                raise CollectionFailed(f"{error}; check the kubeconfig's user") from None
            # The last client may still have calls under way, so the one before it is closed.
            oldest, self._previous_client = self._previous_client, self._client
            self._client, self._certificate = client, certificate
            if oldest:
                await oldest.aclose()
        return self._client

    def _new_client(self, certificate: bytes) -> httpx2.AsyncClient:
        tls = _server_trust(self._authority, is_insecure=self._cluster.insecure_skip_tls_verify)
        if certificate:
            _load_certificate(tls, certificate)
        try:
            return httpx2.AsyncClient(
                base_url=self.url,
                headers=self._headers,
                verify=tls,
                proxy=self._proxy,
                trust_env=not _is_reached_directly(self.url.host),
            )
        except (ValueError, httpx2.InvalidURL):
            raise invalid(
                "HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY holds a bad URL"
            ) from None


def _url(name: str, text: str, schemes: tuple[str, ...]) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, UnicodeError):
        if (url := httpx2.URL(text)).scheme in schemes and url.host:
            return url
    # The text is not quoted, because it may hold a password.
    starts = " or ".join(f"{scheme}://" for scheme in schemes)
    raise invalid(f"`{name}` must be a URL that starts with {starts}")


def _proxy(cluster: Cluster, authority: bytes) -> httpx2.Proxy | None:
    if not cluster.proxy_url:
        return None
    url = _url("proxy-url", cluster.proxy_url, ("http", "https", "socks5"))
    if url.scheme != "https":
        return httpx2.Proxy(url)
    # kubectl checks a proxy's certificate by the cluster's settings.
    tls = _server_trust(authority, is_insecure=cluster.insecure_skip_tls_verify)
    return httpx2.Proxy(url, ssl_context=tls)


def _is_reached_directly(host: str) -> bool:
    """kubectl ignores HTTPS_PROXY for loopback, and for the address ranges in NO_PROXY."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    for exception in urllib.request.getproxies().get("no", "").split(","):
        with suppress(ValueError):
            if address in ipaddress.ip_network(exception.strip(), strict=False):
                return True
    return address.is_loopback


def _server_trust(authority: bytes, *, is_insecure: bool) -> ssl.SSLContext:
    if authority:
        try:
            tls = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") or "none")
        except ssl.SSLError:
            raise invalid("`certificate-authority` holds no PEM certificate") from None
    else:
        tls = httpx2.create_ssl_context(verify=not is_insecure)
    accept_private_cas(tls)
    return tls


def _load_certificate(tls: ssl.SSLContext, certificate: bytes) -> None:
    try:
        # The ssl module reads a key only from a file. Only its owner can read this one.
        with tempfile.NamedTemporaryFile() as file:
            file.write(certificate)
            file.flush()
            tls.load_cert_chain(file.name, password="")
    except ssl.SSLError:
        raise invalid(
            "the client certificate and its key are not a matching pair of unencrypted PEM"
        ) from None
    except OSError as error:
        raise invalid(
            f"a client certificate needs a temporary file ({error.strerror}); set TMPDIR to a "
            "folder that the agent may write to"
        ) from None
