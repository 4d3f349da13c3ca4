"""A request that is sent again with changes is checked like the first."""

import pytest

from tests.support.sandbox import Sandbox


def gpu(count):
    return {"gpu": count}


@pytest.mark.parametrize(("size", "answer"), [(2, "workload.confirmed"), (3, "input.rejected")])
def test_a_workload_may_stop_being_preemptible_only_within_its_quota(size, answer):
    pool = Sandbox()
    pool.queue("default", quota=gpu(2))
    pool.hosts(host=gpu(8))
    pool.adopt("w", "host", gpu(size))
    assert pool.request("w", gpu(size), preemptible=False)["type"] == answer


def test_a_victim_cannot_make_itself_safe_and_then_refuse_to_stop():
    pool = Sandbox()
    pool.queue("default", quota=gpu(0))
    pool.hosts(host=gpu(1))
    pool.adopt("w", "host", gpu(1))
    pool.request("high", gpu(1), priority=1, preemptible=True)
    assert pool.request("w", gpu(1), preemptible=False)["reason"] == "immutable"


@pytest.mark.parametrize(
    "change", [{"resources": gpu(2)}, {"queue": "other"}, {"gang": {"name": "g", "size": 1}}]
)
def test_a_lost_workload_keeps_its_size_its_queue_and_its_gang_until_it_is_stopped(change):
    pool = Sandbox(lost_after="1s")
    pool.hosts(host=gpu(8))
    pool.request("w", gpu(1))
    pool.report("host", gpu(8), ready=["w"])
    pool.report("host", gpu(8))
    pool.wait(2)
    changed = {"resources": gpu(1)} | change
    assert pool.request("w", **changed)["reason"] == "immutable"
    pool.send("pool.paused")
    pool.provisioner("stopped", "w")
    assert pool.request("w", **changed)["phase"] == "waiting"


def test_a_gate_on_any_member_of_a_nominated_gang_holds_back_all_of_it():
    pool, gang = Sandbox(), {"name": "g", "size": 2}
    pool.hosts(host=gpu(2))
    pool.adopt("low", "host", gpu(2))
    for name in ("first", "second"):
        pool.request(name, gpu(1), priority=1, gang=gang)
    pool.request("second", gpu(1), priority=1, gang=gang, gates=["hold"])
    pool.provisioner("stopped", "low")
    assert (pool.state("first"), pool.state("second")) == (
        "waiting gang_incomplete",
        "waiting gated",
    )


def test_victims_cannot_each_claim_the_same_unused_quota():
    pool = Sandbox()
    pool.queue("default", quota=gpu(1))
    pool.hosts(host=gpu(1))
    pool.adopt("w", "host", gpu(1))
    pool.request("high", gpu(1), priority=1, preemptible=True)
    answer = pool.request("w", gpu(1), preemptible=False)
    assert "must stay true while the workload is evicting" in answer["message"]
