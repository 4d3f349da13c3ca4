"""Which nodes count, and which pods are charged to them."""

import pytest

from billet_services.agents.kubernetes.node_groups import NodeGroups
from tests.support.kubernetes import (
    CORDONED,
    GATED,
    RUNNING,
    UNSCHEDULABLE,
    a_node,
    a_pod,
    requiring,
    tainted,
    term,
)
from tests.support.kubernetes_reports import NODE, report_of

GPU = "nvidia.com/gpu"
NOT_READY_TAINTS = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "node.cilium.io/agent-not-ready",
    "karpenter.sh/unregistered",
    "startup-taint.cluster-autoscaler.kubernetes.io/driver",
]
CLOSING_TAINTS = [
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node-role.kubernetes.io/control-plane",
    "CriticalAddonsOnly",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/spot-itn",
    "virtual-kubelet.io/provider",
]
GROUP = {"group": "a"}


def cpu_requested(*pods, **more):
    return report_of(*pods, **more).requested.get("cpu", "0")


def up_to(nodes):
    return NodeGroups("group", {"a": nodes})


@pytest.mark.parametrize("effect", ["NoSchedule", "NoExecute"])
@pytest.mark.parametrize("key", NOT_READY_TAINTS + CLOSING_TAINTS)
def test_a_node_under_a_system_taint_gives_nothing_and_is_charged_nothing(key, effect):
    nodes = [NODE, a_node("n2", labels=GROUP, spec=tainted(key, effect=effect), cpu="4")]
    report = report_of(a_pod("p", workload="w", node="n2", cpu="1"), nodes=nodes, groups=up_to(1))
    assert (report.capacity["cpu"], report.requested) == ("16", {})
    assert report.ceiling["cpu"] == ("19" if key in NOT_READY_TAINTS else "16")


@pytest.mark.parametrize(
    "spec",
    [
        tainted(GPU),
        tainted("node-role.kubernetes.io/infra"),
        tainted("kubernetes.azure.com/scalesetpriority", "spot"),
        tainted("node-role.kubernetes.io/master", effect="PreferNoSchedule"),
    ],
)
def test_a_taint_that_workloads_may_tolerate_leaves_a_node_open(spec):
    assert report_of(nodes=[a_node("n1", spec=spec, cpu="4")]).capacity["cpu"] == "4"


@pytest.mark.parametrize(
    "labels", [{"type": "virtual-kubelet"}, {"eks.amazonaws.com/compute-type": "fargate"}]
)
def test_a_virtual_node_needs_no_taint_to_be_left_out_and_its_workloads_are_listed(labels):
    pod = a_pod("p", workload="w", node="burst", status=RUNNING, cpu="8")
    report = report_of(pod, nodes=[NODE, a_node("burst", labels=labels, cpu="1k")])
    assert (report.capacity["cpu"], report.requested, report.ready) == ("16", {}, ["w"])


@pytest.mark.parametrize("node", ["cordoned", "down", "deleted"])
def test_a_pod_on_an_excluded_node_is_counted_for_its_workload_but_charged_to_no_node(node):
    nodes = [NODE, a_node("cordoned", spec=CORDONED, cpu="8"), a_node("down", ready=False, cpu="8")]
    pods = a_pod("daemon", node=node, cpu="1"), a_pod("p", workload="w", node=node, cpu="2")
    report = report_of(*pods, nodes=nodes)
    assert (report.requested, report.counted["w"]["cpu"]) == ({}, "2")


@pytest.mark.parametrize(("left", "charged"), [({}, None), ({GPU: "0"}, None), ({GPU: "3"}, "3")])
def test_the_pods_of_a_node_that_lost_its_devices_take_none_from_the_others(left, charged):
    nodes = [a_node("broken", cpu="8", **left), a_node("whole", cpu="8", **{GPU: "4"})]
    report = report_of(a_pod("p", workload="w", node="broken", cpu="1", **{GPU: "4"}), nodes=nodes)
    assert (report.requested["cpu"], report.requested.get(GPU)) == ("1", charged)
    assert report.counted["w"][GPU] == "4"


def test_a_node_that_uses_more_than_it_offers_takes_nothing_from_the_others():
    metrics = [{"metadata": {"name": "n1"}, "usage": {"cpu": "17"}}]
    report = report_of(nodes=[NODE, a_node("n2", cpu="4")], metrics=metrics)
    assert report.usage["cpu"] == "16"


@pytest.mark.parametrize(
    "pod",
    [
        {"spec": GATED, "cpu": "1"},
        {"status": UNSCHEDULABLE, "cpu": "1"},
        {"cpu": "17"},
        {"cpu": "1", GPU: "1"},
        {"spec": {"nodeSelector": {"zone": "none"}}, "cpu": "1"},
    ],
    ids=["gated", "unschedulable", "larger than a node", "needs a device", "selects no node"],
)
def test_a_pending_pod_that_cannot_start_takes_room_only_if_it_is_a_workloads(pod):
    nodes = [NODE, a_node("n2", cpu="16")]
    assert cpu_requested(a_pod("p", **pod), nodes=nodes) == "0"
    assert cpu_requested(a_pod("p", workload="w", **pod), nodes=nodes) == pod["cpu"]


def test_others_pending_pods_take_only_the_room_that_each_node_has_left():
    nodes = [a_node("n1", cpu="10"), a_node("n2", cpu="10")]
    backlog = [a_pod(f"p{n}", cpu="4") for n in range(50)]
    assert cpu_requested(*backlog, nodes=nodes) == "16"
    assert cpu_requested(*backlog, a_pod("bound", node="n1", cpu="7"), nodes=nodes) == "15"
    assert cpu_requested(*backlog, a_pod("ours", workload="w", cpu="7"), nodes=nodes) == "15"


def test_a_node_with_all_the_pods_that_it_may_have_takes_no_other():
    pods = a_pod("bound", node="n1", cpu="1"), a_pod("p", cpu="2")
    assert cpu_requested(*pods, nodes=[a_node("n1", cpu="4", pods="1")]) == "1"


def test_a_pod_that_preempts_others_holds_the_room_of_its_nominated_node():
    nominee = a_pod("p", status=UNSCHEDULABLE | {"nominatedNodeName": "n1"}, cpu="12")
    nodes = [NODE, a_node("n2", cpu="4")]
    assert cpu_requested(a_pod("victim", node="n1", cpu="8"), nominee, nodes=nodes) == "16"


@pytest.mark.parametrize(
    "pod",
    [
        {"spec": requiring(term("metadata.name", "In", "gpu", field=True))},
        {"spec": {"nodeSelector": GROUP}},
        {GPU: "1"},
    ],
    ids=["by name", "by label", "by device"],
)
def test_a_workloads_pod_that_waits_for_a_cordoned_node_takes_no_room_on_the_others(pod):
    nodes = [NODE, a_node("gpu", labels=GROUP, spec=CORDONED, cpu="4", **{GPU: "1"})]
    pending = a_pod("p", workload="w", cpu="2", **pod)
    report = report_of(pending, nodes=nodes)
    assert (report.requested, report.counted["w"]["cpu"]) == ({}, "2")
    could_use_a_new_node = "affinity" not in pod.get("spec", {})
    assert (cpu_requested(pending, nodes=nodes, groups=up_to(2)) == "2") == could_use_a_new_node


def test_others_pods_that_wait_for_new_nodes_lower_the_ceiling_and_not_todays_room():
    def figures(*pods):
        nodes = [a_node("n1", labels=GROUP, cpu="4")]
        report = report_of(a_pod("bound", node="n1", cpu="2"), *pods, nodes=nodes, groups=up_to(3))
        return report.requested["cpu"], report.ceiling["cpu"]

    assert figures(a_pod("p", status=UNSCHEDULABLE, cpu="3")) == ("2", "9")
    assert figures(*[a_pod("p", cpu="3")] * 50) == ("2", "4")
    assert figures(a_pod("too-large", cpu="5"), a_pod("gated", spec=GATED, cpu="3")) == ("2", "12")


@pytest.mark.parametrize(
    ("terms", "lands"),
    [
        ([term("zone", "In", "a", "b")], True),
        ([term("zone", "In", "b")], False),
        ([term("zone", "NotIn", "a")], False),
        ([term("rack", "NotIn", "a")], True),
        ([term("zone", "Exists")], True),
        ([term("rack", "Exists")], False),
        ([term("zone", "DoesNotExist")], False),
        ([term("rack", "DoesNotExist")], True),
        ([term("cores", "Gt", "9")], True),
        ([term("cores", "Gt", "10")], False),
        ([term("cores", "Lt", "11")], True),
        ([term("cores", "Lt", "10")], False),
        ([term("zone", "Lt", "10")], False),
        ([term("rack", "Lt", "10")], False),
        ([term("metadata.name", "In", "n1", field=True)], True),
        ([term("metadata.name", "In", "n2", field=True)], False),
        ([term("metadata.name", "NotIn", "n1", field=True)], False),
        ([term("metadata.name", "NotIn", "n2", field=True)], True),
        ([term("metadata.name", "In", "n1", field=True) | term("zone", "In", "b")], False),
        ([term("metadata.name", "In", "n2", field=True), term("zone", "In", "a")], True),
        ([{}], False),
    ],
    ids=str,
)
def test_a_pending_pod_is_charged_only_to_a_node_that_its_affinity_allows(terms, lands):
    nodes = [a_node("n1", labels={"zone": "a", "cores": "10"}, cpu="4")]
    spec = requiring(*terms)
    assert (cpu_requested(a_pod("p", spec=spec, cpu="1"), nodes=nodes) == "1") == lands
    contradicted = spec | {"nodeSelector": {"zone": "c"}}
    assert cpu_requested(a_pod("p", spec=contradicted, cpu="1"), nodes=nodes) == "0"


@pytest.mark.parametrize(
    ("toleration", "lands"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "tier", "operator": "Exists"}, True),
        ({"key": "tier", "value": "2", "effect": "NoSchedule"}, True),
        ({"key": "tier", "operator": "Gt", "value": "1"}, True),
        ({"key": "tier", "operator": "Equal", "value": "3"}, False),
        ({"key": "tier", "value": "2", "effect": "NoExecute"}, False),
        ({"key": "other", "operator": "Exists"}, False),
    ],
    ids=str,
)
def test_a_pending_pod_is_charged_only_to_a_node_whose_taints_it_tolerates(toleration, lands):
    nodes = [a_node("n1", spec=tainted("tier", "2"), cpu="4")]
    pod = a_pod("p", spec={"tolerations": [toleration]}, cpu="1")
    assert (cpu_requested(pod, nodes=nodes) == "1") == lands
