"""What the rules make of the agent's totals, `counted`, `node_groups` and `details` together."""

import msgspec
import pytest

from billet_services.agents.kubernetes.node_groups import NodeGroups
from tests.support.kubernetes import CORDONED, RUNNING, a_node, a_pod
from tests.support.kubernetes_reports import report_of
from tests.support.sandbox import Sandbox

GPU = "nvidia.com/gpu"
NODES = [a_node(name, labels={"pool": "gpu"}, **{GPU: "8"}) for name in ("n1", "n2", "n3")]


def report(sandbox, *pods, nodes=NODES, **scope):
    fields = msgspec.to_builtins(report_of(*pods, nodes=nodes, **scope))
    del fields["type"], fields["observed_at"]
    assert sandbox.report("east", **fields)["type"] == "capacity.updated"


def request(sandbox, workload, count, gpus, **fields):
    sandbox.request(workload, pods=[{"count": count, "resources": {GPU: gpus}}], **fields)
    return sandbox.state(workload)


def trains_on(node, **more):
    return a_pod("p", workload="train", node=node, **more, **{GPU: "6"})


@pytest.mark.parametrize(
    "pods",
    [
        [],
        [trains_on(None), trains_on(None)],
        [trains_on("n2")],
        [trains_on("n2"), trains_on(None)],
        [trains_on("n2"), trains_on("n3")],
        [trains_on("n2", status=RUNNING), trains_on("n3", status=RUNNING)],
    ],
    ids=["reserved", "pending", "half created", "half bound", "bound", "ready"],
)
def test_a_workload_takes_the_same_room_at_each_stage_of_its_start(pods):
    sandbox = Sandbox()
    report(sandbox)
    assert request(sandbox, "train", 2, 6) == "placed east"
    report(sandbox, *pods)
    assert request(sandbox, "too-wide", 3, 3) == "waiting insufficient_capacity"
    assert request(sandbox, "whole", 1, 8) == "placed east"
    assert request(sandbox, "rest", 2, 2) == "placed east"
    assert request(sandbox, "one-more", 1, 1) == "waiting insufficient_capacity"


def test_a_starting_pod_on_a_cordoned_node_needs_no_other_node():
    sandbox = Sandbox()
    report(sandbox)
    request(sandbox, "train", 1, 6)
    report(sandbox, trains_on("n1"), nodes=[a_node("n1", spec=CORDONED, **{GPU: "8"}), *NODES[1:]])
    assert request(sandbox, "new", 2, 8) == "placed east"


def test_the_victim_is_the_workload_whose_node_would_then_hold_the_pod():
    sandbox = Sandbox(actions={"consolidation": False})
    report(sandbox)
    on = {"shares-a-node": "n1", "alone": "n2"}
    for workload in on:
        request(sandbox, workload, 1, 4, preemptible=True)
    ours = [a_pod("p", workload=w, node=n, status=RUNNING, **{GPU: "4"}) for w, n in on.items()]
    report(sandbox, *ours, *(a_pod("theirs", node=node, **{GPU: "1"}) for node in ("n1", "n3")))
    assert request(sandbox, "urgent", 1, 8, priority=1) == "nominated east"
    assert sandbox.victims() == ["alone"]


def test_a_node_that_has_all_the_pods_that_it_may_takes_no_more():
    sandbox = Sandbox()
    nodes = [a_node(name, pods="1", **{GPU: "8"}) for name in ("n1", "n2")]
    report(sandbox, a_pod("daemon", node="n1"), nodes=nodes)
    assert request(sandbox, "two", 2, 1) == "waiting insufficient_capacity"
    assert request(sandbox, "one", 1, 1) == "placed east"


def test_a_group_that_is_scaled_to_zero_is_scaled_up_for_its_model():
    sandbox = Sandbox(models={GPU: "model"})
    groups = NodeGroups("pool", {"big": 4}, {"big": {GPU: 16_000}}, {"big": {"model": "h100"}})
    report(sandbox, groups=groups)
    assert request(sandbox, "train", 2, 16) == "placed east"
    [placed] = sandbox.seen("workload.placed")
    assert (placed["scale_up"], placed["models"]) == ({"big": 2}, {GPU: "h100"})
