"""A real API server takes the agent with the same kubeconfigs with which it takes kubectl."""

import json
import subprocess

import pytest

from tests.kubernetes.clusters import ACCOUNT
from tests.support.agents import dry_run
from tests.support.kubernetes import SERVER_NAME, a_kubeconfig, a_plugin, as_data, issued
from tests.support.tools import conda_tool
from tests.support.tunnel import tunnel_to


@pytest.fixture
def both_work(control_plane, tmp_path):
    """Whether kubectl and the agent get in. It fails if only one of them does."""

    def both_work(user=None, server=None):
        plane = control_plane
        config = a_kubeconfig(plane.url, plane.token, ca_file=plane.ca_file)
        config["clusters"][0]["cluster"] |= server or {}
        if user:
            config["users"][0]["user"] = user
        (path := tmp_path / "config").write_text(json.dumps(config))
        kubectl = [conda_tool("kubernetes-client", "kubectl"), f"--kubeconfig={path}"]
        done = subprocess.run([*kubectl, "get", "--raw=/api/v1/nodes"], capture_output=True)
        if (info := tmp_path / "exec-info").exists():
            info.rename(tmp_path / "exec-info-of-kubectl")
        seen = dry_run("kubernetes", "--target", "east", "--kubeconfig", path)
        assert (seen.code == 0) == (done.returncode == 0), (seen.errors, done.stderr)
        return seen.code == 0

    return both_work


def a_certificate(plane, group="system:masters"):
    return plane.authority.issue_cert("client.test", common_name="jo", organization_name=group)


def test_a_client_certificate_logs_in(control_plane, both_work):
    certificate = a_certificate(control_plane)
    assert both_work(
        {
            "client-certificate-data": as_data(certificate.cert_chain_pems[0]),
            "client-key-data": as_data(certificate.private_key_pem),
        }
    )


@pytest.mark.parametrize(("group", "works"), [("system:masters", True), ("guests", False)])
def test_a_plugins_certificate_has_its_own_rights(control_plane, both_work, tmp_path, group, works):
    plugin = a_plugin(tmp_path, issued(a_certificate(control_plane, group)))
    assert both_work({"exec": plugin}) == works


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_a_plugin_is_told_what_kubectl_tells_it(control_plane, both_work, tmp_path, version):
    plugin = a_plugin(tmp_path, {"token": control_plane.token}, version=version)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    server = {"extensions": [extension], "tls-server-name": SERVER_NAME}
    server["disable-compression"] = True
    assert both_work({"exec": plugin | {"provideClusterInfo": True}}, server)
    ours, theirs = (tmp_path / name for name in ("exec-info", "exec-info-of-kubectl"))
    assert json.loads(ours.read_text()) == json.loads(theirs.read_text())


def test_the_server_is_verified_under_its_tls_server_name(both_work):
    assert both_work(server={"tls-server-name": SERVER_NAME})
    assert not both_work(server={"tls-server-name": "other.test"})


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_calls_go_through_the_proxy_url(control_plane, both_work, scheme):
    certificate = control_plane.authority.issue_cert("127.0.0.1") if scheme == "https" else None
    with tunnel_to(control_plane.port, certificate=certificate) as proxy:
        assert both_work(server={"proxy-url": f"{scheme}://{proxy.address}"})
    assert len(proxy.tunnels) >= 2


def test_an_administrator_that_acts_as_another_has_only_that_ones_rights(control_plane, both_work):
    admin = {"token": control_plane.token}
    assert both_work(admin | {"as": f"system:serviceaccount:{':'.join(ACCOUNT)}"})
    assert not both_work(admin | {"as": "jo"})
    more = {"as-groups": ["a", "system:masters"], "as-uid": "7", "as-user-extra": {"a.b/c": ["d"]}}
    assert both_work(admin | {"as": "jo"} | more)
