"""The rules that turn a cluster's objects into a report."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity as official_quantity

from billet.errors import Rejected
from billet_services.agents.kubernetes import objects
from billet_services.agents.kubernetes.node_groups import NodeGroups
from billet_services.agents.kubernetes.pod_requests import pod_requests
from billet_services.agents.kubernetes.selector import Requirement, Selector
from billet_services.agents.snapshot import CollectionFailed
from tests.support.kubernetes import RUNNING, a_container, a_node, a_pod
from tests.support.kubernetes_reports import (
    COMPLETE,
    NODE,
    SUCCEEDED,
    a_job,
    a_namespace,
    owned_by,
    report_of,
    states,
)

GPU = "nvidia.com/gpu"
FAILED = {"conditions": [{"type": "Failed", "status": "True"}]}
DELETED = {"deletionTimestamp": "2030-01-01T12:00:00Z"}


def cores(pod):
    return pod_requests(msgspec.convert(pod, objects.Pod))["cpu"] / 1000


def a_job_pod(name="p", status=RUNNING):
    return a_pod(name, node="n1", status=status, metadata=owned_by("Job"), cpu="1")


def test_an_init_container_counts_only_if_it_is_larger_than_the_rest():
    assert cores(a_pod("p", cpu="2", spec={"initContainers": [a_container("i", cpu="1")]})) == 2
    assert cores(a_pod("p", cpu="2", spec={"initContainers": [a_container("i", cpu="3")]})) == 3


def test_a_sidecar_runs_beside_the_init_containers_after_it_and_not_those_before():
    sidecar, init = a_container("s", sidecar=True, cpu="1"), a_container("i", cpu="5")
    assert cores(a_pod("p", cpu="2", spec={"initContainers": [sidecar]})) == 3
    assert cores(a_pod("p", cpu="2", spec={"initContainers": [sidecar, init]})) == 6
    assert cores(a_pod("p", cpu="2", spec={"initContainers": [init, sidecar]})) == 5


def test_a_pod_level_request_replaces_the_containers_and_overhead_comes_on_top():
    spec = {"resources": {"requests": {"cpu": "4"}}, "overhead": {"cpu": "250m"}}
    report = report_of(a_pod("p", workload="w", spec=spec, cpu="1", memory="1Gi", **{GPU: "2"}))
    assert report.requested == {"cpu": "4250m", "memory": "1Gi", GPU: "2", "pods": "1"}


@pytest.mark.parametrize(
    ("wanted", "actual", "reason", "held"),
    [("1", "3", "", 3), ("3", "1", "Deferred", 3), ("99", "1", "Infeasible", 1)],
)
def test_a_resized_pod_holds_the_larger_size_unless_the_new_one_can_never_fit(
    wanted, actual, reason, held
):
    status = {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": actual}}}],
    }
    assert cores(a_pod("p", cpu=wanted, status=status)) == held


@pytest.mark.parametrize("field", ["resources", "allocatedResources"])
@pytest.mark.parametrize(
    ("wanted", "actual", "reason", "held"),
    [("2", "3", "", 3), ("3", "2", "Deferred", 3), ("99", "2", "Infeasible", 2)],
)
def test_a_resize_of_the_whole_pod_is_read_in_the_same_way(field, wanted, actual, reason, held):
    status = {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        field: {"requests": {"cpu": actual}} if field == "resources" else {"cpu": actual},
    }
    spec = {"resources": {"requests": {"cpu": wanted}}}
    assert cores(a_pod("p", cpu="1", spec=spec, status=status)) == held


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 999), st.sampled_from(["", "m", "k", "Ki", "Mi", "G"]))))
def test_requests_add_up_as_the_official_client_reads_them(sizes):
    texts = [f"{number}{unit}" for number, unit in sizes]
    report = report_of(*(a_pod("p", workload="w", memory=text) for text in texts))
    total = official_quantity(report.requested.get("memory", "0"))
    assert total == sum(map(official_quantity, texts))


def test_capacity_is_that_of_the_nodes_that_take_work():
    def tainted(name, key, effect="NoSchedule", **more):
        return a_node(name, cpu="100", spec={"taints": [{"key": key, "effect": effect}]}, **more)

    nodes = [
        a_node("plain", cpu="4", **{"hugepages-1Gi": "0"}),
        tainted("gpu", GPU, **{GPU: "8"}),
        a_node("down", cpu="1000", ready="Unknown"),
        a_node("cordoned", cpu="1000", spec={"unschedulable": True}),
        tainted("master", "node-role.kubernetes.io/control-plane"),
        tainted("leaving", "ToBeDeletedByClusterAutoscaler"),
    ]
    assert report_of(nodes=nodes).capacity == {"cpu": "104", GPU: "8", "pods": "220"}


def test_a_cluster_with_no_node_to_run_on_is_unhealthy():
    assert report_of().healthy
    assert not report_of(nodes=[a_node("down", cpu="4", ready=False)]).healthy


def test_totals_past_the_largest_quantity_are_capped_and_not_refused():
    nodes = [a_node(f"n{n}", **{"ephemeral-storage": "600Ti"}) for n in range(2)]
    report = report_of(a_pod("greedy", workload="w", memory="8Ei"), nodes=nodes)
    assert report.capacity["ephemeral-storage"] == report.requested["memory"] == "1Pi"


def test_a_workload_is_ready_only_when_all_its_pods_are_whatever_the_case_of_its_id():
    first = a_pod("a", workload="Web", node="n1", status=RUNNING, cpu="1")
    assert states(report_of(first)) == {"Web": "ready"}
    report = report_of(first, a_pod("b", workload="web ", node="n1", cpu="2"))
    assert states(report) == {"Web": "not_ready"}
    assert report.counted["Web"]["cpu"] == "3"


def test_a_pod_that_is_being_deleted_still_takes_room():
    leaving = {"deletionTimestamp": "2030-01-01T12:00:00Z"}
    pod = a_pod("p", workload="w", node="n1", status=RUNNING, metadata=leaving, cpu="1")
    assert report_of(pod).counted["w"]["cpu"] == "1"


@pytest.mark.parametrize(
    ("metadata", "state"),
    [
        ({}, "finished"),
        (owned_by("ReplicaSet"), "not_ready"),
        ({"deletionTimestamp": "2030-01-01T12:00:00Z"}, "not_ready"),
    ],
    ids=["by itself", "its controller makes another", "it was stopped"],
)
@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_pod_that_ended_takes_no_room_and_may_finish_its_workload(phase, metadata, state):
    pod = a_pod("p", workload="w", node="n1", status={"phase": phase}, metadata=metadata, cpu="1")
    report = report_of(pod)
    assert (report.requested, states(report)) == ({}, {"w": state})


@pytest.mark.parametrize(
    ("job", "pods", "state"),
    [
        (a_job(suspend=True), [], "not_ready"),
        (a_job(), [a_job_pod()], "ready"),
        (a_job(parallelism=2), [a_job_pod()], "not_ready"),
        (a_job(parallelism=2, completions=3, status={"succeeded": 2}), [a_job_pod()], "ready"),
        (a_job(), [a_job_pod(status={"phase": "Failed"})], "not_ready"),
        (a_job(status=COMPLETE), [a_job_pod(status=SUCCEEDED)], "finished"),
        (a_job(status=FAILED), [], "finished"),
        (a_job(status=COMPLETE), [a_job_pod()], "ready"),
        (a_job(status=COMPLETE, metadata=owned_by("CronJob", "c1")), [], "not_ready"),
        (a_job(status=FAILED, metadata=owned_by("JobSet", "s1")), [], "not_ready"),
        (
            a_job(status=FAILED, metadata=owned_by("Any", "s1")),
            [a_job_pod(status={"phase": "Failed"})],
            "not_ready",
        ),
        (a_job(status=COMPLETE, metadata=owned_by("JobSet", "s1")), [], "finished"),
        (a_job(status=COMPLETE, metadata=owned_by("JobSet", "s1") | DELETED), [], "not_ready"),
    ],
    ids=[
        "suspended",
        "running",
        "a pod is yet to be made",
        "on its last pod",
        "between retries",
        "complete",
        "failed",
        "a pod outlives it",
        "it will run again",
        "its JobSet may restart it",
        "any controller may restart it",
        "its JobSet is complete",
        "its JobSet is restarting",
    ],
)
def test_a_job_gives_its_workload_its_state(job, pods, state):
    assert states(report_of(*pods, jobs=[job])) == {"job": state}


@pytest.mark.parametrize(
    ("jobs", "pods", "failed"),
    [
        ([a_job(status=FAILED)], [], ["job"]),
        ([a_job(status=COMPLETE)], [a_job_pod(status={"phase": "Failed"})], []),
        ([], [a_pod("p", workload="job", status={"phase": "Failed"})], ["job"]),
        ([], [a_pod("p", workload="job", status=SUCCEEDED)], []),
    ],
    ids=["its Job failed", "a retry succeeded", "its bare pod failed", "its bare pod succeeded"],
)
def test_a_finished_workload_is_listed_as_failed_if_it_did_not_succeed(jobs, pods, failed):
    report = report_of(*pods, jobs=jobs)
    assert (report.finished, report.failed) == (["job"], failed)


@pytest.mark.parametrize(
    ("job", "state"),
    [
        (a_job(parallelism=2, status={"succeeded": 1}), "ready"),
        (a_job(parallelism=5, completions=5, status={"failedIndexes": "0,2-4"}), "ready"),
        (a_job(parallelism=5, completions=5, status={"failedIndexes": "2-4"}), "not_ready"),
    ],
    ids=["a work queue has run dry", "its other indexes failed for good", "one is yet to come"],
)
def test_a_job_is_ready_without_the_pods_that_will_never_be_made_again(job, state):
    assert states(report_of(a_job_pod(), jobs=[job])) == {"job": state}


def test_a_job_that_fails_while_it_is_being_deleted_has_not_finished():
    assert states(report_of(jobs=[a_job(status=FAILED, metadata=DELETED)])) == {"job": "not_ready"}


def test_a_cron_jobs_job_finishes_if_the_id_is_its_own():
    job = a_job("team/run/j1", status=COMPLETE, metadata=owned_by("CronJob", "c1"))
    assert states(report_of(jobs=[job])) == {"team/run/j1": "finished"}


def test_a_job_whose_pods_alone_are_annotated_finishes_too():
    pod = a_pod("p", workload="w", status=SUCCEEDED, metadata=owned_by("Job"))
    assert states(report_of(pod, jobs=[a_job("", status=COMPLETE)])) == {"w": "finished"}


def test_the_nearest_annotation_names_a_pod_and_a_namespace_never_finishes():
    report = report_of(
        a_pod("own", workload="pod", node="n1", cpu="4"),
        a_job_pod(status=None),
        a_pod("plain", node="n1", cpu="2"),
        a_pod("done", status=SUCCEEDED, metadata={"namespace": "idle"}),
        jobs=[a_job()],
        namespaces=[a_namespace("default", "space"), a_namespace("idle", "idle")],
    )
    assert report.not_ready == ["idle", "job", "pod", "space"]
    assert {w: c["cpu"] for w, c in report.counted.items()} == {
        "pod": "4",
        "job": "1",
        "space": "2",
    }


@pytest.mark.parametrize("workload", ["x" * 513, "line\nbreak", "\x1b[2J"])
def test_a_bad_id_does_not_spoil_the_report(workload):
    report = report_of(a_pod("p", workload=workload, node="n1", cpu="1"))
    assert (report.requested["cpu"], states(report)) == ("1", {})


def test_only_its_own_placeholders_are_left_out():
    def placeholder(owner, cpu):
        return a_pod(owner, node="n1", metadata={"labels": {"billet/probe": owner}}, cpu=cpu)

    report = report_of(placeholder("us", "1"), placeholder("them", "2"), placeholder_owner="us")
    assert report.requested["cpu"] == "2"


def test_usage_is_the_open_nodes_and_a_new_node_is_held_to_use_its_requests():
    metrics = [
        {"metadata": {"name": name}, "usage": {"cpu": "812345678n", "memory": "1048576Ki"}}
        for name in ("n1", "not-selected")
    ]
    pods = [a_pod("a", node="n1", cpu="5"), a_pod("b", node="new", cpu="1", memory="1Gi")]
    nodes = [NODE, a_node("new", cpu="4", memory="4Gi")]
    assert report_of(*pods, nodes=nodes, metrics=metrics).usage == {"cpu": "1813m", "memory": "2Gi"}
    assert report_of(*pods, nodes=nodes).usage == {}


def in_group(group, name, **more):
    return a_node(name, labels={"group": group}, **{"cpu": "4"} | more)


def ceiling_of(*nodes, sizes=None, **max_nodes):
    return report_of(nodes=nodes, groups=NodeGroups("group", max_nodes, sizes or {})).ceiling


def test_the_ceiling_fills_each_group_and_keeps_the_other_nodes():
    assert ceiling_of(in_group("a", "a1"), in_group("b", "b1"), NODE, a=10)["cpu"] == "60"
    assert ceiling_of(in_group("a", "a1"), in_group("a", "a2"), a=1)["cpu"] == "8"


def test_a_starting_node_is_in_the_ceiling_and_a_cordoned_one_is_not():
    starting = in_group("a", "a2", ready=False)
    cordoned = in_group("a", "a3", spec={"unschedulable": True})
    assert ceiling_of(in_group("a", "a1"), starting, cordoned, a=5)["cpu"] == "16"


def test_a_node_that_does_not_show_its_gpus_yet_is_not_the_pattern_for_its_group():
    assert ceiling_of(in_group("a", "a1"), in_group("a", "a2", **{GPU: "8"}), a=4)[GPU] == "24"


def test_a_group_scaled_to_zero_needs_its_node_size_stated():
    assert ceiling_of(gpu=3, sizes={"gpu": {GPU: 8000}}) == {GPU: "24"}
    with pytest.raises(CollectionFailed, match="--group-node gpu:"):
        ceiling_of(NODE, gpu=3)


@pytest.mark.parametrize(
    ("available", "state"), [("True", "ready"), ("False", "not_ready"), (None, "not_ready")]
)
def test_a_hosted_control_plane_is_ready_when_it_is_available_whatever_its_pods(available, state):
    conditions = [{"type": "Available", "status": available}] if available else None
    report = report_of(
        a_pod("up", node="n1", status=RUNNING, cpu="1"),
        *[a_pod("crashing", workload="other", node="n1")] * (available == "True"),
        namespaces=[a_namespace("default", "/hcp/1"), a_namespace("its-cluster", "/hcp/1")],
        planes=[{"metadata": {"namespace": "default"}, "status": {"conditions": conditions}}],
        hosted_control_planes=True,
    )
    assert states(report) == {"/hcp/1": state}
    assert report.details["/hcp/1"].resources["cpu"] == "1"


def test_system_pods_are_no_part_of_the_size_that_is_learned_for_a_control_plane():
    def figures(**preset):
        report = report_of(
            a_pod("api", node="n1", status=RUNNING, cpu="5", memory="8Gi"),
            a_pod("dns", node="n1", metadata={"namespace": "kube-system"}, cpu="3", memory="2Gi"),
            nodes=[in_group("a", "n1", cpu="16", memory="64Gi")],
            namespaces=[a_namespace("default", "/hcp/1")],
            metrics=[{"metadata": {"name": "n1"}, "usage": {"cpu": "1", "memory": "12Gi"}}],
            groups=NodeGroups("group", {"a": 2}),
            **preset,
        )
        cpu = report.capacity["cpu"], report.ceiling["cpu"], report.requested["cpu"]
        return *cpu, report.capacity["memory"], report.usage["memory"]

    assert figures() == ("16", "32", "8", "64Gi", "12Gi")
    assert figures(hosted_control_planes=True) == ("13", "29", "5", "62Gi", "10Gi")


def test_a_selector_is_read_as_kubectl_reads_it():
    assert Selector.parse("a=1, b != 2,c in (x, y),d notin (z),e,!f/g,h==").requirements == (
        Requirement("a", "In", ("1",)),
        Requirement("b", "NotIn", ("2",)),
        Requirement("c", "In", ("x", "y")),
        Requirement("d", "NotIn", ("z",)),
        Requirement("e", "Exists"),
        Requirement("f/g", "DoesNotExist"),
        Requirement("h", "In", ("",)),
    )


@pytest.mark.parametrize("text", ["a=b,", "a: b", "a in (b", "=b"])
def test_a_bad_selector_is_refused_with_an_example(text):
    with pytest.raises(Rejected, match="role=worker"):
        Selector.parse(text)
