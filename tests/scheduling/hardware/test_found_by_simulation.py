"""The smallest story of each fault that the simulation found in devices, nodes and models."""

from tests.support.hardware import cluster, group, pods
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


def a_cluster_of_two_models(billet, name):
    groups = [
        {"name": model, "labels": {"model": model}, "capacity": {"gpu": 2}, "nodes": {model: {}}}
        for model in ("a100", "t4")
    ]
    billet.report(name, {"gpu": 4}, node_groups=groups)


def ask_for(billet, workload, model, **fields):
    billet.request(workload, pods=[{"resources": {"gpu": 2}}], selector={"model": model}, **fields)


def test_a_nominee_gives_up_a_model_that_it_no_longer_accepts():
    billet = Sandbox(models={"gpu": "model"})
    a_cluster_of_two_models(billet, "c")
    ask_for(billet, "firm", "t4")
    ask_for(billet, "low", "a100", preemptible=True)
    ask_for(billet, "urgent", "a100", priority=9)
    assert billet.state("urgent") == "nominated c"
    ask_for(billet, "urgent", "t4", priority=9)
    assert billet.state("urgent") == "waiting insufficient_capacity"


def test_a_probe_does_not_end_in_a_model_that_is_no_longer_accepted():
    billet = Sandbox(models={"gpu": "model"})
    billet.send("target.configured", name="c", probe=True)
    a_cluster_of_two_models(billet, "c")
    ask_for(billet, "w", "a100")
    ask_for(billet, "w", "t4")
    billet.send("probe.answered", workload="w", target="c", answer="reserved")
    assert {"gpu": "a100"} not in [event["models"] for event in billet.seen("workload.placed")]


def test_a_workload_is_not_moved_to_a_model_that_it_no_longer_accepts():
    billet = Sandbox(models={"gpu": "model"})
    a_cluster_of_two_models(billet, "old")
    ask_for(billet, "w", "a100", movable=True)
    ask_for(billet, "w", "t4", movable=True)
    a_cluster_of_two_models(billet, "new")
    billet.send("target.cordoned", name="old", drain=True)
    assert billet.victims() == []


def test_a_scale_up_does_not_count_on_a_node_that_nobody_asked_for():
    billet = Sandbox()
    group = {"name": "g", "capacity": {"gpu": 4}, "can_add": 2}
    billet.report("c", {"gpu": 0}, node_groups=[group])
    billet.request("first", pods=[{"resources": {"gpu": 1}}])
    assert "scale_up" not in billet.request("second", pods=[{"resources": {"gpu": 1}}])
    billet.send("workload.deleted", workload="first")
    assert billet.request("third", pods=[{"resources": {"gpu": 1}}])["scale_up"] == {"g": 1}


def test_a_gang_that_has_a_nominee_gets_no_second_one_from_the_starvation_guard():
    billet = Sandbox(starvation_after=1)
    billet.hosts(a={"cpu": 2})
    billet.request("low", {"cpu": 2}, preemptible=True)
    billet.request("first", {"cpu": 2}, gang={"name": "g", "size": 1}, priority=1)
    billet.request("spare", {"cpu": 2}, gang={"name": "g", "size": 1}, priority=1)
    billet.wait(2)
    billet.provisioner("stopped", "low")
    billet.report("a", {"cpu": 2})
    assert billet.state("first") == "placed a"


def test_a_workload_that_is_followed_back_is_on_the_device_that_it_had():
    billet = Sandbox()
    idle = {"gpu": {"0": 0, "1": 0}}
    billet.report("a", {"gpu": 2}, devices=idle)
    billet.request("w", {"gpu": 0.6})
    billet.provisioner("provisioned", "w", target="a", devices={"gpu": ["1"]})
    billet.hosts(b={"cpu": 1})
    billet.provisioner("provisioned", "w", target="b")
    billet.provisioner("provisioned", "w", target="a")
    assert billet.request("next", {"gpu": 0.6})["devices"] == {"gpu": ["0"]}


def test_a_probes_yes_asks_for_the_nodes_that_are_needed_by_then():
    box = Sandbox()
    box.send("target.configured", name="c", probe=True)
    cluster(box, "c", group("g", 0, can_add=1))
    box.request("w", pods=pods(1, 8))
    cluster(box, "c", group("g", 1, can_add=1))
    placed = box.send("probe.answered", workload="w", target="c", answer="reserved")
    assert (placed["needs_scale_up"], placed["scale_up"]) == (True, {"g": 1})


def test_room_that_was_being_released_before_models_were_set_spares_a_victim():
    box, labels = Sandbox(), {"model": "t4"}
    box.report("h", {"gpu": 2}, requested={"gpu": 2}, ready=["gone", "low"], labels=labels)
    for name in ("gone", "low"):
        box.request(name, {"gpu": 1}, preemptible=True)
    box.send("workload.deleted", workload="gone")
    box.send("pool.configured", models={"gpu": "model"})
    box.request("urgent", {"gpu": 1}, priority=1)
    assert not box.victims()
