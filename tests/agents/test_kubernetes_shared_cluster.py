"""Two targets on one cluster: each lists a workload only where its pods are, or could go."""

import pytest

from billet_services.agents.kubernetes.node_groups import NodeGroups
from billet_services.agents.kubernetes.placeholders import Placeholders
from billet_services.agents.kubernetes.selector import Selector
from tests.support.kubernetes import (
    CORDONED,
    GATED,
    RUNNING,
    a_node,
    a_pod,
    requiring,
    tainted,
    term,
)
from tests.support.kubernetes_reports import (
    COMPLETE,
    SUCCEEDED,
    a_job,
    a_namespace,
    owned_by,
    report_of,
    states,
)

GPU = "nvidia.com/gpu"
NODES = [
    a_node("a1", labels={"pool": "a", "disk": "ssd"}, cpu="8", memory="8Gi"),
    a_node("a2", labels={"pool": "a"}, spec=CORDONED, cpu="8"),
    a_node("b1", labels={"pool": "b"}, cpu="8", memory="8Gi", **{GPU: "4"}),
]
ON_B = {"nodeSelector": {"pool": "b"}}


def reports(*pods, nodes=NODES, **more):
    return {
        pool: report_of(*pods, nodes=nodes, selector=Selector.parse(f"pool={pool}"), **more)
        for pool in "ab"
    }


def listed_by(*pods, **more):
    return "".join(pool for pool, report in reports(*pods, **more).items() if states(report))


@pytest.mark.parametrize("status", [RUNNING, SUCCEEDED, None])
@pytest.mark.parametrize(("node", "pool"), [("a1", "a"), ("a2", "a"), ("b1", "b")])
def test_a_pod_is_listed_by_the_target_of_its_node(node, pool, status):
    assert listed_by(a_pod("p", workload="w", node=node, status=status)) == pool


@pytest.mark.parametrize(
    ("pod", "pools"),
    [
        ({}, "ab"),
        ({"spec": ON_B}, "b"),
        ({"spec": ON_B | GATED}, "b"),
        ({"spec": {"nodeSelector": {"disk": "ssd"}}}, "a"),
        ({"spec": requiring(term("pool", "NotIn", "a"))}, "b"),
        ({"spec": requiring(term("metadata.name", "In", "a2", field=True))}, "a"),
        ({GPU: "1"}, "b"),
        ({"spec": ON_B, GPU: "99"}, "b"),
        ({"spec": {"nodeSelector": {"pool": "b", "zone": "new"}}}, "b"),
        ({"spec": {"nodeSelector": {"zone": "new"}}}, "ab"),
        ({"spec": requiring(term("pool", "DoesNotExist"))}, ""),
        ({"spec": requiring(term("pool", "Gt", "1"))}, ""),
    ],
    ids=str,
)
def test_a_pending_pod_is_listed_where_it_could_go(pod, pools):
    pending = a_pod("p", workload="w", cpu="1", **pod)
    assert listed_by(pending) == pools
    assert {pool for pool, report in reports(pending).items() if report.requested} <= set(pools)


def test_a_pending_pod_is_not_listed_where_a_taint_keeps_it_out():
    nodes = [NODES[0], a_node("b1", labels={"pool": "b"}, spec=tainted(GPU), cpu="8")]
    assert listed_by(a_pod("p", workload="w"), nodes=nodes) == "a"


def test_a_target_that_is_scaled_to_zero_lists_the_pods_that_its_new_nodes_could_hold():
    def listed(**pod):
        groups = NodeGroups("group", {"g": 2}, {"g": {"cpu": 4000}})
        scope = {"selector": Selector.parse("pool=c"), "groups": groups}
        return report_of(a_pod("p", workload="w", **pod), nodes=NODES, **scope).not_ready

    assert listed(cpu="4") == ["w"]
    assert listed(cpu="5") == listed(cpu="4", spec=ON_B) == []


def test_a_job_without_pods_is_listed_where_its_pods_could_go():
    assert listed_by(jobs=[a_job(suspend=True, template={"spec": ON_B})]) == "b"
    assert listed_by(jobs=[a_job(status=COMPLETE, template={"spec": ON_B})]) == "b"
    assert listed_by(jobs=[a_job(suspend=True)]) == "ab"


@pytest.mark.parametrize(("job", "pod"), [(None, RUNNING), (COMPLETE, SUCCEEDED)])
def test_a_job_with_pods_is_listed_where_they_are(job, pod):
    pod = a_pod("p", node="b1", status=pod, metadata=owned_by("Job"))
    assert listed_by(pod, jobs=[a_job(status=job)]) == "b"


def test_a_namespace_is_listed_where_its_pods_are_and_everywhere_while_it_has_none():
    namespaces = [a_namespace("default", "w")]
    assert listed_by(a_pod("p", node="b1"), namespaces=namespaces) == "b"
    assert listed_by(namespaces=namespaces) == "ab"


def test_a_pod_that_ended_does_not_keep_a_workload_on_the_target_that_it_left():
    old = a_pod("old", workload="W", node="a1", status={"phase": "Failed"})
    assert listed_by(old, a_pod("new", workload="w", node="b1", status=RUNNING)) == "b"


def test_a_workload_on_both_targets_is_charged_to_each_for_its_own_pods_only():
    pods = (
        a_pod("x", workload="w", node="a1", cpu="1"),
        a_pod("y", workload="w", node="b1", cpu="2"),
    )
    figures = [(r.requested["cpu"], r.counted["w"]["cpu"]) for r in reports(*pods).values()]
    assert figures == [("1", "3"), ("2", "3")]


def test_the_other_targets_placeholder_is_neither_charged_nor_listed():
    placeholder = Placeholders("of-b", "default", Selector.parse("pool=b")).sample_manifest()
    placeholder["metadata"]["annotations"]["billet/workload"] = "from-the-template"
    seen = reports(placeholder, placeholder_owner="of-a")
    assert (seen["a"].requested, states(seen["a"]), states(seen["b"])) == ({}, {}, {})
    assert seen["b"].requested["cpu"] == "100m"
