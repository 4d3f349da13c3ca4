"""Runs a kubeconfig's `exec` command, which prints a token or a client certificate."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

import msgspec

from billet.errors import invalid, quoted
from billet_services.agents.kubernetes.kubeconfig import Cluster, Exec
from billet_services.agents.snapshot import CollectionFailed

_GROUP = "client.authentication.k8s.io"
_VERSIONS = (f"{_GROUP}/v1", f"{_GROUP}/v1beta1", f"{_GROUP}/v1alpha1")


class Issued(msgspec.Struct, frozen=True, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    @property
    def has_expired(self) -> bool:
        expires_at = self.expiration_timestamp
        return expires_at is not None and expires_at <= datetime.now(UTC)


class _Output(msgspec.Struct, frozen=True):
    status: Issued = Issued()


class ExecPlugin:
    """Raises `Rejected` if the agent could never run this plugin."""

    def __init__(self, plugin: Exec, cluster: Cluster, *, timeout_s: float) -> None:
        if plugin.api_version not in _VERSIONS:
            raise invalid(f"`exec.apiVersion` is {quoted(plugin.api_version)}, not {_VERSIONS[0]}")
        if plugin.interactive_mode == "Always":
            raise invalid(
                "`exec.interactiveMode` is Always, but an agent has no terminal; use a plugin "
                "that asks no questions, or a service account's token"
            )
        self._plugin = plugin
        self._timeout_s = timeout_s
        self._name = f"the kubeconfig's exec command {quoted(plugin.command, 200)}"
        self._variables = {each.name: each.value for each in plugin.env}
        self._variables["KUBERNETES_EXEC_INFO"] = _exec_info(plugin, cluster)

    async def run(self) -> Issued:
        """Raises `CollectionFailed`, which never quotes the output, because that is the secret."""
        try:
            issued = msgspec.json.decode(await self._output(), type=_Output).status
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            raise CollectionFailed(
                f"{self._name} printed no ExecCredential; check it with kubectl"
            ) from None
        has_certificate = bool(issued.client_certificate_data)
        has_key = bool(issued.client_key_data)
        if has_certificate != has_key or not (issued.token or has_certificate):
            raise CollectionFailed(
                f"{self._name} gave neither a token nor a certificate with its key; check it "
                "with kubectl"
            )
        return issued

    async def _output(self) -> bytes:
        process = await self._start()
        try:
            async with asyncio.timeout(self._timeout_s):
                output, errors = await process.communicate()
        except TimeoutError:
            raise CollectionFailed(
                f"{self._name} took over {self._timeout_s:g} s; if it waits for a login, log in "
                "with kubectl first, or else raise --timeout"
            ) from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        if process.returncode:
            last_errors = errors.decode(errors="replace").strip()[-400:]
            raise CollectionFailed(
                f"{self._name} exited with {process.returncode}: {quoted(last_errors, 500)}"
            )
        return output

    async def _start(self) -> asyncio.subprocess.Process:
        try:
            # In a session of its own, so that a timeout can end its children too.
            return await asyncio.create_subprocess_exec(
                self._plugin.command,
                *self._plugin.args,
                env=os.environ | self._variables,
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=PIPE,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            hint = self._plugin.install_hint.strip()
            advice = quoted(hint, 400) if hint else "install it, or correct `exec.command`"
            raise CollectionFailed(f"cannot run {self._name}: {cause}; {advice}") from None


def _exec_info(plugin: Exec, cluster: Cluster) -> str:
    spec: dict[str, object] = {"interactive": False}
    if plugin.provide_cluster_info:
        extensions = {each.name: each.extension for each in cluster.extensions}
        fields = {
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": cluster.authority(),
            "proxy-url": cluster.proxy_url,
            "disable-compression": cluster.disable_compression,
            "config": extensions.get(f"{_GROUP}/exec"),
        }
        spec["cluster"] = {name: value for name, value in fields.items() if value}
    info = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    return msgspec.json.encode(info).decode()
