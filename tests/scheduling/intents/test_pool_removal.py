import pytest

from tests.support.sandbox import Sandbox

CPU = {"cpu": 4}


def test_a_pool_in_which_a_workload_holds_a_target_is_removed_only_by_force():
    pool = Sandbox(strategy="pack")
    pool.hosts(a=CPU)
    pool.request("Placed", CPU)
    pool.request("waiting", CPU)
    refusal = pool.send("pool.removed")
    assert refusal["reason"] == "in_use" and "'Placed' holds" in refusal["message"]
    assert not pool.pool.state.paused

    assert pool.send("pool.removed", force=True)["type"] == "config.applied"
    assert pool.state("placed") == pool.state("waiting") == "released pool_removed"
    assert (pool.pool.targets, pool.pool.policy.strategy) == ({}, "spread")
    pool.hosts(a=CPU)
    assert pool.request("placed", CPU)["type"] == "workload.placed"


def test_a_forced_removal_cancels_probes():
    pool = Sandbox()
    pool.send("target.configured", name="a", probe=True)
    pool.hosts(a=CPU)
    pool.request("w", CPU)
    assert pool.send("pool.removed")["reason"] == "in_use"
    pool.send("pool.removed", force=True)
    assert [event["candidate"] for event in pool.seen("probe.cancelled")] == ["a"]


@pytest.mark.parametrize(("ref", "left"), [("first", {"new"}), ("second", set())])
def test_only_a_resend_leaves_the_new_pool_alone(ref, left):
    pool = Sandbox()
    pool.send("pool.removed", ref="first")
    pool.request("new", CPU)
    assert pool.send("pool.removed", ref=ref)["type"] == "config.applied"
    assert set(pool.pool.workloads) == left
