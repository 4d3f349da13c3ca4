"""What the agent reports of a real cluster, with only the rights that it ships with."""

import shutil

import pytest

from billet_services.agents.kubernetes import api
from tests.kubernetes.clusters import ACCOUNT, DEPLOY, custom_resource, install_agent
from tests.support.agents import dry_run
from tests.support.kubernetes import (
    RUNNING,
    a_container,
    a_node,
    a_pod,
    kustomize,
    requiring,
    tainted,
    term,
)
from tests.support.kubernetes_reports import report_of

GPU = "nvidia.com/gpu"
NAME = "metadata.name"
NUMBERS = [("cores", "9"), ("cores", "10"), ("cores", "11"), ("zone", "1"), ("rack", "1")]


def look(cluster, *arguments, kubeconfig=None):
    config = kubeconfig or cluster.agent
    return dry_run("kubernetes", "--target", "east", "--kubeconfig", config, *arguments)


def test_a_cluster_is_added_up_over_many_pages(cluster, monkeypatch):
    monkeypatch.setattr(api, "PAGE_SIZE", 2)
    worker = {"role": "worker", "group": "small"}
    [job] = cluster.apply(
        {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": "train", "annotations": {"billet/workload": "train"}},
            "spec": {
                "template": {"spec": {"restartPolicy": "Never", "containers": [a_container()]}}
            },
        }
    )
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "controller": True}
    of_job = {"ownerReferences": [owner | {"uid": job["metadata"]["uid"]}]}
    cluster.apply(
        a_node("w1", labels=worker, cpu="4", memory="16Gi", **{GPU: "2"}),
        a_node("w2", labels=worker, cpu="4", memory="16Gi", **{GPU: "2"}),
        a_node("w3", labels=worker, ready=False, cpu="4", memory="16Gi", **{GPU: "2"}),
        a_node("infra", cpu="1"),
        a_pod("train-0", node="w1", status=RUNNING, metadata=of_job, cpu="1", **{GPU: "2"}),
        a_pod("done", workload="done", node="w1", status={"phase": "Succeeded"}, cpu="3"),
        a_pod("pending", workload="big", cpu="5"),
        a_pod("daemon", node="w2", cpu="0.25"),
        a_pod("router", node="infra", cpu="1"),
    )
    seen = look(
        cluster,
        *("--selector", "role in (worker)", "--group-label", "group"),
        *("--group-max", "small=5", "--group-max", "zero=2", "--group-node", "zero:cpu=32"),
    )
    assert (seen.code, seen.errors) == (0, "")
    assert seen.report["capacity"] == {"cpu": "8", "memory": "32Gi", GPU: "4", "pods": "220"}
    assert seen.report["ceiling"] == {"cpu": "84", "memory": "80Gi", GPU: "10", "pods": "550"}
    assert seen.report["requested"] == {"cpu": "6250m", GPU: "2", "pods": "3"}
    assert seen.report["usage"] == {}
    assert (seen.report["ready"], seen.report["finished"]) == (["train"], ["done"])
    assert seen.report["counted"] == {"big": {"cpu": "5", "pods": "1"}}


def test_the_room_that_it_reports_is_exactly_what_the_real_scheduler_gives_out(cluster):
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "sandbox"}
    overhead = {"podFixed": {"cpu": "250m"}}
    cluster.apply(runtime | {"metadata": {"name": "sandbox"}, "overhead": overhead})
    sidecar, init = a_container("s", sidecar=True, cpu="1"), a_container("i", cpu="3")
    cluster.apply(
        a_node("n1", cpu="20"),
        a_pod("init", node="n1", cpu="1", spec={"initContainers": [init, sidecar]}),
        a_pod("sidecar", node="n1", cpu="1", spec={"initContainers": [sidecar, init]}),
        a_pod("whole", node="n1", cpu="1", spec={"resources": {"requests": {"cpu": "2"}}}),
        a_pod("overhead", node="n1", cpu="1", spec={"runtimeClassName": "sandbox"}),
        a_pod("ended", node="n1", cpu="7", status={"phase": "Failed"}),
    )
    free = 20_000 - int(look(cluster).report["requested"]["cpu"].removesuffix("m"))

    def scheduled(name):
        pod = cluster.call("GET", f"/api/v1/namespaces/default/pods/{name}")
        return [condition["status"] for condition in pod["status"].get("conditions", ())]

    cluster.apply(a_pod("too-large", cpu=f"{free + 1}m"), a_pod("exact", cpu=f"{free}m"))
    cluster.until(lambda: scheduled("exact") == ["True"], "the pod that fits to be bound")
    assert cluster.until(lambda: scheduled("too-large"), "a verdict") == ["False"]


def test_a_pending_pod_is_charged_exactly_if_the_real_scheduler_finds_it_a_node(cluster):
    specs = [
        *(requiring(term("zone", op, zone)) for op in ("In", "NotIn") for zone in "ab"),
        *(requiring(term(k, op)) for op in ("Exists", "DoesNotExist") for k in ("zone", "rack")),
        *(requiring(term(k, op, n)) for op in ("Gt", "Lt") for k, n in NUMBERS),
        *(requiring(term(NAME, op, n, field=True)) for op in ("In", "NotIn") for n in ("n1", "x")),
        requiring({}),
        requiring(term("zone", "In", "b"), term("cores", "Exists")),
        requiring(term("zone", "In", "a")) | {"nodeSelector": {"cores": "9"}},
        {"tolerations": []},
        {"tolerations": [{"key": "team", "value": "web"}]},
        {"tolerations": [{"key": "team", "operator": "Exists", "effect": "NoExecute"}]},
    ]
    labels, tolerant = (
        {"zone": "a", "cores": "10"},
        {"tolerations": [{"key": "team", "value": "ml"}]},
    )
    [node] = cluster.apply(a_node("n1", labels=labels, spec=tainted("team", "ml"), cpu="100"))
    pods = cluster.apply(*(a_pod(f"p{n}", spec=tolerant | s, cpu="1") for n, s in enumerate(specs)))

    def is_scheduled(pod):
        path = f"/api/v1/namespaces/default/pods/{pod['metadata']['name']}"
        [verdict] = cluster.until(
            lambda: cluster.call("GET", path)["status"].get("conditions"), path
        )
        return verdict["status"] == "True"

    # `pods` are as they were before the scheduler saw them.
    charged = [bool(report_of(pod, nodes=[node]).requested) for pod in pods]
    cluster.until(lambda: list(map(is_scheduled, pods)) == charged, "the scheduler to agree")
    assert 0 < sum(charged) < len(pods)


def test_two_targets_on_one_cluster_each_list_their_own_workloads(cluster):
    cluster.apply(
        *(a_node(pool, labels={"pool": pool}, cpu="4") for pool in "ab"),
        a_pod("runs", workload="on-a", node="a", status=RUNNING, cpu="1"),
        a_pod("waits", workload="for-b", spec=requiring(term("pool", "In", "b")), cpu="5"),
    )
    a, b = (look(cluster, "--selector", f"pool={pool}").report for pool in "ab")
    assert (a["ready"], a["not_ready"], a["requested"]["cpu"]) == (["on-a"], [], "1")
    assert (b["ready"], b["not_ready"], b["requested"]["cpu"]) == ([], ["for-b"], "5")


def test_usage_comes_from_the_metrics_api(cluster):
    cluster.apply(a_node("n1", cpu="4", memory="16Gi"))
    with custom_resource(cluster, "metrics.k8s.io", "NodeMetrics", "nodes", "Cluster"):
        metrics = {"apiVersion": "metrics.k8s.io/v1beta1", "kind": "NodeMetrics"}
        usage = {"cpu": "812345678n", "memory": "2097152Ki"}
        cluster.apply(metrics | {"metadata": {"name": "n1"}, "usage": usage})
        assert look(cluster).report["usage"] == {"cpu": "813m", "memory": "2Gi"}


def test_a_metrics_api_that_is_down_leaves_the_report_not_current(cluster):
    absent = {"name": "metrics-server", "namespace": "kube-system"}
    service = {
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1beta1.metrics.k8s.io"},
        "spec": {"group": "metrics.k8s.io", "version": "v1beta1", "service": absent}
        | {"groupPriorityMinimum": 100, "versionPriority": 100},
    }
    path, discovery = cluster.path_of(service), "/apis/metrics.k8s.io/v1beta1"
    cluster.until(lambda: cluster.http.get(path).status_code == 404, "no other metrics API")
    cluster.apply(service)
    try:
        cluster.until(lambda: cluster.http.get(discovery).status_code == 503, "it to be down")
        seen = look(cluster)
        assert (seen.code, seen.report["current"]) == (1, False)
        assert "--no-usage" in seen.errors
        assert look(cluster, "--no-usage").report["current"]
    finally:
        cluster.call("DELETE", path)
        cluster.until(lambda: cluster.http.get(discovery).status_code == 404, "it to go")


def test_the_aro_hcp_preset_reads_hosted_control_planes(cluster):
    def hosted(name, available):
        annotations = {"azure.microsoft.com/hcp-cluster-azure-resource-id": f"/clusters/{name}"}
        return (
            {"apiVersion": "v1", "kind": "Namespace"}
            | {"metadata": {"name": name, "annotations": annotations}},
            {"apiVersion": "hypershift.openshift.io/v1beta1", "kind": "HostedControlPlane"}
            | {"metadata": {"name": name, "namespace": name}}
            | {"status": {"conditions": [{"type": "Available", "status": available}]}},
            a_pod("api", node="w1", status=RUNNING, metadata={"namespace": name}, **{nic: "3"}),
        )

    nic = "aro.openshift.io/swift-nic"
    assert "no HostedControlPlane API" in look(cluster, "--preset", "aro-hcp").errors
    kind = ("hypershift.openshift.io", "HostedControlPlane", "hostedcontrolplanes", "Namespaced")
    with custom_resource(cluster, *kind):
        cluster.apply(
            a_node("w1", labels={"aro-hcp.azure.com/role": "worker"}, **{nic: "16"}),
            a_node("system", **{nic: "100"}),
            *hosted("up", "True"),
            *hosted("starting", "False"),
        )
        assert not look(cluster, "--preset", "aro-hcp").report["current"]
        install_agent(cluster, "aro-hcp")
        report = look(cluster, "--preset", "aro-hcp").report
    assert (report["capacity"][nic], report["requested"][nic]) == ("16", "6")
    assert (report["ready"], report["not_ready"]) == (["/clusters/up"], ["/clusters/starting"])
    assert report["counted"]["/clusters/starting"][nic] == "3"


def test_without_its_rights_it_says_which_is_missing_and_shows_nothing(cluster):
    cluster.apply(
        a_node("n1", cpu="4"),
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "nobody"}},
    )
    seen = look(cluster, kubeconfig=cluster.kubeconfig_of("default", "nobody"))
    assert (seen.code, seen.report["current"], seen.report["capacity"]) == (1, False, {})
    assert 'cannot list resource "nodes"' in seen.errors
    assert "give the agent the roles in deploy/agent" in seen.errors


@pytest.mark.parametrize(
    ("verb", "resource", "namespace"),
    [
        ("list", "secrets", "billet-agent"),
        ("create", "pods", "billet-agent"),
        ("delete", "pods", "default"),
        ("patch", "nodes", ""),
    ],
)
def test_its_roles_reach_no_further_than_it_needs(control_plane, verb, resource, namespace):
    assert not control_plane.allows(*ACCOUNT, verb=verb, resource=resource, namespace=namespace)


def test_the_shipped_deployment_is_admitted_and_its_command_runs(cluster, tmp_path):
    folder = shutil.copytree(DEPLOY, tmp_path / "agent")
    top = folder / "kustomization.yaml"
    top.write_text(top.read_text().replace("# components", "components").replace("#   -", "  -"))
    manifests = {each["kind"]: each for each in kustomize(folder)}
    cluster.apply(manifests["ConfigMap"], manifests["Deployment"])
    template = manifests["Deployment"]["spec"]["template"]
    pod = {"metadata": {"name": "agent"}, "spec": template["spec"]}
    cluster.call("POST", "/api/v1/namespaces/billet-agent/pods?dryRun=All", pod)

    [container] = template["spec"]["containers"]
    settings = manifests["ConfigMap"]
    assert container["envFrom"][0]["configMapRef"]["name"] == settings["metadata"]["name"]
    target = settings["data"]["BILLET_TARGET"]
    arguments = [each.replace("$(BILLET_TARGET)", target) for each in container["args"][1:]]
    assert {"--probes", "--preset=aro-hcp"} < set(arguments)
    assert list(dry_run(*arguments, "--kubeconfig", cluster.agent).reports) == [target]
