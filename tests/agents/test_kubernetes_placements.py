"""Where Billet places a request, given what the agent reports of a cluster."""

import json

import pytest
from click.testing import CliRunner

from billet_services.cli import main
from tests.support.kubernetes import CORDONED, RUNNING, UNSCHEDULABLE, a_node, a_pod
from tests.support.kubernetes_api import a_cluster

GPU = "nvidia.com/gpu"


@pytest.fixture
def cluster(tmp_path):
    with a_cluster(tmp_path) as cluster:
        yield cluster


def target_for(cluster, resources, *pods, known=None):
    """`known` gives the sizes of the workloads that Billet has been asked for."""
    cluster.pods = lambda _request: (200, {"items": pods})
    requests = [
        {"type": "workload.requested", "workload": workload, "resources": size}
        for workload, size in ((known or {}) | {"new": resources}).items()
    ]
    messages = json.dumps([cluster.look().report, *requests])
    plan = CliRunner().invoke(main, ["plan", "--offline", "--json", "-f", "-"], input=messages)
    [new] = [row for row in json.loads(plan.stdout)["workloads"] if row["workload"] == "new"]
    return new["target"]


@pytest.mark.parametrize("status", [RUNNING, {"phase": "Running"}], ids=["ready", "not ready"])
def test_a_job_on_a_cordoned_node_takes_no_room_on_the_others(cluster, status):
    size = {"cpu": "4", GPU: "4"}
    cluster.nodes = [a_node("n1", spec=CORDONED, **size), a_node("n2", **size)]
    train = a_pod("train", workload="train", node="n1", status=status, **size)
    assert target_for(cluster, size, train, known={"train": size}) == "east"


def test_the_pods_that_a_workload_on_a_cordoned_node_still_lacks_do_take_room(cluster):
    cluster.nodes = [a_node("n1", spec=CORDONED, cpu="8"), a_node("n2", cpu="8")]
    first_half, known = a_pod("a", workload="web", node="n1", cpu="3"), {"web": {"cpu": 6}}
    assert target_for(cluster, {"cpu": 5}, first_half, known=known) == "east"
    assert target_for(cluster, {"cpu": 6}, first_half, known=known) is None


def test_a_pod_that_can_never_run_closes_nothing(cluster):
    cluster.nodes = [a_node("n1", cpu="48"), a_node("n2", cpu="48")]
    assert target_for(cluster, {"cpu": 1}, a_pod("typo", status=UNSCHEDULABLE, cpu="250")) == "east"


def test_a_virtual_node_is_no_capacity(cluster):
    taint = {"key": "virtual-kubelet.io/provider", "value": "cloud", "effect": "NoSchedule"}
    burst = a_node("burst", labels={"type": "virtual-kubelet"}, spec={"taints": [taint]}, cpu="1k")
    cluster.nodes = [a_node("n1", cpu="2"), burst]
    assert target_for(cluster, {"cpu": 64}) is None
    assert target_for(cluster, {"cpu": 2}) == "east"


def test_a_failed_job_that_its_controller_will_make_again_has_not_finished(cluster):
    owner = {"kind": "JobSet", "name": "train", "uid": "s1", "controller": True}
    metadata = {"annotations": {"billet/workload": "train"}, "ownerReferences": [owner]}
    failed = {"conditions": [{"type": "Failed", "status": "True"}]}
    cluster.jobs = [{"metadata": metadata, "status": failed}]
    report = cluster.look().report
    assert (report["finished"], report["not_ready"]) == ([], ["train"])
    assert target_for(cluster, {"cpu": 1}) == "east"
