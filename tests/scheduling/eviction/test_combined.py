"""`reclaim` and `preempt` together."""

import pytest

from tests.support.sandbox import Sandbox

URGENT = {"queue": "owner", "priority": 9, "preemptible": True}


def gpu(count):
    return {"gpu": count}


def shared_host(**policy):
    pool = Sandbox(**policy)
    pool.queue("owner", quota=gpu(8))
    pool.queue("guest")
    pool.hosts(host=gpu(8))
    pool.adopt("own", "host", gpu(2), queue="owner")
    pool.adopt("borrower", "host", gpu(6), queue="guest")
    return pool


def reasons(pool):
    return {event["workload"]: event["reason"] for event in pool.seen("workload.evicting")}


@pytest.mark.parametrize("actions", [["reclaim", "preempt"], ["preempt", "reclaim"]])
def test_each_victim_goes_under_its_own_rule(actions):
    pool = shared_host(actions=["allocate", *actions])
    assert pool.request("urgent", gpu(8), **URGENT)["phase"] == "nominated"
    assert reasons(pool) == {"own": "preempt", "borrower": "reclaim"}


@pytest.mark.parametrize("action", ["reclaim", "preempt"])
def test_both_actions_must_be_on(action):
    pool = shared_host(actions={action: False})
    assert pool.request("urgent", gpu(8), **URGENT)["phase"] == "waiting"


@pytest.mark.parametrize(("size", "victims"), [(2, ["borrower"]), (6, ["borrower"])])
def test_one_action_is_used_alone_where_that_is_enough(size, victims):
    pool = shared_host()
    pool.request("urgent", gpu(size), **URGENT)
    assert pool.victims() == victims


def test_its_own_work_of_equal_priority_stays():
    pool = shared_host()
    assert pool.request("peer", gpu(8), **URGENT | {"priority": 0})["phase"] == "waiting"


def test_it_preempts_on_another_target_to_stay_within_its_share():
    pool = Sandbox()
    pool.queue("owner", quota=gpu(8))
    pool.queue("guest", quota=gpu(2))
    pool.hosts(large=gpu(8), small=gpu(2))
    pool.adopt("own", "small", gpu(2), queue="owner")
    pool.adopt("borrower", "large", gpu(8), queue="guest")
    assert pool.request("urgent", gpu(8), **URGENT)["target"] == "large"
    assert reasons(pool) == {"own": "preempt", "borrower": "reclaim"}


def test_it_preempts_no_more_than_its_share_and_the_room_need():
    pool = Sandbox()
    pool.queue("owner", quota=gpu(10))
    pool.queue("guest")
    pool.hosts(large=gpu(8), small=gpu(2))
    pool.adopt("in-the-way", "large", gpu(2), queue="owner", priority=1)
    pool.adopt("elsewhere", "small", gpu(2), queue="owner")
    pool.adopt("borrower", "large", gpu(6), queue="guest")
    pool.request("urgent", gpu(8), **URGENT)
    assert reasons(pool) == {"in-the-way": "preempt", "borrower": "reclaim"}


def test_it_preempts_to_bring_its_parent_within_bounds():
    pool = Sandbox()
    pool.queue("team", quota=gpu(8))
    pool.queue("owner", parent="team", quota=gpu(10))
    pool.queue("guest", quota=gpu(2))
    pool.hosts(large=gpu(8), small=gpu(2))
    pool.adopt("own", "small", gpu(2), queue="owner")
    pool.adopt("borrower", "large", gpu(8), queue="guest")
    pool.request("urgent", gpu(8), **URGENT)
    assert reasons(pool) == {"own": "preempt", "borrower": "reclaim"}


def test_it_preempts_more_than_it_asks_for_if_that_brings_it_within_its_quota():
    pool = Sandbox()
    pool.queue("owner", quota=gpu(2))
    pool.queue("guest")
    pool.hosts(wanted=gpu(2), other=gpu(8))
    pool.adopt("own", "other", gpu(4), queue="owner")
    pool.adopt("borrower", "wanted", gpu(2), queue="guest")
    pool.request("urgent", gpu(2), selector={"name": "wanted"}, **URGENT)
    assert reasons(pool) == {"own": "preempt", "borrower": "reclaim"}


@pytest.mark.parametrize("size", [2, 40])
def test_a_gang_uses_both_too(size):
    pool = Sandbox()
    pool.queue("owner", quota=gpu(size))
    pool.queue("guest")
    for n in range(size):
        pool.report(f"t{n}", gpu(1))
        pool.adopt(f"old{n}", f"t{n}", gpu(1), queue="guest" if n % 2 else "owner")
    for n in range(size):
        pool.request(f"new{n}", gpu(1), gang={"name": "g", "size": size}, **URGENT)
    assert reasons(pool) == {f"old{n}": "reclaim" if n % 2 else "preempt" for n in range(size)}


def test_a_queue_does_not_pass_its_share_by_preempting_first():
    pool = shared_host()
    pool.queue("owner", quota=gpu(4))
    pool.queue("guest", quota=gpu(4))
    assert pool.request("urgent", gpu(8), **URGENT)["phase"] == "waiting"
