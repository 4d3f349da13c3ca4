"""The smallest story of each fault that the simulation found in devices, nodes and models."""

from tests.support.sandbox import Sandbox


def test_a_scale_up_asks_for_no_node_that_the_pods_can_do_without():
    billet = Sandbox()
    small = {"name": "small", "capacity": {"gpu": 2}, "can_add": 1}
    large = {"name": "large", "capacity": {"gpu": 4}, "can_add": 1}
    billet.report("c", {"gpu": 0}, node_groups=[small, large])
    placed = billet.request("w", pods=[{"count": 2, "resources": {"gpu": 2}}])
    assert placed["scale_up"] == {"large": 1}


def test_a_victim_whose_pod_needs_no_resource_still_frees_its_slot_on_the_node():
    billet = Sandbox()
    group = {"name": "g", "capacity": {"gpu": 2, "pods": 1}, "nodes": {"n1": {}}}
    billet.report("c", {"gpu": 2}, node_groups=[group])
    billet.request("idle", pods=[{}], preemptible=True)
    billet.request("urgent", pods=[{"resources": {"gpu": 1}}], priority=9)
    assert billet.victims() == ["idle"]
