"""The `node_groups` and `details` of a cluster's report."""

import pytest

from billet import parse_quantity
from billet.messages import NodeGroup, WorkloadDetails
from billet_services.agents.kubernetes.node_groups import NodeGroups, Seen
from billet_services.agents.kubernetes.objects import Taint
from billet_services.agents.kubernetes.selector import Selector
from tests.support.kubernetes import CORDONED, RUNNING, a_node, a_pod, tainted
from tests.support.kubernetes_api import a_cluster
from tests.support.kubernetes_reports import SUCCEEDED, as_nodes, report_of

GPU = "nvidia.com/gpu"
ZONE = "topology.kubernetes.io/zone"


def groups_of(*nodes, **more):
    return report_of(nodes=nodes, **more).node_groups


def labels_of(nodes, **more):
    return {key for group in groups_of(*nodes, **more) for key in group.labels}


def free_on(report, node, resource):
    [group] = [group for group in report.node_groups if node in group.nodes]
    taken = group.nodes[node].get(resource, 0)
    return parse_quantity(group.capacity[resource]) - parse_quantity(taken)


def test_a_node_has_what_all_its_live_pods_request_whoever_owns_them():
    pods = [
        a_pod("ours", workload="w", node="n1", status=RUNNING, cpu="1"),
        a_pod("theirs", node="n1", cpu="2"),
        a_pod("leaving", node="n1", metadata={"deletionTimestamp": "now"}, cpu="500m"),
        a_pod("ended", node="n1", status=SUCCEEDED, cpu="4"),
    ]
    nodes = [a_node(name, cpu="8", **{"hugepages-1Gi": "0"}) for name in ("n1", "n2")]
    assert report_of(*pods, nodes=nodes).node_groups == [
        NodeGroup(
            name="nodes",
            capacity={"cpu": "8", "pods": "110"},
            nodes={"n1": {"cpu": "3500m", "pods": "3"}, "n2": {}},
        )
    ]


def test_a_pending_pod_is_in_the_totals_and_on_no_node():
    report = report_of(a_pod("theirs", cpu="1"), a_pod("ours", workload="w", cpu="2"))
    assert (report.requested["cpu"], report.node_groups[0].nodes) == ("3", {"n1": {}})
    assert report.details == {"w": WorkloadDetails(resources={"cpu": "2", "pods": "1"})}


def test_a_node_that_is_promised_twice_shows_it_so_that_an_eviction_frees_no_more_than_it_does():
    nominee = a_pod("p", status={"nominatedNodeName": "n1"}, cpu="12")
    report = report_of(a_pod("victim", workload="w", node="n1", cpu="8"), nominee)
    assert free_on(report, "n1", "cpu") == -4000


@pytest.mark.parametrize(
    "closed", [{"spec": CORDONED}, {"ready": False}, {"spec": tainted("CriticalAddonsOnly")}]
)
def test_a_node_that_is_not_open_is_in_no_group(closed):
    [group] = groups_of(a_node("n1", cpu="4"), a_node("n2", cpu="4", **closed))
    assert list(group.nodes) == ["n1"]


def test_nodes_that_differ_by_a_few_kibibytes_are_one_group_and_keep_their_exact_room():
    sizes = {f"n{n}": 129_604_508 + 4 * (n * 7 % 5) for n in range(5)}
    nodes = [a_node(name, cpu="8", memory=f"{size}Ki") for name, size in sizes.items()]
    report = report_of(a_pod("p", node="n0", memory="8Ki"), nodes=nodes)
    assert len(report.node_groups) == 1
    sizes["n0"] -= 8
    assert {name: free_on(report, name, "memory") // 1_024_000 for name in sizes} == sizes


@pytest.mark.parametrize("other", [{"memory": "32Gi"}, {GPU: "7"}, {GPU: "0"}, {"cpu": "7900m"}])
def test_nodes_of_another_size_are_another_group(other):
    size = {"cpu": "8", "memory": "64Gi", GPU: "8"}
    groups = groups_of(a_node("n1", **size), a_node("n2", **size | other))
    assert [(group.name, *group.nodes) for group in groups] == [("nodes", "n1"), ("nodes#2", "n2")]


def test_a_taint_is_its_key_and_value_and_only_if_it_keeps_pods_off():
    taints = [
        {"key": GPU, "value": "present", "effect": "NoSchedule"},
        {"key": GPU, "value": "present", "effect": "NoExecute"},
        {"key": "spot", "effect": "NoExecute"},
        {"key": "old", "effect": "PreferNoSchedule"},
    ]
    groups = groups_of(a_node("n1", cpu="4"), a_node("n2", spec={"taints": taints}, cpu="4"))
    assert [group.taints for group in groups] == [[], [f"{GPU}=present", "spot"]]


def test_the_labels_are_the_well_known_ones_and_the_users_own():
    wanted = {
        "cloud.google.com/gke-nodepool": "train",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "a2-highgpu-8g",
        "nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB",
        ZONE: "us-central1-a",
        "model": "a100",
        "example.com/team": "vision",
    }
    unwanted = [
        "kubernetes.io/hostname",
        "alpha.eksctl.io/instance-id",
        "topology.topolvm.io/node",
        "nvidia.com/gfd.timestamp",
        "feature.node.kubernetes.io/cpu-cpuid.AVX2",
    ]
    nodes = [a_node(n, labels=wanted | dict.fromkeys(unwanted, n), cpu="4") for n in ("n1", "n2")]
    [group] = groups_of(*nodes)
    assert (group.name, group.labels) == ("train", wanted)
    assert labels_of(nodes, node_labels=(unwanted[-1],)) == {*wanted, unwanted[-1]}


def test_a_users_label_is_left_out_if_it_is_nearly_unique_or_makes_too_many_groups():
    def nodes(count):
        return [
            a_node(f"n{n}", labels={"serial": f"{n}", "rack": f"{n // 2}", "model": f"{n % 2}"})
            for n in range(count)
        ]

    assert labels_of(nodes(4)) == {"serial", "rack", "model"}
    assert labels_of(nodes(40)) == {"rack", "model"}
    assert labels_of(nodes(200)) == {"model"}
    assert labels_of(nodes(200), node_labels=("rack",)) == {"rack", "model"}


def test_of_too_many_labels_the_named_and_the_well_known_stay_and_the_rest_get_a_warning(tmp_path):
    with a_cluster(tmp_path) as cluster:
        labels = {f"own-{n:02}": "x" for n in range(64)} | {ZONE: "a"}
        cluster.nodes = [a_node("n1", labels=labels, cpu="4")]
        seen = cluster.look("--node-label", "own-63")
    [group] = seen.report["node_groups"]
    assert labels.keys() - group["labels"].keys() == {"own-62"}
    assert "'own-62' is not reported" in seen.errors


def test_a_group_that_spans_zones_shares_what_it_can_add_between_them():
    nodes = [a_node(zone, labels={"pool": "gpu", ZONE: zone}, cpu="4") for zone in "ab"]
    starting = tainted("node.kubernetes.io/not-ready")
    nodes.append(a_node("new", labels={"pool": "gpu"}, ready=False, spec=starting, cpu="4"))
    nodes.append(a_node("cordoned", labels={"pool": "gpu", ZONE: "a"}, spec=CORDONED, cpu="4"))
    report = report_of(nodes=nodes, groups=NodeGroups("pool", {"gpu": 6}))
    assert {group.name: group.can_add for group in report.node_groups} == {"gpu/a": 2, "gpu/b": 1}
    assert (report.capacity["cpu"], report.ceiling["cpu"]) == ("8", "20")


def test_a_node_that_lost_its_devices_is_not_what_a_group_adds():
    sizes = {"n1": "8", "n2": "8", "broken": "0"}
    nodes = [a_node(name, labels={"pool": "gpu"}, **{GPU: gpus}) for name, gpus in sizes.items()]
    groups = groups_of(*nodes, groups=NodeGroups("pool", {"gpu": 5}))
    assert {group.capacity.get(GPU): group.can_add for group in groups} == {"8": 2, None: 0}


def test_a_group_that_was_never_seen_is_as_stated():
    stated = NodeGroups(
        "pool",
        {"gpu": 10**6},
        node_sizes={"gpu": {GPU: 8000}},
        node_labels={"gpu": {"vendor.nvidia.com/model": "a100"}},
        node_taints={"gpu": [Taint(GPU, "present", "NoSchedule")]},
    )
    assert groups_of(groups=stated, selector=Selector.parse("role=worker")) == [
        NodeGroup(
            name="gpu",
            labels={"pool": "gpu", "role": "worker", "vendor.nvidia.com/model": "a100"},
            taints=[f"{GPU}=present"],
            capacity={GPU: "8"},
            can_add=10_000,
        )
    ]


def test_a_group_that_scales_to_zero_is_remembered():
    groups = NodeGroups("pool", {"gpu": 2})
    node = a_node("n1", labels={"pool": "gpu", "model": "a100"}, spec=tainted("gpu"), cpu="4")
    [group] = groups_of(groups=groups, seen=groups.remember(as_nodes([node]), Seen()))
    assert (group.labels["model"], group.taints, group.can_add) == ("a100", ["gpu"], 2)


def test_a_stated_size_that_leaves_room_for_daemons_is_kept_apart_from_the_real_nodes():
    node = a_node("n1", labels={"pool": "a"}, memory="100Gi")
    stated = NodeGroups("pool", {"a": 3}, {"a": {"memory": parse_quantity("99Gi")}})
    groups = groups_of(node, groups=stated)
    assert {group.capacity["memory"]: group.can_add for group in groups} == {"100Gi": 0, "99Gi": 2}


def test_a_ready_workload_has_its_size_and_what_it_holds_on_each_node():
    on = ("n1", "n1", "n2")
    pods = [a_pod("p", workload="Web", node=node, status=RUNNING, cpu="1") for node in on]
    report = report_of(*pods, nodes=[a_node(name, cpu="4") for name in ("n1", "n2")])
    assert report.details == {
        "Web": WorkloadDetails(
            resources={"cpu": "3", "pods": "3"},
            nodes={"n1": {"cpu": "2", "pods": "2"}, "n2": {"cpu": "1", "pods": "1"}},
        )
    }


def test_a_partly_bound_workload_is_counted_in_full_and_holds_only_its_bound_pods():
    pods = [a_pod("p", workload="w", node=node, cpu="3") for node in ("n1", "cordoned", None)]
    nodes = [a_node("n1", cpu="8"), a_node("cordoned", spec=CORDONED, cpu="8")]
    report, one = report_of(*pods, nodes=nodes), {"cpu": "3", "pods": "1"}
    assert (report.requested["cpu"], report.counted["w"]["cpu"]) == ("6", "9")
    assert report.node_groups[0].nodes == {"n1": one}
    assert report.details == {
        "w": WorkloadDetails(
            resources={"cpu": "9", "pods": "3"}, nodes={"n1": one, "cordoned": one}
        )
    }


def test_the_targets_own_placeholders_take_no_room_but_another_targets_do():
    pods = [
        a_pod(owner, node="n1", metadata={"labels": {"billet/probe": owner}}, cpu=cpu)
        for owner, cpu in (("us", "1"), ("them", "2"))
    ]
    assert report_of(*pods, placeholder_owner="us").node_groups[0].nodes["n1"]["cpu"] == "2"


def test_nodes_can_be_turned_off():
    report = report_of(a_pod("p", workload="w", node="n1", status=RUNNING), with_nodes=False)
    assert (report.node_groups, report.details["w"].nodes) == ([], {})
