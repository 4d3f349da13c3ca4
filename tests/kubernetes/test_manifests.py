"""deploy/kubernetes, judged by a real API server, and its pods rehearsed on local servers."""

import copy
import shutil
import subprocess
import textwrap
import tomllib
from pathlib import Path

import httpx
import pytest

from tests.operations.secured import GENERATOR, SHIPPED, shipped_logins
from tests.support.kubernetes import kustomize
from tests.support.servers import BILLET, SERVICES, free_port
from tests.support.up import eventually

ROOT = Path(__file__).parents[2]
NAMES = (*SERVICES, "api", "console")


@pytest.fixture(scope="module")
def manifests():
    return kustomize(ROOT / "deploy" / "kubernetes")


def of_kind(manifests, kind):
    return {each["metadata"]["name"]: each for each in manifests if each["kind"] == kind}


def containers_in(manifests):
    pods = [each["spec"]["template"]["spec"] for each in of_kind(manifests, "Deployment").values()]
    return [each for pod in pods for each in pod["containers"] + pod.get("initContainers", [])]


def selects(labels, deployment):
    return labels.items() <= deployment["spec"]["template"]["metadata"]["labels"].items()


def test_the_api_server_takes_them_and_admits_their_pods_as_restricted(control_plane, manifests):
    def admission(template):
        pod = {"apiVersion": "v1", "kind": "Pod"} | copy.deepcopy(template)
        pod["metadata"]["name"] = "trial"
        return control_plane.http.post("/api/v1/namespaces/billet/pods?dryRun=All", json=pod)

    deployments = of_kind(control_plane.apply(*manifests), "Deployment")
    assert set(deployments) == set(NAMES)
    for deployment in deployments.values():
        answer = admission(deployment["spec"]["template"])
        assert answer.is_success, answer.text

    lax = deployments["placement"]["spec"]["template"]
    del lax["spec"]["securityContext"]
    assert 'violates PodSecurity "restricted' in admission(lax).json()["message"]


def test_each_has_several_replicas_under_a_budget_of_its_own(manifests):
    deployments, budgets = (of_kind(manifests, k) for k in ("Deployment", "PodDisruptionBudget"))
    for name in NAMES:
        assert deployments[name]["spec"]["replicas"] > budgets[name]["spec"]["maxUnavailable"] > 0
        selector = budgets[name]["spec"]["selector"]["matchLabels"]
        assert [each for each in NAMES if selects(selector, deployments[each])] == [name]
    for name in ("api", "console"):
        selector = of_kind(manifests, "Service")[name]["spec"]["selector"]
        assert [each for each in NAMES if selects(selector, deployments[each])] == [name]


def test_only_the_api_can_be_reached_and_only_the_services_get_the_database(manifests):
    deployments = of_kind(manifests, "Deployment")
    policies = [each["spec"] for each in of_kind(manifests, "NetworkPolicy").values()]
    [allowed] = [each["podSelector"]["matchLabels"] for each in policies if "ingress" in each]
    assert [each for each in NAMES if selects(allowed, deployments[each])] == ["api"]
    assert {each for each in NAMES if "DATABASE" in str(deployments[each])} == set(SERVICES)


def test_the_image_is_this_version(manifests):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert {each["image"] for each in containers_in(manifests)} == {f"billet:{version}"}


@pytest.mark.parametrize(
    ("name", "login"), [("placement", "service"), ("api", "api"), ("console", "viewer")]
)
def test_a_pod_starts_from_its_secret_files_and_passes_its_probes(
    name, login, manifests, tmp_path, database_url, start_nats, monkeypatch
):
    for each in tomllib.loads(shipped_logins()).values():
        monkeypatch.setenv(each["password_env"], "secret")
    (tmp_path / "accounts.conf").write_text(GENERATOR["configuration"](shipped_logins()))
    nats_url = start_nats(Path(shutil.copy(SHIPPED / "nats-server.conf", tmp_path))).url
    secrets = {"database-url": database_url, "nats-user": login, "nats-password": "secret"}
    secrets["tokens.yaml"] = "tokens: []"
    for key, value in secrets.items():
        (tmp_path / key).write_text(value)
    [settings] = of_kind(manifests, "ConfigMap").values()
    pod = of_kind(manifests, "Deployment")[name]["spec"]["template"]["spec"]
    [main] = pod["containers"]
    [port], local_port = main["ports"], free_port()

    def local(text):
        text = text.replace(main["volumeMounts"][0]["mountPath"], str(tmp_path))
        return text.replace("0.0.0.0", "127.0.0.1").replace(
            str(port["containerPort"]), str(local_port)
        )

    def start(container):
        env = settings["data"] | {each["name"]: each["value"] for each in container.get("env", [])}
        env = {key: local(value) for key, value in env.items()}
        env |= {"BILLET_NATS_URL": nats_url, "BILLET_STREAM_REPLICAS": "1"}
        return subprocess.Popen([*BILLET, *map(local, container["args"])], env=env)

    def passes(probe):
        assert probe["httpGet"]["port"] == port["name"]
        assert process.poll() is None
        try:
            url = f"http://127.0.0.1:{local_port}{probe['httpGet']['path']}"
            return httpx.get(url, trust_env=False).is_success
        except httpx.TransportError:
            return False

    for container in pod.get("initContainers", []):
        assert start(container).wait() == 0
    with start(main) as process:
        try:
            for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
                eventually(lambda kind=kind: passes(main[kind]))
        finally:
            process.kill()


def test_the_overlay_in_the_manual_reaches_every_container(tmp_path):
    manual = (ROOT / "docs" / "operations" / "deploy.md").read_text()
    shutil.copytree(ROOT / "deploy" / "kubernetes", tmp_path / "kubernetes")
    (tmp_path / "mine").mkdir()
    overlay = textwrap.dedent(manual.split("```yaml\n")[1].split("```")[0])
    (tmp_path / "mine" / "kustomization.yaml").write_text(overlay)

    built = kustomize(tmp_path / "mine")
    [(name, settings)] = of_kind(built, "ConfigMap").items()
    assert settings["data"]["BILLET_NATS_URL"] == "nats://nats.messaging.svc:4222"
    for container in containers_in(built):
        assert container["image"].startswith("registry.example/billet:")
        assert container["envFrom"] == [{"configMapRef": {"name": name}}]
