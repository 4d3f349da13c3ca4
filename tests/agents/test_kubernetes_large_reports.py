"""Reports at and past the contract's limits."""

import random
from functools import cache

import msgspec
import pytest
from msgspec.structs import replace

from billet import limits, subjects
from billet.messages import CapacityReported, NodeGroup, WorkloadDetails
from billet_scheduling.messages import read_message
from billet_services.agents.shrinking import shrink, totals_only
from tests.support.kubernetes import RUNNING, a_node, a_pod, tainted
from tests.support.kubernetes_api import a_cluster
from tests.support.kubernetes_reports import NOON, report_of

GPU = "nvidia.com/gpu"


@cache
def busy_cluster(pods_a_workload):
    """2,000 nodes in 12 pools and 3 zones. Each has daemons, and a pod of some workload."""
    chance = random.Random(0)
    nodes, pods = [], []
    for n in range(2000):
        pool = f"a100-highgpu-{n % 12:02}"
        name = f"gke-production-us-central1-{pool}-{chance.getrandbits(32):08x}-{n:04x}"
        labels = {
            "kubernetes.io/hostname": name,
            "kubernetes.io/arch": "amd64",
            "kubernetes.io/os": "linux",
            "node.kubernetes.io/instance-type": "a2-highgpu-8g",
            "topology.kubernetes.io/region": "us-central1",
            "topology.kubernetes.io/zone": f"us-central1-{'abc'[n // 12 % 3]}",
            "cloud.google.com/gke-nodepool": pool,
            "cloud.google.com/gke-accelerator": "nvidia-tesla-a100",
            "nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB",
            "example.com/team": "research",
        }
        size = {"cpu": "95690m", "memory": f"{683_604_508 + chance.randrange(64)}Ki", GPU: "8"}
        size["ephemeral-storage"] = "47060071478"
        nodes.append(a_node(name, labels=labels, spec=tainted(GPU, "present"), **size))
        pods.append(a_pod("daemons", node=name, cpu="463m", memory="731Mi"))
        workload = f"research/finetune-run-{n // pods_a_workload:06}"
        needs = {"cpu": "44", "memory": "320Gi", GPU: "4"}
        pods.append(a_pod("p", workload=workload, node=name, status=RUNNING, **needs))
    return report_of(*pods, nodes=nodes)


def taken_by_billet(report):
    data = msgspec.json.encode(report)
    assert len(data) <= limits.MESSAGE_BYTES
    read_message(subjects.report("any", "any"), data)
    return report


@pytest.mark.parametrize("pods_a_workload", [1, 8])
def test_2000_busy_nodes_with_long_names_fit_with_every_workloads_nodes(pods_a_workload):
    full = busy_cluster(pods_a_workload)
    report = taken_by_billet(shrink(full).report)
    assert [list(group.nodes.values()) for group in report.node_groups] == [
        list(group.nodes.values()) for group in full.node_groups
    ]
    names = {name for group in report.node_groups for name in group.nodes}
    assert (len(report.node_groups), len(names)) == (36, 2000)
    assert {name for one in report.details.values() for name in one.nodes} == names


def test_2000_nodes_keep_their_names_while_there_is_room():
    report = busy_cluster(8)
    report = replace(report, details=dict(list(report.details.items())[:150]))
    assert shrink(report) == (taken_by_billet(report), None)


def a_report(*, nodes=1, groups=1, taints=0, **more):
    taken = {"cpu": "44463m", "memory": "328411Mi", "pods": "12"}
    node_groups = [
        NodeGroup(
            name=f"g{g}",
            taints=[f"t{t}" for t in range(taints)],
            nodes={f"n{g}-{n}": taken for n in range(nodes)},
        )
        for g in range(groups)
    ]
    return CapacityReported(observed_at=NOON, capacity={"cpu": 1}, node_groups=node_groups, **more)


def test_of_too_many_workloads_nodes_those_of_the_not_ready_stay():
    held = WorkloadDetails(nodes={"n0-0": {"cpu": "1"}})
    *ready, starting = ids = [f"{n:0300}" for n in range(1000)]
    report, warning = shrink(
        a_report(ready=ready, not_ready=[starting], details=dict.fromkeys(ids, held))
    )
    assert "some workloads' nodes" in warning
    assert starting in taken_by_billet(report).details
    assert (len(report.ready), len(report.node_groups)) == (999, 1)
    assert 600 < len(report.details) < 1000


def test_a_report_that_is_too_large_keeps_the_sizes_that_fit_and_the_largest_first():
    ids = [f"{n:0100}" for n in range(2000)]
    size = {"cpu": "44463m", "memory": "328411Mi", "pods": "12"}
    details = dict.fromkeys(ids, WorkloadDetails(resources=size, nodes={"n0-0": {}}))
    details[ids[-1]] = WorkloadDetails(resources=size, nodes={"n0-0": {}, "n0-1": {}})
    report, warning = shrink(a_report(nodes=2, ready=ids, details=details))
    assert "some workloads' sizes" in warning
    sized = [workload for workload, one in taken_by_billet(report).details.items() if one.resources]
    assert ids[-1] in sized
    assert 500 < len(sized) < len(report.details) == 2000


def test_sizes_stay_when_the_nodes_must_go():
    held = WorkloadDetails(resources={"cpu": "3"}, nodes={"n0-0": {"cpu": "3"}})
    report, _ = shrink(a_report(taints=65, ready=["w"], details={"w": held}))
    assert taken_by_billet(report).details == {"w": WorkloadDetails(resources={"cpu": "3"})}


@pytest.mark.parametrize(
    ("size", "cause"),
    [
        ({"nodes": 10_000}, "512 KiB"),
        ({"nodes": 10_001}, "10,000 nodes"),
        ({"groups": 1025}, "1,024 groups"),
        ({"taints": 65}, "64 taints"),
    ],
)
def test_past_a_limit_on_nodes_the_totals_are_still_reported(size, cause):
    full = a_report(**size)
    report, warning = shrink(full)
    assert taken_by_billet(report) == totals_only(full)
    assert cause in warning


def test_the_agent_warns_of_what_it_leaves_out(tmp_path):
    taints = [{"key": f"t{n}", "effect": "NoSchedule"} for n in range(65)]
    with a_cluster(tmp_path) as cluster:
        cluster.nodes = [a_node("n1", spec={"taints": taints}, cpu="4")]
        seen = cluster.look()
    assert (seen.code, seen.report["capacity"]["cpu"], seen.report["node_groups"]) == (0, "4", [])
    assert "only totals" in seen.errors
