import random
from itertools import product

import pytest

from tests.support.hardware import cluster, group, pods
from tests.support.sandbox import Sandbox


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        (pods(1, 8), "needs 8 gpu on one node; the most free on a node is 3, on c"),
        (pods(2, 3), "needs 3 gpu for each of 2 pods; the nodes have room for only 1, on c"),
        (pods(1, 9), "it can never fit: needs 9 gpu on one node; the most free on a node is 8"),
        (pods(1, 1, selector={"model": "h100"}), "can never fit (no node has model=h100)"),
    ],
)
def test_a_wait_says_what_the_nodes_lack(asked, words):
    box = Sandbox()
    cluster(box, "b", group("g", 7, 7, 7, 7, 7, 7, 7, 7, 7))
    cluster(box, "c", group("g", 6, 6, 6, 5))
    assert words in box.request("w", pods=asked)["message"]


def test_sets_of_pods_fit_exactly_when_some_layout_does():
    chance = random.Random(0)
    for _ in range(150):
        box, free = Sandbox(), [chance.randint(2, 8) for _ in range(3)]
        cluster(box, "c", group("g", *(8 - amount for amount in free)))
        sets = [(chance.randint(1, 2), chance.randint(1, 5)) for _ in range(3)]
        sizes = [gpu for count, gpu in sets for _ in range(count)]
        fits = any(
            all(
                sum(s for s, n in zip(sizes, nodes, strict=True) if n == at) <= free[at]
                for at in range(3)
            )
            for nodes in product(range(3), repeat=len(sizes))
        )
        asked = [one for count, gpu in sets for one in pods(count, gpu)]
        assert (box.request("w", pods=asked)["phase"] == "placed") == fits, (free, sets)


def test_reserved_pods_are_laid_out_anew_to_make_room_for_a_choosier_one():
    box = Sandbox()
    cluster(box, "c", group("a", 0, labels={"pool": "a"}), group("b", 0))
    box.request("any", pods=pods(1, 8))
    assert box.request("choosy", pods=pods(1, 8, selector={"pool": "a"}))["phase"] == "placed"
    assert box.request("third", pods=pods(1, 1))["phase"] == "waiting"


def test_a_burst_of_many_shapes_never_spends_a_node_twice():
    box = Sandbox()
    nodes = {f"n{number}": {} for number in range(20)}
    cluster(box, "c", {"name": "g", "capacity": {"gpu": 8, "cpu": 64}, "nodes": nodes})
    for n in range(30):
        box.request(f"w{n}", pods=[{"resources": {"gpu": 5, "cpu": 1 + n}}])
    assert len(box.seen("workload.placed")) == 20


def test_a_bound_pod_is_not_moved_to_make_room():
    box = Sandbox()
    cluster(box, "c", group("g", 0, 4))
    box.request("starting", pods=pods(1, 4))
    details = {"starting": {"nodes": {"g0": {"gpu": 4}}}}
    listed = {"not_ready": ["starting"], "counted": {"starting": {"gpu": 4}}, "details": details}
    cluster(box, "c", group("g", 4, 4), **listed)
    assert box.request("whole", pods=pods(1, 8))["phase"] == "waiting"


def test_a_pod_that_lost_its_node_keeps_one_node_and_not_the_whole_cluster():
    box = Sandbox()
    cluster(box, "c", group("g", 0, 4, 4, 4, 4))
    box.request("stuck", pods=pods(1, 8))
    cluster(box, "c", group("g", 1, 4, 4, 4, 4))
    assert box.request("large", pods=pods(1, 7))["phase"] == "waiting"
    assert box.request("small", pods=pods(3, 4))["phase"] == "placed"


def test_a_node_that_comes_free_wakes_a_workload_though_the_total_is_the_same():
    box = Sandbox()
    cluster(box, "c", group("g", 4, 4))
    box.request("w", pods=pods(1, 8))
    cluster(box, "c", group("g", 8, 0))
    assert box.state("w") == "placed c"


def test_each_pod_takes_a_slot_if_the_nodes_count_them():
    box = Sandbox()
    cluster(box, "c", {"name": "g", "capacity": {"gpu": 8, "pods": 2}, "nodes": {"n": {}}})
    assert box.request("w", pods=pods(3, 1))["detail"] == {"fragmented:pods": 1}


def test_a_scale_up_asks_only_for_the_nodes_that_earlier_ones_did_not():
    box = Sandbox()
    cluster(box, "c", group("g", 8, can_add=2))
    placed = [box.request(name, pods=pods(1, 4)) for name in "abc"]
    assert [event.get("scale_up") for event in placed] == [{"g": 1}, None, {"g": 1}]
    assert all(event["needs_scale_up"] for event in placed)


def full_of_small_jobs(box, nodes):
    """Each node has 8 jobs of 1 GPU, and those of one age are on different nodes."""
    on = {f"low{n}": f"g{n % nodes}" for n in range(8 * nodes)}
    details = {name: {"nodes": {node: {"gpu": 1}}} for name, node in on.items()}
    cluster(box, "c", group("g", *[8] * nodes), ready=list(on), details=details)
    for name in on:
        box.request(name, pods=pods(1, 1), preemptible=True)
    return on


def test_victims_are_taken_node_by_node():
    box = Sandbox()
    on = full_of_small_jobs(box, nodes=40)
    box.request("urgent", pods=pods(3, 8), priority=1)
    assert box.state("urgent") == "nominated c"
    assert (len(box.victims()), len({on[name] for name in box.victims()})) == (24, 3)


def test_nobody_slips_onto_the_node_that_is_being_cleared_for_a_nominee():
    box = Sandbox()

    def report(used, *listed):
        details = {name: {"nodes": {"g0": {"gpu": 4}}} for name in listed}
        cluster(box, "c", group("g", used, *[5] * 8), ready=listed, details=details)

    report(8, "low0", "low1")
    for name in ("low0", "low1"):
        box.request(name, pods=pods(1, 4), preemptible=True)
    box.request("urgent", pods=pods(1, 8), priority=1)
    box.send("workload.deleted", workload="low0")
    report(4, "low1")
    assert box.request("sneaky", pods=pods(1, 4))["phase"] == "waiting"
    assert box.request("elsewhere", pods=pods(1, 3))["phase"] == "placed"
    box.send("workload.deleted", workload="low1")
    report(0)
    assert box.state("urgent") == "placed c"


def test_a_probe_says_which_pods_and_its_yes_fails_if_their_node_has_gone():
    box = Sandbox()
    box.send("target.configured", name="c", probe=True)
    cluster(box, "c", group("g", 0, 4, 4))
    assert box.request("w", pods=pods(1, 8))["pods"] == [{"resources": {"gpu": "8"}}]
    cluster(box, "c", group("g", 1, 4, 3))
    box.send("probe.answered", workload="w", target="c", answer="reserved")
    assert box.state("w") == "waiting insufficient_capacity"


def test_the_pods_of_a_placed_workload_cannot_change():
    box = Sandbox()
    cluster(box, "c", group("g", 0))
    box.request("w", pods=pods(2, 4))
    assert box.request("w", pods=pods(1, 8))["reason"] == "immutable"


def test_two_pods_that_compete_for_one_node_leave_the_other_nodes_open():
    box = Sandbox()
    cluster(box, "c", group("g", 0, 0, *[4] * 10))
    box.request("eight", pods=pods(1, 8))
    box.request("seven", pods=pods(1, 7))
    cluster(box, "c", group("g", 0, 8, *[4] * 10))
    assert box.request("small", pods=pods(1, 1))["phase"] == "placed"
    assert "room is kept for 3 unbound pods" in box.request("large", pods=pods(1, 5))["message"]


def test_among_many_shapes_a_deleted_workloads_node_is_given_out_again():
    box = Sandbox()
    nodes = {f"n{number}": {} for number in range(12)}
    cluster(box, "c", {"name": "g", "capacity": {"gpu": 8, "cpu": 64}, "nodes": nodes})
    for n in range(14):
        box.request(f"w{n}", pods=[{"resources": {"gpu": 5, "cpu": 1 + n}}])
    box.send("workload.deleted", workload="w3")
    assert (box.state("w12"), box.state("w13")) == ("placed c", "waiting insufficient_capacity")


def test_a_group_grows_from_zero_though_the_capacity_leaves_its_resource_out():
    box = Sandbox()
    box.report("c", {"cpu": 8}, node_groups=[group("g", can_add=1)])
    assert box.request("w", pods=pods(1, 8))["scale_up"] == {"g": 1}


def test_a_forgotten_toleration_is_named_though_other_nodes_are_open():
    box = Sandbox()
    cluster(box, "c", group("g", 0, taints=["gpu=present"]), group("cpu", 0, gpu=0))
    assert "it does not tolerate gpu=present" in box.request("w", pods=pods(1, 1))["message"]
