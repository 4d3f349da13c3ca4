"""Moves on request, and workloads that must stay together."""

import pytest

from billet import queries
from billet_scheduling.views.drains import drain_progress
from tests.support.fleet import Fleet
from tests.support.sandbox import Sandbox


def cpu(count):
    return {"cpu": count}


def move(box, workload, **fields):
    return box.send("workload.move_requested", workload=workload, **fields)


def shop(**cache):
    fleet = Fleet({"a": cpu(8), "b": cpu(3), "c": cpu(4)})
    fleet.add("app", "a", cpu(2), bundle="shop")
    fleet.add("cache", "a", cpu(2), bundle="shop", **cache)
    return fleet.report()


def staying(box):
    return {
        s.workload: s.cause
        for s in drain_progress(box.index(), queries.DrainRequest(target="a")).staying
    }


def test_a_newcomer_waits_for_its_bundles_target():
    answer = shop().box.request("db", cpu(5), bundle="shop")
    assert answer["detail"] == {"bundle": 2, "insufficient:cpu": 1}


def test_a_newcomer_goes_where_its_bundle_is_going():
    fleet = shop()
    fleet.hosts["c"] = cpu(5)
    move(fleet.report().box, "app")
    assert fleet.box.request("db", cpu(1), bundle="shop")["target"] == "c"


def test_a_request_moves_the_whole_bundle_movable_or_not():
    fleet = shop(movable=False)
    assert "must move with cache" in move(fleet.box, "app", to="b")["message"]
    move(fleet.box, "app")
    assert fleet.moving() == {"app": "c", "cache": "c"}


def test_a_drain_moves_none_of_a_bundle_until_all_of_it_may():
    fleet = shop(movable=False)
    fleet.box.send("target.cordoned", name="a", drain=True)
    assert (fleet.moving(), staying(fleet.box)) == (
        {},
        dict.fromkeys(("app", "cache"), "not_movable"),
    )
    fleet.add("cache", "a", cpu(2), bundle="shop")
    assert fleet.report().moving() == {"app": "c", "cache": "c"}


@pytest.mark.parametrize("growing", ["app", "cache"])
@pytest.mark.parametrize(
    ("size", "to", "then"), [(9, "c", "workload.resizing"), (99, "b", "workload.resize_waiting")]
)
def test_a_requested_move_prefers_a_target_with_room_for_a_waiting_resize(growing, size, to, then):
    fleet = Fleet({"a": cpu(8), "b": cpu(5), "c": cpu(16)}, strategy="pack")
    for guest in ("app", "cache"):
        fleet.add(guest, "a", cpu(2), bundle="shop", movable=False)
    box = fleet.report().box
    box.send("workload.resize_requested", workload=growing, resources=cpu(size))
    move(box, "app")
    fleet.homes = {event["workload"]: event["to"] for event in box.seen("workload.evicting")}
    assert fleet.homes == {"app": to, "cache": to}
    fleet.report().box.wait(1)
    assert box.seen(then)[-1]["target"] == to


def test_nothing_is_migrated_from_a_stale_target():
    fleet = shop()
    fleet.box.wait(301)
    fleet.report("b", "c").box.send("target.cordoned", name="a", drain=True)
    assert (fleet.moving(), staying(fleet.box)["app"]) == ({}, "stale")
    assert move(fleet.box, "app")["reason"] == "not_movable"
    assert len(fleet.report().moving()) == 2


def test_a_resend_does_not_move_it_again():
    fleet = shop()
    move(fleet.box, "app", ref="once")
    assert move(fleet.settle().box, "app", ref="once")["type"] == "workload.running"


def gang_in_racks(**racks):
    box = Sandbox()
    for name, size in racks.items():
        box.report(name, cpu(size), labels={"rack": name[0]})
    gang = {"name": "job", "size": 2, "together_by": "rack"}
    for member, target in (("w0", "x1"), ("w1", "x2")):
        box.request(member, cpu(2), gang=gang, movable=True, running_on=target)
    box.send("target.cordoned", name="x1", drain=True)
    return {event["workload"]: event["to"] for event in box.seen("workload.evicting")}


def test_a_gang_stays_in_its_domain_or_else_moves_as_a_whole():
    assert gang_in_racks(x1=2, x2=4, y1=9) == {"w0": "x2"}
    assert gang_in_racks(x1=2, x2=2, y1=3, z1=2, z2=2) == {"w0": "z1", "w1": "z2"}
    assert gang_in_racks(x1=2, x2=2, y1=3) == {}


def test_consolidation_does_not_move_the_claimants_own_bundle_away():
    box = Sandbox(strategy="pack")
    box.hosts(a=cpu(4), b=cpu(2))
    box.adopt("other", "a", cpu(2)), box.adopt("mate", "a", cpu(2), bundle="shop")
    box.request("new", cpu(2), bundle="shop")
    assert box.victims() == ["other"]


def test_a_workload_preempts_others_and_not_its_own_bundle():
    box = Sandbox()
    box.report("a", cpu(4))
    box.adopt("other", "a", cpu(2), preemptible=True, priority=1)
    box.adopt("mate", "a", cpu(2), preemptible=True, bundle="shop")
    box.request("new", cpu(2), priority=5, bundle="shop")
    assert [box.states[name]["phase"] for name in ("other", "mate")] == ["evicting", "placed"]


def test_when_a_resize_moves_a_bundle_its_waiting_members_follow_in_their_order():
    fleet = Fleet({"a": cpu(2), "b": cpu(4)})
    fleet.add("app", "a", cpu(2), bundle="shop")
    box = fleet.report().box
    box.send("target.cordoned", name="b")
    box.request("first", cpu(1), bundle="shop")
    box.send("workload.resize_requested", workload="app", resources=cpu(3))
    box.request("second", cpu(1), bundle="shop", priority=-1)
    box.send("target.cordoned", name="b", cordoned=False)
    assert (box.state("first"), box.states["second"]["phase"]) == ("placed b", "waiting")


def test_a_bundle_that_its_own_member_spares_is_a_victim_for_the_next_in_line():
    box = Sandbox()
    box.report("a", cpu(2)), box.adopt("mate", "a", cpu(2), preemptible=True, bundle="shop")
    box.send("pool.paused")
    box.request("first", cpu(2), priority=5, bundle="shop"), box.request("next", cpu(2), priority=4)
    box.send("pool.paused", paused=False)
    assert box.states["mate"]["for_workload"] == "next"
