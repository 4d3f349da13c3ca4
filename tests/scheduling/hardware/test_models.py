from tests.support.hardware import cluster, group, pods
from tests.support.sandbox import Sandbox


def two_hosts(**policy):
    box = Sandbox(models={"gpu": "model"}, **policy)
    for model in ("a100", "t4"):
        box.report(model, {"gpu": 8}, labels={"model": model})
    return box


def mixed_cluster(box, a100=(0,), t4=(0,), **fields):
    groups = group("a", *a100, labels={"model": "a100"}), group("t", *t4, labels={"model": "t4"})
    return cluster(box, "c", *groups, **fields)


def test_pods_all_get_one_model_and_are_kept_to_it():
    box = Sandbox(models={"gpu": "model"})
    mixed_cluster(box, t4=(0, 0))
    placed = box.request("w", pods=pods(2, 8))
    assert (placed["models"], placed["resources"]) == ({"gpu": "t4"}, {"gpu": "16"})
    assert placed["pods"][0]["selector"] == {"model": "t4"}


def test_two_models_are_not_added_together():
    box = Sandbox(models={"gpu": "model"})
    mixed_cluster(box)
    waiting = box.request("w", {"gpu": 12})
    assert waiting["detail"] == {"fragmented:gpu": 1}
    assert waiting["message"].startswith("needs 12 gpu of one model; the most free is 8 of a100")


def test_a_workloads_own_selector_finds_a_model_on_the_nodes():
    box = Sandbox(models={"gpu": "model"})
    mixed_cluster(box)
    assert box.request("w", pods=pods(1, 8), selector={"model": "t4"})["models"] == {"gpu": "t4"}
    assert box.request("v", pods=pods(1, 8), avoid={"model": "a100"})["phase"] == "waiting"


def test_with_no_model_selected_the_strategy_chooses():
    box = two_hosts()
    assert [box.request(name, {"gpu": 1})["target"] for name in "abc"] == ["a100", "t4", "a100"]


def test_hardware_with_no_label_is_used_and_named_in_no_event():
    box = Sandbox(models={"gpu": "model"})
    assert box.report("plain", {"gpu": 1})["available"] == {"gpu": "1"}
    assert "models" not in box.request("w", {"gpu": 1})
    assert box.state("w") == "placed plain"


def test_a_queue_with_no_quota_of_a_model_waits_for_another_and_says_so():
    box = two_hosts()
    box.queue("rich", quota={"gpu:a100": 8})
    box.queue("poor", quota={"gpu:t4": 16})
    box.request("first", {"gpu": 8}, queue="poor")
    waiting = box.request("second", {"gpu": 8}, queue="poor")
    assert waiting["detail"] == {"model": 1, "insufficient:gpu": 1}
    assert "8 gpu:a100; queue poor has a quota of 0" in waiting["message"]


def test_it_evicts_only_if_no_model_has_room_and_then_in_its_own_order():
    box = two_hosts()
    wanted = {"selector": {"model": ["t4", "a100"]}, "priority": 1}
    box.adopt("on-t4", "t4", {"gpu": 8})
    assert box.request("first", {"gpu": 8}, **wanted)["target"] == "a100"
    box.send("workload.deleted", workload="first")
    box.adopt("on-a100", "a100", {"gpu": 8})
    box.request("second", {"gpu": 8}, **wanted)
    assert box.victims() == ["on-t4"]


def test_a_queue_reclaims_its_quota_of_a_model():
    box = two_hosts()
    box.queue("owner", quota={"gpu:a100": 8})
    box.queue("guest", quota={"gpu:t4": 8})
    for model in ("a100", "t4"):
        box.adopt(f"on-{model}", model, {"gpu": 8}, queue="guest")
    box.request("w", {"gpu": 8}, queue="owner")
    assert (box.state("w"), box.victims()) == ("nominated a100", ["on-a100"])


def test_what_ran_before_models_were_set_is_charged_for_the_nodes_that_it_is_on():
    box = Sandbox()
    box.queue("team", limit={"gpu:t4": 4, "gpu:a100": 0})
    mixed_cluster(box, t4=(4,), ready=["old"], details={"old": {"nodes": {"t0": {"gpu": 4}}}})
    box.request("old", pods=pods(1, 4), queue="team")
    box.send("pool.configured", models={"gpu": "model"})
    assert box.request("new", pods=pods(1, 4), queue="team")["reason"] == "quota"
    box.send("workload.deleted", workload="old")
    assert box.states["new"]["models"] == {"gpu": "t4"}


def test_a_new_label_changes_what_a_workload_is_charged_for():
    box = two_hosts()
    box.queue("team", limit={"gpu:t4": 4})
    wanted = {"queue": "team", "selector": {"model": "t4"}}
    box.request("first", {"gpu": 4}, **wanted)
    box.report("other", {"gpu": 8}, labels={"model": "t4"})
    assert box.request("second", {"gpu": 4}, **wanted)["reason"] == "quota"
    box.report("t4", {"gpu": 8}, labels={"model": "l4"}, ready=["first"])
    assert box.state("second") == "placed other"


def test_a_move_keeps_the_model():
    box = two_hosts()
    box.adopt("w", "t4", {"gpu": 1})
    box.send("target.cordoned", name="t4", drain=True)
    assert not box.victims()
    box.report("other", {"gpu": 1}, labels={"model": "t4"})
    assert (box.states["w"]["to"], box.states["w"]["models"]) == ("other", {"gpu": "t4"})


def test_a_request_may_not_name_a_model_as_a_resource():
    box = two_hosts()
    box.queue("default", quota={"gpu:a100": 8})
    assert "with a selector on the label 'model'" in box.request("w", {"gpu:a100": 1})["message"]


def test_models_are_not_set_while_a_size_has_the_name_of_one():
    box, models = Sandbox(), {"gpu": "model"}
    assert box.send("pool.configured", models=models, learn=["gpu:t4"])["reason"] == "invalid"
    box.request("w", {"gpu:a100": 1})
    assert box.send("pool.configured", models=models)["reason"] == "in_use"


def test_resources_whose_models_share_a_label_get_the_same_one():
    box, size = Sandbox(models={"gpu": "model", "vram": "model"}), {"gpu": 8, "vram": 80}
    box.queue("default", quota={"gpu:a100": 0, "gpu:t4": 8})
    cluster(box, "c", *(group(m, 0, labels={"model": m}, capacity=size) for m in ("a100", "t4")))
    placed = box.request("w", pods=[{"resources": {"gpu": 1, "vram": 10}}])
    assert placed["models"] == {"gpu": "t4", "vram": "t4"}


def test_a_workload_keeps_its_model_while_its_nodes_are_in_no_group():
    box = Sandbox(models={"gpu": "model"})
    mixed_cluster(box)
    box.request("w", pods=pods(1, 8), selector={"model": "a100"})
    listed = {"ready": ["w"], "details": {"w": {"nodes": {"a0": {"gpu": 8}}}}}
    cluster(box, "c", group("t", 0, labels={"model": "t4"}), **listed)
    assert box.pool.workloads["w"].hardware.models == {"gpu": "a100"}
