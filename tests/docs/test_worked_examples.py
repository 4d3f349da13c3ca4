"""The worked examples in the pages that explain the rules, with the same numbers."""

from datetime import datetime, timedelta

import pytest

from billet_scheduling.model.amounts import ONE
from tests.support.sandbox import Sandbox


def last(box, kind):
    return box.seen(kind)[-1]


def causes(box, workload):
    return set(box.states[workload]["detail"])


# docs/scheduling.md


def test_what_is_available_on_an_overcommitted_host():
    box = Sandbox(overcommit={"cpu": 200})
    box.send("target.configured", name="a", headroom={"cpu": 2})
    assert box.report("a", {"cpu": 16})["available"] == {"cpu": "30"}
    assert box.request("huge", {"cpu": 20})["phase"] == "waiting"
    box.request("vm", {"cpu": 6})
    answer = box.report("a", {"cpu": 16}, requested={"cpu": 12}, usage={"cpu": 5})
    assert answer["available"] == {"cpu": "12"}


def test_a_reservation_is_handed_over_to_the_report():
    box = Sandbox()
    box.report("a", {"cpu": 16}, requested={"cpu": 8})
    box.request("web", {"cpu": 4})
    for listed in (
        {"requested": {"cpu": 8}},
        {"requested": {"cpu": 9}, "not_ready": ["web"], "counted": {"web": {"cpu": 1}}},
        {"requested": {"cpu": 12}, "ready": ["web"]},
    ):
        assert box.report("a", {"cpu": 16}, **listed)["available"] == {"cpu": "4"}


def test_room_today_is_used_before_room_at_the_ceiling():
    box = Sandbox()
    box.report("east", {"cpu": 8}, requested={"cpu": 6}, ceiling={"cpu": 32})
    box.report("west", {"cpu": 16}, requested={"cpu": 12})
    first, second = (box.request(name, {"cpu": 4}) for name in ("first", "second"))
    assert (first["target"], first["needs_scale_up"]) == ("west", False)
    assert (second["target"], second["needs_scale_up"]) == ("east", True)
    assert box.request("third", {"cpu": 24})["reason"] == "insufficient_capacity"


def test_a_default_size_is_learned_from_the_reports():
    box = Sandbox(learn=["cpu"])
    box.report("a", {"cpu": 64}, requested={"cpu": 40}, ready=[f"w{n}" for n in range(8)])
    assert box.request("new")["resources"] == {"cpu": "5"}


@pytest.mark.parametrize(("strategy", "target"), [("spread", "b"), ("pack", "a")])
def test_spread_and_pack_rank_by_load(strategy, target):
    box = Sandbox(strategy=strategy)
    box.report("a", {"cpu": 16}, requested={"cpu": 8})
    box.report("b", {"cpu": 32}, requested={"cpu": 8})
    assert box.request("vm", {"cpu": 4})["target"] == target


def test_balance_matches_the_proportions_of_the_free_room():
    box = Sandbox(strategy="balance")
    box.hosts(a={"cpu": 32, "memory": "16Gi"}, b={"cpu": 8, "memory": "64Gi"})
    assert box.request("vm", {"cpu": 2, "memory": "16Gi"})["target"] == "b"


def test_a_group_is_capped_in_each_zone():
    box = Sandbox()
    for target, zone in (("a1", "a"), ("a2", "a"), ("b1", "b")):
        box.report(target, {"cpu": 16}, labels={"zone": zone})
    for name in ("db-1", "db-2", "db-3"):
        box.request(name, {"cpu": 1}, group="db", spread_by="zone", max_per_domain=1)
    assert (box.state("db-1"), box.state("db-2")) == ("placed a1", "placed b1")
    assert causes(box, "db-3") == {"spread"}


def test_an_old_listing_is_believed_after_two_reports_of_each_target():
    box = Sandbox()
    box.report("a", {"cpu": 8}, ready=["web"])
    box.report("b", {"cpu": 8})
    box.request("web", {"cpu": 1})
    box.provisioner("provisioned", "web", target="b")
    for expected in ("b", "a"):
        box.report("a", {"cpu": 8}, ready=["web"])
        box.report("b", {"cpu": 8})
        assert box.states["web"]["target"] == expected


# docs/queues.md


def test_only_preemptible_work_passes_a_quota_and_none_passes_a_limit():
    box = Sandbox()
    box.hosts(a={"gpu": 32})
    box.queue("vision", quota={"gpu": 8}, limit={"gpu": 12})
    assert box.request("first", {"gpu": 8}, queue="vision")["phase"] == "placed"
    assert box.request("firm", {"gpu": 4}, queue="vision")["reason"] == "quota"
    assert box.request("spot", {"gpu": 4}, queue="vision", preemptible=True)["phase"] == "placed"
    assert box.request("more", {"gpu": 1}, queue="vision", preemptible=True)["reason"] == "quota"


def test_fair_shares_are_the_quotas_and_then_the_rest_by_weight():
    box = Sandbox()
    box.hosts(a={"gpu": 40})
    box.send("pool.paused")
    for queue, weight, demand in (("vision", 1, 30), ("speech", 3, 30), ("robots", 1, 4)):
        box.queue(queue, quota={"gpu": 8}, weight=weight)
        box.request(queue, {"gpu": demand}, queue=queue, preemptible=True)
    shares = [box.index().queues.share(queue)["gpu"] for queue in ("vision", "speech", "robots")]
    assert shares == [13 * ONE, 23 * ONE, 4 * ONE]


def test_a_gang_is_placed_whole_in_one_rack():
    box = Sandbox()
    for target in ("a1", "a2", "b1", "b2"):
        used = 4 if target == "a2" else 0
        box.report(target, {"gpu": 8}, requested={"gpu": used}, labels={"rack": target[0]})
    gang = {"name": "train", "size": 2, "together_by": "rack"}
    assert box.request("train-1", {"gpu": 8}, gang=gang)["reason"] == "gang_incomplete"
    box.request("train-2", {"gpu": 8}, gang=gang)
    assert {box.state("train-1"), box.state("train-2")} == {"placed b1", "placed b2"}


def test_preemption_takes_the_lowest_priority_and_then_the_fewest():
    box = Sandbox()
    box.hosts(a={"gpu": 12})
    for name, gpus, priority in (("report", 4, 5), ("batch", 4, 0), ("t-1", 2, 0), ("t-2", 2, 0)):
        box.adopt(name, "a", {"gpu": gpus}, priority=priority)
    others = ["report", "t-1", "t-2"]
    box.report("a", {"gpu": 12}, requested={"gpu": 12}, ready=[*others, "batch"])
    box.request("urgent", {"gpu": 4}, priority=10)
    assert box.victims() == ["batch"]
    box.provisioner("stopped", "batch")
    assert box.state("urgent") == "nominated a"
    box.report("a", {"gpu": 12}, requested={"gpu": 8}, ready=others)
    assert box.state("urgent") == "placed a"


def test_a_queue_reclaims_from_one_above_its_fair_share():
    box = Sandbox()
    box.hosts(a={"gpu": 16})
    for queue in ("vision", "speech"):
        box.queue(queue, quota={"gpu": 4})
    for n in range(4):
        box.adopt(f"v{n}", "a", {"gpu": 4}, queue="vision")
    box.request("s", {"gpu": 8}, queue="speech", preemptible=True)
    assert sorted(box.victims()) == ["v2", "v3"]


def test_a_queue_within_its_quota_reclaims_from_one_above_its_quota():
    box = Sandbox()
    box.hosts(a={"gpu": 8}, b={"gpu": 8})
    box.queue("vision", quota={"gpu": 4})
    box.queue("speech", quota={"gpu": 8})
    for target in "ab":
        box.adopt(f"on-{target}", target, {"gpu": 4}, queue="vision")
    box.request("s", {"gpu": 8}, queue="speech")
    assert [event["reason"] for event in box.seen("workload.evicting")] == ["reclaim"]


@pytest.mark.parametrize(("is_on", "victims"), [(False, []), (True, ["d"])])
def test_in_quota_reclaim_takes_from_a_queue_of_lower_priority(is_on, victims):
    box = Sandbox(in_quota_reclaim=is_on)
    box.hosts(a={"gpu": 8})
    box.queue("dev", quota={"gpu": 8})
    box.queue("prod", quota={"gpu": 8}, priority=1)
    box.adopt("d", "a", {"gpu": 8}, queue="dev")
    box.request("p", {"gpu": 8}, queue="prod")
    assert box.victims() == victims


def test_reclaim_and_preemption_make_room_together():
    box = Sandbox()
    box.hosts(a={"gpu": 8})
    box.queue("vision", quota={"gpu": 8})
    box.queue("speech")
    box.adopt("own", "a", {"gpu": 2}, queue="vision")
    box.adopt("borrower", "a", {"gpu": 6}, queue="speech")
    box.request("large", {"gpu": 8}, queue="vision", priority=1, preemptible=True)
    reasons = {event["workload"]: event["reason"] for event in box.seen("workload.evicting")}
    assert reasons == {"own": "preempt", "borrower": "reclaim"}


def test_consolidation_moves_one_job_to_free_a_host():
    box = Sandbox(strategy="pack")
    box.hosts(a={"gpu": 8}, b={"gpu": 8})
    for target in "ab":
        box.adopt(f"on-{target}", target, {"gpu": 4})
    assert box.request("whole", {"gpu": 8})["phase"] == "nominated"
    assert [event["reason"] for event in box.seen("workload.evicting")] == ["consolidation"]


def test_held_room_is_lent_and_an_overrun_is_evicted():
    box = Sandbox(starvation_after="0s", report_ttl="1d")
    box.hosts(a={"gpu": 8})
    noon = datetime.fromisoformat(box.request("first", {"gpu": 5}, duration="1h")["time"])
    large = box.request("large", {"gpu": 7})
    assert datetime.fromisoformat(large["planned_start"]) - noon == timedelta(hours=1)
    assert box.request("long", {"gpu": 2}, duration="2h")["phase"] == "waiting"
    assert box.request("short", {"gpu": 2}, duration="10m")["held_for"] == "large"
    assert box.request("small", {"gpu": 1})["phase"] == "placed"
    box.wait(600)
    assert box.victims() == []
    box.wait(1)
    assert box.victims() == ["short"]


# docs/hardware.md


def test_fractions_go_to_the_fullest_device_with_room():
    box = Sandbox()
    box.report("a", {"gpu": 2}, requested={"gpu": 0.4}, devices={"gpu": {"0": 0.4, "1": 0}})
    assert box.request("first", {"gpu": 0.5})["devices"] == {"gpu": ["0"]}
    assert box.request("second", {"gpu": 0.6})["devices"] == {"gpu": ["1"]}
    box.request("third", {"gpu": 0.5})
    assert causes(box, "third") == {"fragmented:gpu"}


@pytest.mark.parametrize("can_add", [0, 2])
def test_pods_need_whole_nodes(can_add):
    box, nodes = Sandbox(), {"n1": {"gpu": 4}, "n2": {"gpu": 4}}
    group = {"name": "a100", "capacity": {"gpu": 8}, "can_add": can_add, "nodes": nodes}
    box.report("a", {"gpu": 16}, requested={"gpu": 8}, node_groups=[group])
    answer = box.request("train", pods=[{"count": 1, "resources": {"gpu": 8}}])
    if can_add:
        assert answer["scale_up"] == {"a100": 1}
    else:
        assert causes(box, "train") == {"fragmented:gpu"}
    halves = box.request("halves", pods=[{"count": 2, "resources": {"gpu": 4}}])
    assert (halves["phase"], halves["needs_scale_up"]) == ("placed", bool(can_add))


@pytest.mark.parametrize(("count", "each", "phase"), [(4, 0.5, "placed"), (3, 0.6, "waiting")])
def test_the_fractions_of_pods_must_divide_a_device_evenly(count, each, phase):
    box = Sandbox()
    box.report("a", {"gpu": 4}, devices={"gpu": dict.fromkeys("0123", 0)})
    assert box.request("job", pods=[{"count": count, "resources": {"gpu": each}}])["phase"] == phase


def test_a_pod_with_no_room_keeps_only_the_closest_node():
    box = Sandbox()

    def report(**nodes):
        used = {name: {"gpu": gpus} for name, gpus in nodes.items()}
        group = {"name": "a100", "capacity": {"gpu": 8}, "nodes": used}
        box.report("a", {"gpu": 32}, requested={"gpu": sum(nodes.values())}, node_groups=[group])

    report(n1=0, n2=0)
    box.request("stuck", pods=[{"resources": {"gpu": 8}}])
    report(n1=2, n2=4)
    assert box.request("five", pods=[{"resources": {"gpu": 5}}])["phase"] == "waiting"
    assert box.request("four", pods=[{"resources": {"gpu": 4}}])["phase"] == "placed"


def test_a_workload_takes_the_first_model_that_its_queue_allows():
    box = Sandbox(models={"gpu": "model"})
    for model in ("a100", "t4"):
        box.report(model, {"gpu": 16}, labels={"model": model})
    box.queue("vision", quota={"gpu:a100": 8, "gpu:t4": 8})
    first, second, third = (
        box.request(name, {"gpu": 8}, queue="vision", selector={"model": ["a100", "t4"]})
        for name in ("first", "second", "third")
    )
    assert (first["models"], second["models"]) == ({"gpu": "a100"}, {"gpu": "t4"})
    assert third["reason"] == "quota"


# docs/running.md


@pytest.mark.parametrize(
    ("memory", "is_movable", "answer"),
    [("24Gi", False, "resizing"), ("48Gi", True, "evicting"), ("48Gi", False, "resize_waiting")],
)
def test_a_resize_grows_in_place_or_moves_or_waits(memory, is_movable, answer):
    box = Sandbox()
    box.report("a", {"memory": "64Gi"}, requested={"memory": "48Gi"}, ready=["db"])
    box.report("b", {"memory": "64Gi"})
    box.request("db", {"memory": "16Gi"}, movable=is_movable)
    resize = box.send("workload.resize_requested", workload="db", resources={"memory": memory})
    assert resize["type"] == f"workload.{answer}"


def test_evening_out_makes_the_move_that_lowers_the_highest_load_most():
    box = Sandbox(rebalance={"by": "requested"}, report_ttl="1d")
    box.hosts(a={"memory": "100Gi"}, b={"memory": "100Gi"})
    for name, size in (("large", "40Gi"), ("medium", "30Gi"), ("small", "10Gi")):
        box.adopt(name, "a", {"memory": size})
    box.report("a", {"memory": "100Gi"}, requested={"memory": "80Gi"}, ready=list(box.states))
    box.report("b", {"memory": "100Gi"}, requested={"memory": "20Gi"})
    box.wait(299)
    assert box.victims() == []
    box.wait(2)
    assert box.victims() == ["medium"]


def test_three_hosts_keep_the_room_of_one():
    box = Sandbox(survive_loss_of="name")
    box.hosts(**{name: {"memory": "64Gi"} for name in "abc"})
    phases = [box.request(f"vm-{n}", {"memory": "32Gi"})["phase"] for n in range(1, 6)]
    assert phases == ["placed"] * 4 + ["waiting"]
    assert "failover" in causes(box, "vm-5")


def test_a_shared_resource_is_counted_once():
    box = Sandbox()
    for target in "ab":
        box.report(target, shared={"storage/ceph": {"capacity": "40Ti", "requested": "31Ti"}})
    assert box.request("first", {"storage/ceph": "6Ti"})["phase"] == "placed"
    box.request("second", {"storage/ceph": "6Ti"})
    assert causes(box, "second") == {"insufficient:storage/ceph"}
