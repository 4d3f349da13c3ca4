"""Finds the cluster, and the credentials for it."""

import os
from pathlib import Path

import yaml
from lightkube import ConfigError, KubeConfig, SingleConfig

from billet.errors import invalid, quoted


def find_cluster(kubeconfig: str | None, context: str | None) -> SingleConfig:
    """The given files, else the pod's own service account, else `~/.kube/config`.

    `kubeconfig` is a list of paths, as in `KUBECONFIG`. Raises `Rejected` if none will do.
    """
    if not kubeconfig and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        try:
            return _chosen([KubeConfig.from_service_account()], None)
        except (ConfigError, OSError, KeyError) as error:
            raise invalid(
                f"cannot read the pod's service account ({error}); mount its token, or pass "
                "--kubeconfig"
            ) from error
    names = (kubeconfig or "~/.kube/config").split(os.pathsep)
    paths = [path for name in names if (path := Path(name).expanduser()).is_file()]
    if not paths:
        raise invalid(
            f"no kubeconfig at {quoted(os.pathsep.join(names), 200)}; pass --kubeconfig or set "
            "KUBECONFIG"
        )
    return _chosen([_read(path) for path in paths], context)


def _read(path: Path) -> KubeConfig:
    try:
        content = yaml.safe_load(path.read_bytes()) or {}
        lists = {key: content.get(key) or [] for key in ("clusters", "contexts", "users")}
        return KubeConfig.from_dict(content | lists, fname=path)
    except OSError as error:
        raise invalid(f"cannot read {quoted(str(path), 200)}: {error.strerror}") from error
    except Exception:
        # lightkube raises errors of many types, and a parser's message may quote a token.
        raise invalid(
            f"{quoted(str(path), 200)} is not a kubeconfig; check it with `kubectl config view`"
        ) from None


def _chosen(files: list[KubeConfig], name: str | None) -> SingleConfig:
    """Merged as kubectl merges them: the first file to define a name wins."""
    contexts = {key: value for file in reversed(files) for key, value in file.contexts.items()}
    name = name or next((file.current_context for file in files if file.current_context), None)
    if name not in contexts:
        fault = f"has no context {quoted(name)}" if name else "has no current context"
        raise invalid(
            f"the kubeconfig {fault}; pass --context with one of {quoted(list(contexts), 300)}"
        )
    context = contexts[name]
    of_cluster = next((file for file in files if context.cluster in file.clusters), None)
    of_user = next((file for file in files if context.user in file.users), None)
    if of_cluster is None or of_user is None:
        raise invalid(
            f"the context {quoted(name)} lacks a {'user' if of_cluster else 'cluster'}; check it "
            "with `kubectl config view`"
        )
    user = of_user.users[context.user or ""]
    if user.exec and user.exec.apiVersion == "client.authentication.k8s.io/v1":
        # lightkube knows only the beta, whose credential has the same form.
        user.exec.apiVersion += "beta1"
    return SingleConfig(name, context, of_cluster.clusters[context.cluster], user, of_cluster.fname)
