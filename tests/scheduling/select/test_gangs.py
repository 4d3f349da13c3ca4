"""Gangs: placing them, evicting them, and `stalegangeviction`."""

import pytest

from tests.support.sandbox import Sandbox


def gpu(count):
    return {"gpu": count}


def gang(pool, members, size, together_by=None, **fields):
    for name in members:
        terms = {"name": "g", "size": size, "together_by": together_by}
        pool.request(name, gpu(1), gang=terms, **fields)


def phases(pool, members):
    return [pool.states[name]["phase"] for name in members]


@pytest.mark.parametrize(
    "difference",
    [
        {"gang": {"name": "g", "size": 3}},
        {"gang": {"name": "g", "size": 2, "together_by": "zone"}},
        {"queue": "other"},
        {"preemptible": True},
    ],
)
def test_members_must_agree(difference):
    pool = Sandbox()
    gang(pool, "x", 2)
    assert (
        pool.request("y", **{"gang": {"name": "g", "size": 2}} | difference)["reason"] == "invalid"
    )


def test_members_beyond_the_size_are_placed_as_they_fit():
    pool = Sandbox()
    gang(pool, "wxyz", 2)
    pool.hosts(a=gpu(3))
    assert phases(pool, "wxyz") == ["placed", "placed", "placed", "waiting"]


def test_unlike_members_are_packed_where_the_strategy_would_strand_them():
    pool = Sandbox()
    pool.hosts(a=gpu(6), b=gpu(6))
    for name, size in zip("vwxyz", (3, 3, 2, 2, 2), strict=True):
        pool.request(name, gpu(size), gang={"name": "g", "size": 5})
    assert phases(pool, "vwxyz") == ["placed"] * 5


def test_a_member_that_lost_its_place_rejoins_its_gangs_domain():
    pool = Sandbox()
    for name, zone in (("a", "west"), ("b", "east"), ("c", "west")):
        pool.send("target.configured", name=name, labels={"zone": zone})
    pool.hosts(a=gpu(2))
    gang(pool, "xy", 2, "zone")
    pool.hosts(b=gpu(9), c=gpu(1))
    pool.provisioner("refused", "y")
    assert pool.state("y") == "placed c"


@pytest.mark.parametrize(("size", "victims"), [(2, "z"), (3, "xyz")])
def test_a_gang_gives_up_a_spare_member_or_else_all(size, victims):
    pool = Sandbox()
    pool.hosts(a=gpu(3))
    gang(pool, "xyz", size, preemptible=True)
    pool.request("urgent", gpu(1), priority=1)
    assert "".join(sorted(pool.victims())) == victims


def test_one_protected_member_protects_a_gang():
    pool = Sandbox()
    pool.hosts(a=gpu(2))
    gang(pool, "x", 2, preemptible=True)
    gang(pool, "y", 2, preemptible=True, priority=5)
    assert pool.request("urgent", gpu(1), priority=1)["phase"] == "waiting"


def test_a_member_never_evicts_its_own_gang():
    pool = Sandbox()
    pool.hosts(a=gpu(2))
    gang(pool, "xy", 2, preemptible=True)
    gang(pool, "z", 2, preemptible=True, priority=1)
    assert not pool.victims()


def crowded(spots):
    pool = Sandbox()
    pool.hosts(a=gpu(spots))
    for n in range(spots):
        pool.adopt(f"spot{n}", "a", gpu(1))
    return pool


def test_a_gang_evicts_only_if_all_of_it_then_fits():
    pool = crowded(2)
    gang(pool, "xyz", 3, priority=1)
    assert not pool.victims()


def test_a_nominated_gang_starts_together():
    pool = crowded(2)
    gang(pool, "xy", 2, priority=1)
    pool.provisioner("stopped", "spot0")
    assert phases(pool, "xy") == ["nominated"] * 2
    pool.provisioner("stopped", "spot1")
    assert phases(pool, "xy") == ["placed"] * 2


def test_spare_members_do_not_hold_up_a_gang_with_a_claim_of_their_own():
    pool = crowded(4)
    gang(pool, "wxyz", 2, priority=1)
    for victim in pool.victims()[:2]:
        pool.provisioner("stopped", victim)
    assert phases(pool, "wx") == ["placed"] * 2


def test_one_refusal_sends_a_whole_nominated_gang_back_to_wait():
    pool = crowded(2)
    gang(pool, "xy", 2, priority=1)
    pool.provisioner("refused", "spot0")
    assert phases(pool, "xy") == ["waiting"] * 2


def whole_gang(**policy):
    pool = Sandbox(stale_gang_after=10, report_ttl="3650d", **policy)
    pool.hosts(a=gpu(3))
    gang(pool, "xyz", 3)
    return pool


@pytest.mark.parametrize(("policy", "due_s"), [({}, 10), ({"min_runtime": 30}, 30)])
def test_the_rest_of_a_short_gang_is_evicted_though_not_preemptible(policy, due_s):
    pool = whole_gang(**policy)
    pool.provisioner("refused", "z")
    pool.wait(due_s - 1)
    assert not pool.victims()
    pool.wait(2)
    assert pool.victims() == ["x", "y"]


def test_a_gang_that_is_whole_again_in_time_is_not_stale():
    pool = whole_gang(retry_after=5)
    pool.provisioner("refused", "z")
    pool.wait(100)
    assert not pool.victims()


def test_a_nominated_member_does_not_keep_a_short_gang_alive():
    pool = whole_gang(starvation_after=1)
    pool.report("b", gpu(1), requested=gpu(1))
    pool.provisioner("refused", "y")
    pool.provisioner("refused", "z")
    pool.wait(11)
    assert pool.victims() == ["x"]


def test_a_finishing_gang_stays_even_after_its_released_member_is_forgotten():
    pool = whole_gang()
    pool.report("a", gpu(3), ready=["x", "y"], finished=["z"])
    pool.expire("z")
    pool.send("pool.configured")
    pool.wait(100)
    assert "z" not in pool.pool.workloads
    assert not pool.victims()


def test_a_gang_that_was_never_whole_is_not_stale():
    pool = Sandbox(stale_gang_after=0)
    pool.hosts(a=gpu(3))
    gang(pool, "x", 2, running_on="a")
    pool.wait(100)
    assert not pool.victims()


def test_a_gang_that_is_evicted_in_the_round_that_placed_it_can_still_go_stale():
    pool = Sandbox(stale_gang_after=10, retry_after=1)
    pool.hosts(a=gpu(3))
    pool.send("pool.paused")
    pool.report("a", gpu(3), requested=gpu(1), ready=["spot"])
    pool.request("spot", gpu(1), preemptible=True)
    gang(pool, "xy", 2, preemptible=True)
    pool.request("urgent", gpu(3), priority=1)
    pool.send("pool.paused", paused=False)
    pool.send("workload.deleted", workload="urgent")
    pool.provisioner("refused", "x")
    pool.provisioner("stopped", "y")
    pool.wait(11)
    assert pool.states["x"]["reason"] == "stale_gang"


def test_a_large_gang_evicts_just_what_it_needs_and_the_lowest_priority_first():
    pool = Sandbox()
    for host in range(20):
        pool.report(f"n{host}", gpu(8))
        for slot in range(8):
            terms = {"running_on": f"n{host}", "priority": slot % 2, "preemptible": True}
            pool.request(f"old-{host}-{slot}", gpu(1), **terms)
    members = [f"g{number}" for number in range(90)]
    gang(pool, members, 90, priority=9)
    assert phases(pool, members) == ["nominated"] * 90
    slots = [int(event["workload"][-1]) for event in pool.seen("workload.evicting")]
    assert (len(slots), sum(slot % 2 == 0 for slot in slots)) == (90, 80)


def test_a_nominated_member_with_room_starts_once_others_have_made_its_gang_whole():
    pool = crowded(1)
    pool.hosts(b=gpu(1))
    gang(pool, "wx", 2, priority=1)
    pool.hosts(c=gpu(0))
    pool.request("y", gang={"name": "g", "size": 2})
    pool.request("z", gang={"name": "g", "size": 2}, running_on="c")
    assert sorted(map(pool.state, "wx")) == ["nominated a", "placed b"]


def test_a_members_events_name_its_queue_and_its_gang():
    pool = Sandbox()
    pool.report("a", {"gpu": 8})
    pool.request("w", {"gpu": 1}, queue="vision", gang={"name": "train", "size": 1})
    pool.report("a", {"gpu": 8}, ready=["w"])
    pool.send("workload.deleted", workload="w")
    for kind in ("placed", "running", "released"):
        [event] = pool.seen(f"workload.{kind}")
        assert (event["queue"], event["gang"]) == ("vision", "train")


def test_a_member_that_is_in_no_domain_does_not_free_the_rest_of_its_gang_to_go_anywhere():
    box, gang = Sandbox(), {"name": "g", "size": 2, "together_by": "zone"}
    box.report("nowhere", {"cpu": 1}), box.report("roomy", {"cpu": 64}, labels={"zone": "a"})
    box.report("home", {"cpu": 2}, labels={"zone": "b"})
    box.adopt("first", "nowhere", {"cpu": 1}, gang=gang)
    box.adopt("second", "home", {"cpu": 1}, gang=gang)
    box.adopt("third", "home", {"cpu": 1}, gang=gang)
    box.report("near", {"cpu": 2}, labels={"zone": "b"})
    assert box.send("workload.move_requested", workload="second")["to"] == "near"
