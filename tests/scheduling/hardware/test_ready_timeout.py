from tests.support.hardware import cluster, group, pods
from tests.support.sandbox import Sandbox


def placed_on_a():
    box = Sandbox(ready_timeout="60s", retry_after="30s", report_ttl="1h")
    box.hosts(a={"cpu": 8}, b={"cpu": 4})
    box.request("w", {"cpu": 1})
    return box


def test_a_workload_that_is_not_ready_in_time_avoids_that_target_for_retry_after():
    box = placed_on_a()
    box.send("target.cordoned", name="b")
    box.wait(59)
    assert not box.victims()
    box.wait(2)
    assert box.states["w"]["reason"] == "not_ready"
    box.provisioner("stopped", "w")
    box.report("a", {"cpu": 8})
    assert box.states["w"]["detail"] == {"cordoned": 1, "refused": 1}
    box.wait(31)
    assert box.state("w") == "placed a"


def test_one_that_was_ready_once_or_was_adopted_is_left_alone():
    box = placed_on_a()
    box.adopt("adopted", "b", {"cpu": 1})
    box.report("a", {"cpu": 8}, ready=["w"])
    box.provisioner("provisioned", "w", target="b")
    box.wait(600)
    assert (box.state("w"), box.victims()) == ("placed b", [])


def test_a_paused_pool_waits_and_a_refusal_is_respected():
    box = placed_on_a()
    box.send("pool.paused")
    box.wait(90)
    assert not box.victims()
    box.send("pool.paused", paused=False)
    box.provisioner("refused", "w")
    box.wait(29)
    assert box.victims() == ["w"]
    box.wait(2)
    assert box.victims() == ["w", "w"]


def test_after_a_stock_out_a_queue_reclaims_gpus_that_exist_until_the_ceiling_counts_again():
    box = Sandbox(ready_timeout="60s", retry_after="1s", ceiling_retry_after="5m", report_ttl="1h")
    box.queue("owner", quota={"gpu": 8})
    box.queue("guest")

    def report():
        details = {"borrower": {"nodes": {"g0": {"gpu": 8}}}}
        cluster(box, "c", group("g", 8, can_add=1), ready=["borrower"], details=details)

    report()
    box.request("borrower", pods=pods(1, 8), queue="guest", preemptible=True)
    assert box.request("w", pods=pods(1, 8), queue="owner")["scale_up"] == {"g": 1}
    box.wait(61)
    box.provisioner("stopped", "w")
    report()
    box.wait(2)
    assert (box.state("w"), box.victims()) == ("nominated c", ["w", "borrower"])

    box.request("later", pods=pods(1, 8), queue="guest", preemptible=True)
    box.send("workload.deleted", workload="w")
    assert box.state("later") == "waiting insufficient_capacity"
    box.wait(300)
    assert box.seen("workload.placed")[-1]["workload"] == "later"
