"""`billet agent kubernetes` with bad settings, and with replies that a real server rarely gives."""

import json
import os
import sys
import threading

import pytest
import trustme
from lightkube import KubeConfig

from tests.support.agents import dry_run
from tests.support.http import json_server
from tests.support.kubernetes import RUNNING, a_kubeconfig, a_node, a_pod


class Cluster:
    """An API server with only core resources: one node, and the pods that a test decides."""

    def __init__(self):
        self.pods = lambda _request: (200, {"items": []})
        self.tokens = set()

    def respond(self, request):
        self.tokens.add(request.headers["Authorization"])
        if request.path == "/api/v1/pods":
            return self.pods(request)
        if request.path.startswith("/apis/"):
            return 404, b"404 page not found"
        return 200, {"items": [a_node("n1", cpu="4")] if request.path == "/api/v1/nodes" else []}

    def look(self, *arguments):
        return dry_run(
            "kubernetes", "--target", "East", *arguments, env={"KUBECONFIG": self.config}
        )


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster()
    with json_server(cluster.respond) as cluster.url:
        cluster.config = str(tmp_path / "config")
        (tmp_path / "config").write_text(json.dumps(a_kubeconfig(cluster.url)))
        yield cluster


def assert_not_current(seen, cause):
    assert (seen.code, seen.report["target"], seen.report["current"]) == (1, "east", False)
    assert not any(seen.report[part] for part in ("capacity", "requested", "ready"))
    assert cause in seen.errors


@pytest.mark.parametrize(
    ("second_page", "cause"),
    [
        ((410, {"message": "The provided continue parameter is too old"}), "too old"),
        ((200, b'{"items": [{"metadata"'), "no Kubernetes reply"),
        ((200, {"kind": "Status"}), "no Kubernetes reply"),
        ((502, b"<html>\x1b[2J"), r"\x1b[2J"),
    ],
)
def test_a_list_that_fails_halfway_shows_nothing(cluster, second_page, cause):
    first_page = 200, {"items": [a_pod("p", cpu="1")], "metadata": {"continue": "next"}}
    cluster.pods = lambda request: second_page if "continue" in request.query else first_page
    assert_not_current(cluster.look(), cause)


@pytest.mark.parametrize("preset", [(), ("--preset", "aro-hcp")])
def test_an_api_that_the_cluster_does_not_have_hides_nothing(cluster, preset):
    seen = cluster.look(*preset)
    assert (seen.code, seen.report["current"], seen.report["capacity"]["cpu"]) == (0, True, "4")
    assert ("no HostedControlPlane API" in seen.errors) == bool(preset)


def test_a_call_that_hangs_ends_at_its_timeout(cluster):
    done = threading.Event()
    cluster.pods = lambda _request: (200, done.wait())
    try:
        assert_not_current(cluster.look("--timeout", "300ms"), "took over 0.3 s")
    finally:
        done.set()


def test_a_report_past_the_message_limit_is_not_current_and_the_error_names_the_limit(cluster):
    pods = [a_pod("p", workload=f"{n:0500}", node="n1", status=RUNNING) for n in range(1100)]
    cluster.pods = lambda _request: (200, {"items": pods})
    assert_not_current(cluster.look(), "limit of 512 KiB")
    del pods[1000:]
    assert len(cluster.look().report["ready"]) == 1000


def test_several_kubeconfigs_are_merged_and_an_exec_plugin_gives_the_token(cluster, tmp_path):
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-Sc", 'print(\'{"status": {"token": "from-plugin"}}\')'],
    }
    other = {
        "users": [{"name": "cloud", "user": {"exec": plugin}}],
        "contexts": [{"name": "cloud", "context": {"cluster": "test", "user": "cloud"}}],
    }
    (tmp_path / "other").write_text(json.dumps(other), encoding="utf-16")
    cluster.config = os.pathsep.join([cluster.config, "absent", str(tmp_path / "other")])
    assert cluster.look("--context", "cloud").report["current"]
    assert cluster.tokens == {"Bearer from-plugin"}


def test_in_a_pod_it_uses_the_service_account(tmp_path, monkeypatch):
    authority, cluster = trustme.CA(), Cluster()
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    (tmp_path / "token").write_text("of-the-pod")
    (tmp_path / "namespace").write_text("billet-agent")
    mounted = KubeConfig.from_service_account
    monkeypatch.setattr(KubeConfig, "from_service_account", lambda: mounted(tmp_path))
    with json_server(cluster.respond, certificate=authority.issue_cert("127.0.0.1")) as url:
        env = {
            "KUBECONFIG": None,
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": url.rpartition(":")[2],
        }
        assert dry_run("kubernetes", "--target", "east", env=env).report["current"]
    assert cluster.tokens == {"Bearer of-the-pod"}


def test_a_broken_kubeconfig_is_not_quoted(cluster, tmp_path):
    (tmp_path / "config").write_text("users:\n- user: {token: hunter2\n")
    seen = cluster.look()
    assert (seen.code, seen.reports) == (2, {})
    assert "is not a kubeconfig" in seen.errors
    assert "hunter2" not in seen.errors


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--kubeconfig", "absent"], "no kubeconfig at 'absent'"),
        (["--context", "prod"], "no context 'prod'; pass --context with one of ['test']"),
        (["--group-max", "a=3"], "go together"),
        (["--group-label", "g", "--group-max", "a=many"], "whole number"),
        (
            ["--group-label", "g", "--group-max", "a=1", "--group-node", "b:cpu=1"],
            "its --group-max",
        ),
        (["--group-node", "a:memory=16GB"], "16Gi"),
        (["--group-node", "a"], "gpu:cpu=8"),
        (["--interval", "0"], "more than 0"),
        (["--label", "\x1b=a"], "printable"),
        (["--probes", "--once"], "keeps running"),
        (["--probe-namespace", "x"], "need --probes"),
    ],
)
def test_a_bad_setting_is_refused_before_any_call(cluster, arguments, cause):
    seen = cluster.look(*arguments)
    assert (seen.code, cluster.tokens) == (2, set())
    assert cause in seen.errors
