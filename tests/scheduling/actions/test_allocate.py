import pytest

from tests.support.sandbox import Sandbox, parsed

ONE = {"cpu": 1}


@pytest.mark.parametrize(
    ("policy", "target"),
    [
        ({"strategy": "spread"}, "light"),
        ({"strategy": "pack"}, "large"),
        ({"strategy": "spread", "rank_by": ["cpu"]}, "large"),
        ({"strategy": "pack", "rank_by": ["cpu"]}, "light"),
        ({"strategy": "pack", "prefer_fewer_guests": True}, "light"),
    ],
)
def test_the_policy_ranks_the_targets_that_fit(policy, target):
    pool = Sandbox(**policy)
    pool.report("large", {"cpu": 100}, requested={"cpu": 80}, ready=["x"])
    pool.report("light", {"cpu": 10})
    assert pool.request("w", ONE)["target"] == target


def test_current_capacity_counts_for_more_than_a_preference():
    pool = Sandbox()
    pool.report("liked", {}, ceiling=ONE)
    pool.hosts(other=ONE)
    targets = [pool.request(w, ONE, prefer={"name": "liked"})["target"] for w in "vw"]
    assert targets == ["other", "liked"]


def test_a_target_is_counted_under_the_first_cause_that_rules_it_out():
    pool = Sandbox()
    pool.send("target.configured", name="a", schedulable=False, taints=["t"])
    pool.send("target.configured", name="b", taints=["t"])
    pool.send("target.configured", name="c")
    pool.report("d", ONE, healthy=False)
    pool.hosts(e={}, f=ONE)
    waiting = pool.request("w", {"cpu": 1, "gpu": 1}, avoid={"name": "f"})
    causes = "cordoned taint stale unhealthy selector insufficient:cpu insufficient:gpu"
    assert waiting["detail"] == dict.fromkeys(causes.split(), 1)
    assert waiting["reason"] == "capacity_unknown"


def test_the_message_gives_the_nearest_miss():
    pool = Sandbox()
    pool.hosts(a={"memory": "8Gi"}, b={"memory": "12Gi"})
    message = pool.request("w", {"memory": "16Gi"})["message"]
    assert message == (
        "needs 16Gi memory; the most free is 12Gi, on b. "
        "To place it, ask for less or add a larger target"
    )


def test_the_reason_is_the_first_that_holds():
    pool, gang = Sandbox(), {"name": "g", "size": 2}
    pool.queue("other", quota=ONE)
    pool.send("pool.paused")
    pool.request("w", ONE, gates=["review"], gang=gang)
    pool.send("pool.paused", paused=False)
    pool.request("w", ONE, gang=gang)
    pool.queue("default")
    pool.request("mate", ONE, gang=gang)
    pool.queue("default", quota={"cpu": 2})
    told = [event["reason"] for event in pool.seen("workload.waiting") if event["workload"] == "w"]
    expected = "paused gated unknown_queue gang_incomplete quota no_eligible_target"
    assert told == expected.split()


def test_a_waiting_workload_is_not_told_again_when_only_the_counts_change():
    pool = Sandbox()
    pool.hosts(a=ONE)
    pool.request("w", {"cpu": 2})
    pool.hosts(b=ONE)
    assert len(pool.seen("workload.waiting")) == 1


def test_a_cap_per_domain_frees_up_when_a_member_leaves():
    pool, apart = Sandbox(), {"group": "db", "max_per_domain": 1}
    pool.hosts(a={"cpu": 8})
    pool.request("first", ONE, **apart)
    assert pool.request("second", ONE, **apart)["detail"] == {"spread": 1}
    pool.send("workload.deleted", workload="first")
    assert pool.state("second") == "placed a"


def test_a_line_longer_than_one_round_is_served_to_its_end():
    pool, request = Sandbox(), {"type": "workload.requested", "resources": ONE}
    pool.deliver(*(parsed(request | {"workload": f"w{n}"}) for n in range(5100)))
    pool.hosts(a={"cpu": 5100})
    assert len(pool.seen("workload.placed")) == 5100
