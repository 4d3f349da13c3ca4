import pytest

from billet import limits
from billet_scheduling.messages import parse_message
from tests.support.hardware import cluster, group, pods
from tests.support.sandbox import Sandbox

MANY_DEVICES = {str(number): 0 for number in range(limits.DEVICES + 1)}


@pytest.mark.parametrize(
    ("fields", "reason", "words"),
    [
        ({"devices": {"gpu": {"0": 1.2}}}, "invalid", "devices.gpu.0: 1.2 is more than a whole"),
        ({"devices": {"gpu": {"0": -1}}}, "invalid", "devices.gpu.0: '-1' is negative"),
        ({"devices": {"gpu": MANY_DEVICES}}, "too_large", "257 devices; use up to 256"),
        ({"node_groups": [group("g", 0), group("g", 0) | {"name": "h"}]}, "invalid", "node 'g0'"),
        ({"node_groups": [group("g"), group("g")]}, "invalid", "group 'g' is named twice"),
        ({"node_groups": [group(f"g{n}") for n in range(1025)]}, "too_large", "up to 1,024"),
        ({"node_groups": [group("g", *[0] * 10_001)]}, "too_large", "10,001 nodes"),
        ({"node_groups": [group("g", can_add=-1)]}, "invalid", "can_add: use 0 or more"),
        ({"node_groups": [group("g", can_add=10**30)]}, "too_large", "up to 10,000"),
        ({"details": {"w": {"devices": {"gpu": ["0", "0"]}}}}, "invalid", "'0' is named twice"),
    ],
)
def test_an_impossible_report_is_rejected(fields, reason, words):
    answer = Sandbox().report("a", {"gpu": 8}, **fields)
    assert answer["reason"] == reason
    assert words in answer["message"]


@pytest.mark.parametrize(
    ("asked", "reason", "words"),
    [
        (pods(1, 1) * 9, "too_large", "pods: it has 9 sets; use up to 8"),
        (pods(6000, 1) * 2, "too_large", "12,000 pods in all; use up to 10,000"),
        (pods(0, 1), "invalid", "pods[0].count: use 1 or more"),
        (pods(2, "1Pi"), "too_large", "their gpu comes to more than 1Pi"),
        (pods(1, 1, selector={"model": []}), "invalid", "no value is given for 'model'"),
        (pods(1, 1, toleration=["gpu"]), "invalid", "did you mean tolerations?"),
    ],
)
def test_impossible_pods_are_rejected(asked, reason, words):
    answer = Sandbox().request("w", pods=asked)
    assert answer["reason"] == reason
    assert words in answer["message"]


def test_a_node_that_is_named_twice_in_one_group_is_rejected():
    body = b"""{"type": "capacity.reported", "observed_at": "2030-01-01T00:00:00Z",
        "node_groups": [{"name": "g", "nodes": {"n": {"gpu": 8}, "n": {}}}]}"""
    assert "'n' is named twice" in parse_message("billet.v1.report.p.a", body).command.message


def test_null_is_absent_in_a_set_of_pods_and_empty_for_a_node():
    box = Sandbox()
    box.report("c", {"gpu": 8}, node_groups=[group("g", taints=None, nodes={"n": None})])
    assert box.request("w", pods=pods(None, 8, selector=None))["phase"] == "placed"


def test_the_largest_amounts_overflow_nothing():
    box = Sandbox()
    huge = {"name": "g", "capacity": {"gpu": 2**50}, "can_add": 10_000, "nodes": {"n": {}}}
    cluster(box, "c", huge)
    placed = [box.request(f"w{n}", pods=pods(1, "1Pi")) for n in range(2)]
    assert [event.get("scale_up") for event in placed] == [None, {"g": 1}]
