"""`consolidation` and drains."""

import pytest

from tests.support.sandbox import Sandbox

MOVABLE = {"preemptible": False, "movable": True}


def cpu(count):
    return {"cpu": count}


def fragmented(**policy):
    """Only by moving both guests off a does `whole` fit."""
    pool = Sandbox(strategy="pack", **policy)
    pool.hosts(a=cpu(2), b=cpu(1), c=cpu(1))
    pool.adopt("x", "a", cpu(1), **MOVABLE)
    pool.adopt("y", "a", cpu(1), **MOVABLE, queue="other", priority=9)
    pool.request("whole", cpu(2))
    return pool


@pytest.mark.parametrize(("max_moves", "victims"), [(2, ["x", "y"]), (1, [])])
def test_consolidation_moves_all_that_it_needs_to_or_nothing(max_moves, victims):
    assert fragmented(max_moves=max_moves).victims() == victims


def test_room_is_held_at_the_destination_from_the_start():
    assert fragmented().request("sneak", cpu(1))["phase"] == "waiting"


def test_a_move_that_has_begun_ends_in_a_paused_pool():
    pool = fragmented()
    attempt = pool.states["x"]["attempt"]
    pool.send("pool.paused")
    placed = pool.provisioner("stopped", "x")
    assert (placed["type"], placed["target"]) == ("workload.placed", "b")
    assert placed["attempt"] > attempt


def test_reports_alone_end_a_live_move():
    pool = fragmented()
    pool.report("b", cpu(1), requested=cpu(1), ready=["x"])
    assert (pool.state("x"), pool.seen("workload.drifted")) == ("running b", [])


def test_removing_the_destination_calls_the_move_off():
    pool = fragmented()
    pool.send("target.removed", name="b", force=True)
    assert (pool.state("x"), pool.states["whole"]["phase"]) == ("placed a", "waiting")


def draining(**policy):
    pool = Sandbox(**policy)
    pool.hosts(old=cpu(1))
    pool.adopt("w", "old", cpu(1), **MOVABLE)
    pool.send("target.cordoned", name="old", drain=True)
    return pool


def test_a_drain_goes_on_when_room_appears():
    pool = draining()
    assert not pool.victims()
    pool.hosts(new=cpu(1))
    assert pool.states["w"]["to"] == "new"


def test_a_drain_waits_for_min_runtime():
    pool = draining(min_runtime=10)
    pool.hosts(new=cpu(1))
    assert not pool.victims()
    pool.wait(11)
    assert pool.victims() == ["w"]


def test_a_drain_goes_on_when_a_target_that_refused_may_be_tried_again():
    pool = Sandbox()
    pool.hosts(a=cpu(1), b=cpu(1))
    pool.request("w", cpu(1), **MOVABLE)
    pool.provisioner("refused", "w")
    pool.send("target.cordoned", name="b", drain=True)
    assert not pool.victims()
    pool.wait(61)
    assert pool.states["w"]["to"] == "a"


def test_a_drain_goes_on_once_a_workload_has_left_the_target_that_it_could_return_to():
    pool = Sandbox()
    pool.hosts(a=cpu(1), b=cpu(1))
    pool.request("w", cpu(1), **MOVABLE)
    pool.provisioner("stopped", "w")
    pool.send("target.cordoned", name="b", drain=True)
    assert not pool.victims()
    pool.hosts(a=cpu(1))
    assert pool.states["w"]["to"] == "a"


def test_an_action_that_is_listed_before_allocate_has_the_first_try():
    pool = Sandbox(actions=["consolidation", "allocate"])
    pool.hosts(a=cpu(2), b=cpu(1))
    pool.adopt("x", "a", cpu(1), **MOVABLE)
    pool.request("whole", cpu(2))
    assert (pool.victims(), pool.seen("workload.waiting")) == (["x"], [])


def test_a_move_that_would_fill_the_claimants_domain_is_passed_over():
    pool, spread = (
        Sandbox(strategy="pack"),
        {"group": "g", "spread_by": "zone", "max_per_domain": 2},
    )
    for name in "ab":
        pool.report(name, cpu(3), labels={"zone": "z"})
    pool.adopt("member", "a", cpu(2), **MOVABLE, group="g")
    pool.adopt("stranger", "b", cpu(1), **MOVABLE, priority=1)
    pool.request("claim", cpu(3), **spread)
    assert pool.victims() == ["stranger"]
