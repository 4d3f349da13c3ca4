"""Finds the cluster, and the user to call it as, in the way that kubectl does.

Each field that kubectl reads is declared here, and either works or is refused by its name.
"""

import base64
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import Struct, field
from msgspec.structs import replace

from billet.errors import invalid, quoted

T = TypeVar("T")

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class Extension(Struct, frozen=True):
    name: str = ""
    extension: object = None


class Cluster(Struct, frozen=True, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()

    def authority(self) -> bytes:
        return pem_of(
            "certificate-authority", self.certificate_authority, self.certificate_authority_data
        )


class Variable(Struct, frozen=True):
    name: str
    value: str = ""


class Exec(Struct, frozen=True, rename="camel"):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class User(Struct, frozen=True, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(name="tokenFile", default="")
    username: str = ""
    password: str = ""
    as_user: str = field(name="as", default="")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = field(default_factory=dict)
    auth_provider: dict[str, object] | None = None
    exec: Exec | None = None


@dataclass(frozen=True)
class Context:
    """Its paths are absolute."""

    name: str
    cluster: Cluster
    user: User
    namespace: str


class _ContextEntry(Struct, frozen=True):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _File(Struct, frozen=True, rename="kebab"):
    """An entry is checked only when it is chosen, so a broken one does not spoil the others."""

    clusters: tuple[dict[str, Any], ...] = ()
    contexts: tuple[dict[str, Any], ...] = ()
    users: tuple[dict[str, Any], ...] = ()
    current_context: str = ""


@dataclass(frozen=True)
class _Entry:
    fields: object
    file: Path

    def read(self, kind: type[T], what: str) -> T:
        try:
            return msgspec.convert(self.fields, kind)
        except msgspec.ValidationError as error:
            raise invalid(
                f"{what} in {quoted(str(self.file), 200)} has a bad field: {error}; check it with "
                "`kubectl config view`"
            ) from None

    def absolute(self, path: str) -> str:
        """A path is relative to the file that names it."""
        return path and str(self.file.absolute().parent / path)


def find_cluster(kubeconfig: str | None, context: str | None, flag: str = "--context") -> Context:
    """The given files, else the pod's own service account, else `~/.kube/config`.

    `kubeconfig` is a list of paths, as in `KUBECONFIG`, and `flag` is the one that gave the
    context. Raises `Rejected` if none will do.
    """
    if not kubeconfig and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _of_service_account()
    names = (kubeconfig or "~/.kube/config").split(os.pathsep)
    # A pipe will do, as in `--kubeconfig <(kind get kubeconfig)`.
    paths = [p for name in names if (p := Path(name).expanduser()).exists() and not p.is_dir()]
    if not paths:
        raise invalid(
            f"no kubeconfig at {quoted(os.pathsep.join(names), 200)}; pass --kubeconfig or set "
            "KUBECONFIG"
        )
    return _chosen({path: _read(path) for path in paths}, context, flag)


def pem_of(name: str, path: str, data: str) -> bytes:
    """The content of the field `name`, given as a file or as `name-data`. Raises `Rejected`."""
    try:
        return base64.b64decode(data) if data or not path else Path(path).read_bytes()
    except OSError as error:
        raise invalid(f"cannot read `{name}`, {quoted(path, 200)}: {error.strerror}") from None
    except ValueError:
        fault = f"`{name}-data` is not base64" if data else f"`{name}` is not a path"
        raise invalid(fault) from None


def _of_service_account() -> Context:
    try:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    except (OSError, KeyError) as error:
        raise invalid(
            f"cannot read the pod's service account ({error}); mount its token, or pass "
            "--kubeconfig"
        ) from error
    cluster = Cluster(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"),
    )
    user = User(token_file=str(SERVICE_ACCOUNT / "token"))
    return Context("service account", cluster, user, namespace)


def _read(path: Path) -> _File:
    try:
        # Like kubectl, libyaml takes JSON that is indented with tabs. Both read one document.
        document = next(yaml.load_all(path.read_bytes(), yaml.CSafeLoader), None)
        return msgspec.convert(_without_nulls(document or {}), _File)
    except OSError as error:
        raise invalid(f"cannot read {quoted(str(path), 200)}: {error.strerror}") from error
    except (yaml.YAMLError, ValueError, RecursionError):
        # A parser's message may quote a token.
        raise invalid(
            f"{quoted(str(path), 200)} is not a kubeconfig; check it with `kubectl config view`"
        ) from None


def _without_nulls(value: object) -> object:
    """kubectl writes `null` for some fields that are not set."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _chosen(files: dict[Path, _File], name: str | None, flag: str) -> Context:
    contexts = _merged(files, "context")
    name = name or next((f.current_context for f in files.values() if f.current_context), None)
    if name is None or name not in contexts:
        fault = f"has no context {quoted(name)}" if name else "has no current context"
        raise invalid(
            f"the kubeconfig {fault}; pass {flag} with one of {quoted(list(contexts), 300)}"
        )
    context = contexts[name].read(_ContextEntry, f"the context {quoted(name)}")

    def entry(kind: str, wanted: str) -> _Entry:
        if found := _merged(files, kind).get(wanted):
            return found
        raise invalid(
            f"the context {quoted(name)} lacks its {kind} {quoted(wanted)}; check it with "
            "`kubectl config view`"
        )

    cluster = _cluster(entry("cluster", context.cluster), context.cluster)
    # A context needs no user if its server is `kubectl proxy`.
    user = _user(entry("user", context.user), context.user) if context.user else User()
    return Context(name, cluster, user, context.namespace or "default")


def _merged(files: dict[Path, _File], kind: str) -> dict[str, _Entry]:
    """The clusters, contexts or users by name. The first file to define a name wins."""
    entries: dict[str, _Entry] = {}
    for path, file in files.items():
        for each in getattr(file, f"{kind}s"):
            entries.setdefault(str(each.get("name", "")), _Entry(each.get(kind, {}), path))
    return entries


def _cluster(entry: _Entry, name: str) -> Cluster:
    cluster = entry.read(Cluster, f"the cluster {quoted(name)}")
    return replace(cluster, certificate_authority=entry.absolute(cluster.certificate_authority))


def _user(entry: _Entry, name: str) -> User:
    user = entry.read(User, f"the user {quoted(name)}")
    plugin = user.exec
    if plugin and os.sep in plugin.command:  # A bare name is looked up in PATH.
        plugin = replace(plugin, command=entry.absolute(plugin.command))
    return replace(
        user,
        client_certificate=entry.absolute(user.client_certificate),
        client_key=entry.absolute(user.client_key),
        token_file=entry.absolute(user.token_file),
        exec=plugin,
    )
