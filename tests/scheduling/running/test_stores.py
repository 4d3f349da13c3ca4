"""Shared resources."""

from billet import queries
from billet_scheduling.views.explain import explain
from billet_scheduling.views.fill import fill
from billet_scheduling.views.stores import shared_shown
from tests.support.sandbox import Sandbox

VM = {"cpu": 1, "ceph": 40}


def report(box, target, used=20, **fields):
    shared = {"ceph": {"capacity": 100, "requested": used}}
    return box.report(target, {"cpu": 8}, shared=shared, **fields)


def two_hosts(**policy):
    box = Sandbox(**policy)
    box.wait(60), report(box, "a", age_s=30), report(box, "b", age_s=30)
    return box


def free(box):
    (store,) = shared_shown(box.pool)
    assert box.index().stores.free("ceph") == store.account.free * 1000
    return store.account.free


def test_the_figures_that_were_observed_last_stand():
    box = two_hosts()
    report(box, "a", 70), report(box, "b", 10, age_s=10)
    assert (free(box), box.request("vm", VM)["detail"]) == (30, {"insufficient:ceph": 2})
    explained = explain(box.index(), queries.ExplainRequest(workload="vm"))
    assert (explained.fitting, explained.warnings) == (0, [])
    report(box, "b", 60)
    assert box.state("vm") == "placed a"


def test_a_workload_is_counted_once_from_its_placement_through_a_move():
    box = two_hosts()
    steps = [
        lambda: box.request("vm", VM),
        lambda: report(box, "a", 30, not_ready=["vm"], counted={"vm": {"ceph": 10}}),
        lambda: report(box, "a", 60, ready=["vm"]),
        lambda: box.send("workload.move_requested", workload="vm"),
        lambda: box.provisioner("provisioned", "vm", target="b"),
        lambda: report(box, "b", 60, ready=["vm"]),
    ]
    assert [step() and free(box) for step in steps] == [40] * len(steps)
    assert box.state("vm") == "running b"


def test_a_full_store_stops_growth_but_no_move_and_no_restart():
    box = two_hosts()
    box.request("vm", VM), report(box, "a", 100, ready=["vm"])
    grown = box.send("workload.resize_requested", workload="vm", resources={"ceph": 41})
    assert grown["detail"] == {"insufficient:ceph": 2}
    box.send("workload.resize_requested", workload="vm", resources={"ceph": 40})
    assert box.send("workload.move_requested", workload="vm")["to"] == "b"
    box.provisioner("refused", "vm"), box.send("target.failed", name="a")
    assert box.state("vm") == "placed b"


def test_a_gang_needs_room_for_all_its_members_and_nobody_is_evicted_for_a_store():
    box = two_hosts()
    box.request("low", VM, preemptible=True, priority=-1)
    for member in ("w0", "w1"):
        box.request(member, VM, gang={"name": "job", "size": 2})
    assert (box.state("w0"), box.victims()) == ("waiting insufficient_capacity", [])


def test_overcommit_and_quotas_apply():
    box = two_hosts(overcommit={"ceph": 200})
    room = fill(box.index(), queries.FillRequest(resources=VM)).now
    assert (room.count, room.limited_by) == (4, "ceph")
    box.queue("default", quota={"ceph": 50})
    assert [box.request(name, VM)["phase"] for name in ("one", "two")] == ["placed", "waiting"]


def test_an_unchecked_store_must_still_be_reached():
    box = Sandbox(overcommit={"ceph": 0})
    box.report("apart", {"cpu": 99}), report(box, "b", 100)
    assert box.request("vm", VM)["target"] == "b"


def test_a_name_is_shared_or_the_targets_own():
    assert "name it once" in report(Sandbox(), "a", requested={"ceph": 1})["message"]


def test_the_queues_divide_what_a_store_has_for_them():
    box = two_hosts()
    for team in ("red", "blue"):
        box.queue(team, quota={"ceph": 10})
        box.request(team, {"ceph": 70}, queue=team, preemptible=True)
    assert [box.index().queues.share(team)["ceph"] for team in ("red", "blue")] == [40_000] * 2


def test_a_clock_that_is_ahead_does_not_make_old_figures_stand():
    box = Sandbox()
    report(box, "a"), report(box, "b", age_s=-30)
    box.request("vm", {"ceph": 60}, selector={"name": "a"}), box.wait(5)
    report(box, "a", 80, ready=["vm"])
    assert box.request("other", {"ceph": 60})["phase"] == "waiting"


def test_one_that_was_stopped_for_a_move_that_fell_through_needs_no_more():
    box = Sandbox()
    report(box, "a"), box.request("vm", {"ceph": 60}), report(box, "a", 80, ready=["vm"])
    report(box, "b", 80), report(box, "c", 80)
    box.send("workload.move_requested", workload="vm", to="b")
    box.send("target.cordoned", name="b"), box.provisioner("stopped", "vm")
    assert box.state("vm") == "placed c"


def test_explain_shows_what_a_store_has_free_beside_each_target():
    box = two_hosts()
    box.request("vm", {"cpu": 1, "ceph": 90})
    verdicts = explain(box.index(), queries.ExplainRequest(workload="vm")).targets
    assert [verdict.free for verdict in verdicts] == [{"cpu": 8, "ceph": 80}] * 2


def test_a_probe_ends_when_an_adoption_fills_the_store():
    box = Sandbox()
    box.send("target.configured", name="a", probe=True)
    box.report("a", {"cpu": 8}, shared={"ceph": {"capacity": 4}})
    assert box.request("asking", {"ceph": 3})["phase"] == "probing"
    box.adopt("there", "a", {"ceph": 2})
    assert box.state("asking") == "waiting insufficient_capacity"
