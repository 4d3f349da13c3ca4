"""Each field of a kubeconfig works, or is refused by its name.

tests/kubernetes/test_kubeconfigs.py tries the same fields on a real server, beside kubectl.
"""

import base64
import json
import os
from pathlib import Path

import pytest
import trustme
import yaml

from billet_services.agents.kubernetes import connection, kubeconfig
from tests.support.agents import dry_run
from tests.support.kubernetes import a_kubeconfig, a_plugin, as_data, issued
from tests.support.kubernetes_api import a_cluster
from tests.support.tunnel import tunnel_to

AUTHORITY = trustme.CA()
CA_DATA = as_data(AUTHORITY.cert_pem)
SERVER = AUTHORITY.issue_cert("127.0.0.1", "api.billet.test")
ALICE, BOB = (AUTHORITY.issue_cert("client.test", common_name=name) for name in ("alice", "bob"))
PAST = {"expirationTimestamp": "2001-01-01T00:00:00Z"}
PLUGIN = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login"}


@pytest.fixture
def cluster(tmp_path):
    with a_cluster(tmp_path, certificate=SERVER, client_authority=AUTHORITY) as cluster:
        yield cluster


def look(cluster, *arguments, user=None, server=None, saved=json.dumps):
    config = a_kubeconfig(cluster.url)
    config["clusters"][0]["cluster"] |= {"certificate-authority-data": CA_DATA} | (server or {})
    if user is not None:
        config["users"][0]["user"] = user
    Path(cluster.config).write_text(saved(config))
    return cluster.look(*arguments)


def clients(cluster):
    return [request.client_name for request in cluster.requests]


def test_a_plugin_may_give_a_certificate_and_is_run_once(cluster, tmp_path):
    plugin = a_plugin(tmp_path, issued(ALICE), issued(BOB))
    assert look(cluster, user={"exec": plugin}).report["current"]
    assert (set(clients(cluster)), cluster.tokens) == ({"alice"}, {None})


def test_a_certificate_that_has_expired_is_replaced_on_a_new_connection(cluster, tmp_path):
    plugin = a_plugin(tmp_path, issued(ALICE) | PAST, issued(ALICE) | PAST, issued(BOB))
    assert look(cluster, user={"exec": plugin}).report["current"]
    assert (clients(cluster)[0], clients(cluster)[-1]) == ("alice", "bob")


def test_a_plugin_is_run_again_when_its_token_is_refused(cluster, tmp_path):
    cluster.accepts = lambda request: request.headers["Authorization"] == "Bearer new"
    plugin = a_plugin(tmp_path, {"token": "old"}, {"token": "new"})
    assert look(cluster, user={"exec": plugin}).report["current"]
    assert cluster.tokens == {"Bearer old", "Bearer new"}


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
@pytest.mark.parametrize("wants_cluster", [False, True])
def test_a_plugin_is_told_its_version_and_the_cluster_if_it_asks(
    cluster, tmp_path, version, wants_cluster
):
    plugin = a_plugin(tmp_path, {"token": "t"}, version=version)
    plugin |= {"provideClusterInfo": wants_cluster, "args": None}
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    look(cluster, user={"exec": plugin}, server={"extensions": [extension]})
    told = {"server": cluster.url, "certificate-authority-data": CA_DATA}
    assert json.loads((tmp_path / "exec-info").read_text()) == {
        "kind": "ExecCredential",
        "apiVersion": f"client.authentication.k8s.io/{version}",
        "spec": {"interactive": False}
        | ({"cluster": told | {"config": {"audience": "a"}}} if wants_cluster else {}),
    }


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo hunter2", "printed no ExecCredential"),
        ("""echo '{"status": {"clientKeyData": "hunter2"}}'""", "nor a certificate with its key"),
        (
            """echo '{"status": {"clientKeyData": "hunter2", "clientCertificateData": "x"}}'""",
            "not a matching pair",
        ),
        ("""echo '{"status": {"token": "hunter2\\u000a."}}'""", "holds a character"),
        ("echo hunter2; echo $WHY >&2; exit 3", "exited with 3: 'log in first'"),
        ("sleep 60", "login' took over 2 s"),
        (None, "brew install login"),
    ],
)
def test_a_plugin_that_fails_is_named_and_its_output_is_not_shown(cluster, tmp_path, script, cause):
    if script:
        (tmp_path / "login").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "login").chmod(0o700)
    more = {"installHint": "brew install login", "env": [{"name": "WHY", "value": "log in first"}]}
    timeout = "2s" if script == "sleep 60" else "60s"
    seen = look(cluster, "--timeout", timeout, user={"exec": PLUGIN | more})
    assert (seen.code, seen.report["current"]) == (1, False)
    assert cause in seen.errors
    assert "hunter2" not in seen.errors


def test_a_plugin_is_not_run_for_a_user_that_has_a_token(cluster):
    assert look(cluster, user={"token": "own", "exec": PLUGIN}).report["current"]
    assert cluster.tokens == {"Bearer own"}


def test_the_server_is_verified_under_its_tls_server_name(cluster):
    assert look(cluster, server={"tls-server-name": "api.billet.test"}).report["current"]
    assert "other.test" in look(cluster, server={"tls-server-name": "other.test"}).errors


def test_a_server_that_no_known_authority_signed_is_trusted_only_on_request(cluster):
    no_authority = {"certificate-authority-data": None}
    assert "certificate verify failed" in look(cluster, server=no_authority).errors
    assert look(cluster, server=no_authority | {"insecure-skip-tls-verify": True}).report["current"]


def test_the_authority_need_not_be_a_root(tmp_path):
    intermediate = AUTHORITY.create_child_ca()
    with a_cluster(tmp_path, certificate=intermediate.issue_cert("127.0.0.1")) as cluster:
        trusted = {"certificate-authority-data": as_data(intermediate.cert_pem)}
        assert look(cluster, server=trusted).report["current"]


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_calls_go_through_the_proxy_url(cluster, scheme):
    port = int(cluster.url.rpartition(":")[2])
    with tunnel_to(port, certificate=SERVER if scheme == "https" else None) as proxy:
        server = {"proxy-url": f"{scheme}://{proxy.address}", "tls-server-name": "api.billet.test"}
        assert look(cluster, server=server).report["current"]
    assert proxy.tunnels[0].startswith(b"\x05" if scheme == "socks5" else b"CONNECT")


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_fails_is_named_without_its_password(cluster, scheme):
    with tunnel_to(None, refusal=b"HTTP/1.1 403 Forbidden\r\n\r\n") as proxy:
        seen = look(cluster, server={"proxy-url": f"{scheme}://me:hunter2@{proxy.address}"})
    assert (seen.code, "proxy-url" in seen.errors, "hunter2" in seen.errors) == (1, True, False)


def test_a_server_on_loopback_is_not_called_through_the_proxy_of_the_environment(
    cluster, monkeypatch
):
    with tunnel_to(int(cluster.url.rpartition(":")[2])) as proxy:
        monkeypatch.setenv("https_proxy", f"http://{proxy.address}")
        monkeypatch.setenv("no_proxy", "")
        assert look(cluster).report["current"]
    assert not proxy.tunnels


def test_no_proxy_may_name_a_range_of_addresses(monkeypatch):
    monkeypatch.setenv("no_proxy", ".test, 192.0.2.0/24")
    assert connection._is_reached_directly("192.0.2.7")
    assert not connection._is_reached_directly("198.51.100.7")


def test_every_call_is_made_as_the_impersonated_user(cluster):
    user = {"token": "t", "as": "jo", "as-uid": "7", "as-groups": ["ops", "dev"]}
    look(cluster, user=user | {"as-user-extra": {"acme.com/team": ["a", "b"]}})
    names = ("User", "Uid", "Group", "Extra-acme.com%2Fteam")
    sent = [[r.headers.get_all(f"Impersonate-{name}") for name in names] for r in cluster.requests]
    assert sent == [[["jo"], ["7"], ["ops", "dev"], ["a", "b"]]] * len(cluster.requests) != []


def test_a_password_and_disable_compression_become_headers(cluster):
    look(cluster, user={"username": "jo", "password": "pw"}, server={"disable-compression": True})
    assert cluster.tokens == {f"Basic {base64.b64encode(b'jo:pw').decode()}"}
    assert cluster.requests[0].headers.get_all("Accept-Encoding") == ["identity"]


def test_a_token_file_wins_over_a_token_and_is_read_again(cluster, tmp_path):
    (tmp_path / "token").write_text("first\n")
    cluster.accepts = lambda _request: (tmp_path / "token").write_text("second")
    look(cluster, user={"token": "stale", "tokenFile": "token"})
    assert cluster.tokens == {"Bearer first", "Bearer second"}


def test_of_merged_files_each_has_its_paths_relative_to_itself(cluster, tmp_path):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    Path(cluster.config).write_text(json.dumps(a_kubeconfig(cluster.url, ca_file="ca.pem")))
    (folder := tmp_path / "users").mkdir()
    ALICE.cert_chain_pems[0].write_to_path(folder / "crt")
    ALICE.private_key_pem.write_to_path(folder / "key")
    other = {
        "users": [
            {"name": "alice", "user": {"client-certificate": "crt", "client-key": "key"}},
            {"name": "broken", "user": {"exec": 7}},
        ],
        "contexts": [{"name": "alice", "context": {"cluster": "test", "user": "alice"}}],
    }
    (folder / "other").write_text(json.dumps(other), encoding="utf-16")
    cluster.config = os.pathsep.join([cluster.config, "absent", str(folder / "other")])
    assert cluster.look("--context", "alice").report["current"]
    assert set(clients(cluster)) == {"alice"}


def test_a_context_needs_no_user(tmp_path):
    with a_cluster(tmp_path) as cluster:
        config = a_kubeconfig(cluster.url) | {"users": None}
        config["contexts"][0]["context"]["user"] = ""
        Path(cluster.config).write_text(json.dumps(config))
        assert cluster.look().report["current"]


def test_in_a_pod_it_uses_the_service_account(cluster, tmp_path, monkeypatch):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.crt")
    (tmp_path / "token").write_text("of-the-pod")
    (tmp_path / "namespace").write_text("billet-agent")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    env = {
        "KUBECONFIG": None,
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": cluster.url.rpartition(":")[2],
    }
    assert dry_run("kubernetes", "--target", "east", env=env).report["current"]
    assert cluster.tokens == {"Bearer of-the-pod"}


@pytest.mark.parametrize(
    ("user", "server", "named"),
    [
        ({"auth-provider": {"name": "oidc", "config": {"id": "hunter2"}}}, {}, "`auth-provider`"),
        ({"exec": PLUGIN | {"interactiveMode": "Always"}}, {}, "`exec.interactiveMode`"),
        ({"exec": PLUGIN | {"apiVersion": "v9"}}, {}, "`exec.apiVersion`"),
        ({"exec": {"apiVersion": "v1"}}, {}, "`command`"),
        ({"as-groups": ["ops"]}, {}, "need `as`"),
        ({"as": "jo\nX-Other: 1"}, {}, "must be printable"),
        ({"token": ["hunter2"]}, {}, "$.token"),
        ({"tokenFile": "absent"}, {}, "`tokenFile`"),
        ({"client-certificate-data": CA_DATA}, {}, "needs `client-key`"),
        ({"client-certificate": "absent"}, {}, "`client-certificate`"),
        ({"client-certificate-data": CA_DATA, "client-key-data": "hunter2"}, {}, "not base64"),
        ({}, {"certificate-authority-data": "eA=="}, "`certificate-authority`"),
        ({}, {"proxy-url": "ftp://me:hunter2@127.0.0.1"}, "`proxy-url`"),
        ({}, {"server": None}, "`server`"),
    ],
)
def test_a_field_that_cannot_work_is_refused_by_its_name(cluster, user, server, named):
    seen = look(cluster, user=user, server=server)
    assert (seen.code, cluster.requests) == (2, [])
    assert named in seen.errors
    assert "hunter2" not in seen.errors


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(lambda config: json.dumps(config, indent="\t"), id="JSON with tabs"),
        pytest.param(lambda config: f"---\n{yaml.safe_dump(config)}---\n", id="between dashes"),
    ],
)
def test_a_kubeconfig_is_read_however_it_was_saved(cluster, saved):
    assert look(cluster, saved=saved).report["current"]


def test_a_broken_kubeconfig_is_not_quoted(cluster):
    Path(cluster.config).write_text("users:\n- user: {token: hunter2\n")
    seen = cluster.look()
    assert (seen.code, seen.reports) == (2, {})
    assert "is not a kubeconfig" in seen.errors
    assert "hunter2" not in seen.errors
