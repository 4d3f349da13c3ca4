"""`survive_loss_of`: the reserve, and that the quick ways to test it agree with the plain one."""

import random

import pytest

from billet import queries
from billet_scheduling.select.claims import claim_alone
from billet_scheduling.select.failover.bound import surely_survived
from billet_scheduling.select.failover.catalogue import catalogue_of
from billet_scheduling.select.failover.losses import without_place, without_place_one_by_one
from billet_scheduling.select.failover.outlook import Case, Outlook
from billet_scheduling.select.find_targets import find_targets
from billet_scheduling.select.scope import ANYWHERE
from billet_scheduling.select.trial import Trial
from billet_scheduling.views.explain import explain
from billet_scheduling.views.fill import fill, fill_after
from billet_scheduling.views.losses import losses
from billet_scheduling.views.without import without
from tests.support.fleet import Fleet
from tests.support.sandbox import Sandbox


def cpu(count):
    return {"cpu": count}


def three_hosts(vms=4, **policy):
    box = Sandbox(**{"survive_loss_of": "name"} | policy)
    box.hosts(a=cpu(8), b=cpu(8), c=cpu(8))
    for number in range(vms):
        box.request(f"vm{number}", cpu(4), movable=True)
    return box


def not_survived(box):
    return {loss.domain: loss.without_place for loss in losses(box.index()) if not loss.survives}


def test_a_workload_that_would_take_the_reserve_is_told_so():
    answer = (box := three_hosts()).request("more", cpu(4))
    assert (answer["reason"], answer["detail"]) == (
        "insufficient_capacity",
        {"failover": 2, "insufficient:cpu": 1},
    )
    assert "would have nowhere to go if a" in answer["message"]
    explained = explain(box.index(), queries.ExplainRequest(workload="more"))
    assert (explained.fitting, explained.causes) == (0, answer["detail"])


def test_it_is_placed_once_another_workload_has_gone():
    (box := three_hosts()).request("more", cpu(4))
    box.send("workload.deleted", workload="vm1")
    assert box.state("more").startswith("placed")


def test_a_target_that_ranks_lower_is_taken_if_the_best_is_needed_for_cover():
    box = Sandbox(survive_loss_of="name")
    box.hosts(a=cpu(8), b=cpu(8), c=cpu(2))
    box.request("large", cpu(8))
    assert box.request("small", cpu(1))["target"] == "c"


@pytest.mark.parametrize("asked", [{"preemptible": True}, {"selector": {"name": "only"}}])
def test_what_is_preemptible_or_pinned_needs_no_cover(asked):
    box = Sandbox(survive_loss_of="name")
    box.hosts(only=cpu(8))
    assert box.request("covered", cpu(1))["phase"] == "waiting"
    assert box.request("other", cpu(1), **asked)["phase"] == "placed"


def test_a_preemptible_workload_may_not_take_the_reserve_either():
    assert three_hosts().request("job", cpu(4), preemptible=True)["phase"] == "waiting"


def test_a_loss_that_is_not_survived_blocks_only_what_makes_it_worse():
    box = Sandbox(survive_loss_of="name")
    box.hosts(a=cpu(64), b=cpu(8), c=cpu(8))
    box.request("huge", cpu(60), running_on="a")
    assert box.request("small", cpu(2))["phase"] == "placed"
    assert not_survived(box) == {"a": 1}


def test_a_zone_is_lost_as_a_whole():
    box = Sandbox(survive_loss_of="zone")
    for name in ("a1", "a2", "b1"):
        box.report(name, cpu(4), labels={"zone": name[0]})
    assert [box.request(f"vm{n}", cpu(2))["phase"] for n in range(3)][1:] == ["placed", "waiting"]


def test_growth_and_requested_moves_keep_the_reserve():
    box = three_hosts()
    box.provisioner("provisioned", "vm1", target="b")
    grown = box.send("workload.resize_requested", workload="vm1", resources=cpu(5))
    assert (grown["type"], "failover" in grown["detail"]) == ("workload.resize_waiting", True)

    box = Sandbox(survive_loss_of="name")
    box.hosts(a=cpu(8), b=cpu(8), c=cpu(2), d=cpu(2))
    box.request("large", cpu(8)), box.request("small", cpu(1))
    moved = box.send("workload.move_requested", workload="small", to="b")
    assert (moved["reason"], "kept for failover" in moved["message"]) == ("no_room", True)


def test_a_drain_and_a_failed_target_use_the_reserve():
    (box := three_hosts()).send("target.cordoned", name="a", drain=True)
    assert box.victims() == ["vm0", "vm3"]

    (box := three_hosts()).send("target.failed", name="a")
    assert [box.state(vm) for vm in ("vm0", "vm3")] == ["placed b", "placed c"]
    assert box.states["vm0"]["previous_target"] == "a"


def test_a_resend_of_target_failed_restarts_nothing():
    (box := three_hosts(vms=0)).send("target.failed", ref="once", name="a")
    box.wait(1), box.hosts(a=cpu(8))
    box.request("vm", cpu(1))
    box.send("target.failed", ref="once", name="a")
    assert box.state("vm") == "placed a"


@pytest.mark.parametrize("other", [cpu(8), cpu(1)])
def test_a_target_that_comes_back_has_what_nobody_has_restarted(other):
    fleet = Fleet({"a": cpu(8), "b": other})
    fleet.add("vm", "a", cpu(2))
    fleet.report().box.send("target.failed", name="a")
    assert fleet.box.states["vm"]["target"] != "a"
    for _ in range(2):
        fleet.box.wait(1), fleet.report()
    assert fleet.box.state("vm") == "running a"


def test_fill_keeps_the_reserve_and_takes_a_loss():
    box = three_hosts(vms=1)
    room = fill(box.index(), queries.FillRequest(resources=cpu(4))).now
    assert (room.count, room.limited_by) == (3, "failover")
    assert (
        fill_after(box.pool.copy(), queries.FillRequest(resources=cpu(4), without=["a"])).now.count
        == 1
    )


POLICIES = [
    {},
    {"strategy": "pack"},
    {"strategy": "balance"},
    {"prefer_fewer_guests": True, "rank_by": ["memory", "cpu"]},
    {"strategy": "pack", "rank_by": ["memory"], "overcommit": {"cpu": 200}},
    {"survive_loss_of": "zone"},
]


def random_pool(seed):
    chance = random.Random(seed)
    box = Sandbox(**{"survive_loss_of": "name"} | POLICIES[seed % len(POLICIES)])
    hosts = [f"h{at}" for at in range(chance.randint(2, 8))]
    for host in hosts:
        unchecked = {"memory": 0} if chance.random() < 0.1 else {}
        labels = {"zone": chance.choice("xyz"), "disk": chance.choice(("ssd", "hdd"))}
        box.send("target.configured", name=host, labels=labels, overcommit=unchecked)
        capacity = {"cpu": chance.choice((8, 16, 32)), "memory": chance.choice((16, 64))}
        box.report(host, capacity, ceiling=cpu(24) if chance.random() < 0.2 else {})
    kinds = [{}] * 12 + [
        {"group": "g", "max_per_domain": 1},
        {"group": "z", "spread_by": "zone", "max_per_domain": 2},
        {"bundle": "b"},
        {"prefer": {"disk": "ssd"}},
        {"selector": {"disk": "ssd"}},
    ]
    for number in range(chance.randint(1, 5 * len(hosts))):
        size = {"cpu": chance.choice((0, 1, 2, 3, 9)), "memory": chance.choice((1, 4, 9))}
        asked = chance.choice(kinds) | {"priority": chance.randint(0, 1)}
        box.request(f"w{number}", size, running_on=chance.choice(hosts), **asked)
    box.request("new", {"cpu": 2, "memory": 3}, gates=["held"], **chance.choice(kinds))
    return box, hosts


def test_side_by_side_and_the_bound_agree_with_placing_one_by_one():
    proven = failing = 0
    for seed in range(72):
        box, hosts = random_pool(seed)
        index = box.index()
        now, catalogue = Outlook(index), catalogue_of(index)
        found = find_targets(Trial(index), claim_alone(index, box.pool.workloads["new"], ANYWHERE))
        pairs = [
            (o, d) for o in (now, *now.elsewhere(found, hosts[:2])) for d in catalogue.targets_in
        ]
        cases = [Case(o, catalogue.targets_in[d], o.line(catalogue, d)) for o, d in pairs]
        counts = list(map(without_place_one_by_one, cases))
        assert without_place(index, pairs) == counts, seed
        own = [
            (c, n)
            for c, n in zip(cases, counts, strict=True)
            if c.outlook is now and c.line.restarts
        ]
        are_sure = surely_survived(catalogue.table, [case for case, _ in own]) if own else []
        assert not any(n for (_, n), is_sure in zip(own, are_sure, strict=True) if is_sure), seed
        proven, failing = proven + sum(are_sure), failing + sum(map(bool, counts))
    assert min(proven, failing) > 50


def test_plan_without_agrees_unless_a_workload_is_pinned():
    compared = 0
    for seed in range(24):
        box, _ = random_pool(seed)
        catalogue = catalogue_of(box.index())
        for loss in losses(box.index()):
            plan = without(
                box.pool.copy(), queries.WithoutRequest(targets=catalogue.targets_in[loss.domain])
            )
            if len(plan.workloads) == len(catalogue.line(loss.domain).restarts):
                assert sum(w.phase == "waiting" for w in plan.workloads) == loss.without_place, seed
                compared += not loss.survives
    assert compared > 5


def test_a_gang_that_restarts_after_another_workload_is_counted_once():
    box = Sandbox(survive_loss_of="name")
    box.hosts(a=cpu(4), b=cpu(4))
    gang = {"gang": {"name": "job", "size": 2}}
    for name, asked in (("first", {}), ("w0", gang), ("w1", gang), ("last", {})):
        box.request(name, cpu(1), running_on="a", **asked)
    assert not_survived(box) == {}
    box.request("extra", cpu(1), running_on="a")
    assert not_survived(box) == {"a": 1}


def test_what_waited_for_the_reserve_does_not_get_it_when_the_target_fails():
    fleet = Fleet({"a": cpu(8), "b": cpu(8)}, survive_loss_of="name")
    fleet.add("vm", "a", cpu(6))
    box = fleet.report().box
    box.request("job", cpu(6), preemptible=True, priority=1), box.send("target.failed", name="a")
    assert (box.states["vm"]["target"], box.states["job"]["phase"]) == ("b", "waiting")


def test_a_resize_that_waits_does_not_hold_back_a_restart():
    fleet = Fleet({"a": cpu(8), "b": cpu(8)}, survive_loss_of="name")
    fleet.add("vm", "a", cpu(2))
    box = fleet.report().box
    box.send("workload.resize_requested", workload="vm", resources=cpu(12))
    box.send("target.failed", name="a")
    assert box.seen("workload.placed")[-1]["resources"] == {"cpu": "2"}
    assert box.pool.workloads["vm"].next_resize


def test_a_resize_is_out_of_the_line_while_its_restart_has_no_place():
    fleet = Fleet({"a": cpu(8)})
    fleet.add("vm", "a", cpu(2))
    box = fleet.report().box
    box.send("workload.resize_requested", workload="vm", resources=cpu(12))
    box.send("target.failed", name="a")
    assert box.states["vm"]["type"] == "workload.waiting"
    box.send("workload.deleted", workload="vm"), box.hosts(b=cpu(8))
    assert box.states["vm"]["phase"] == "released"


def test_the_starvation_guard_does_not_hold_the_reserve():
    box = three_hosts(starvation_after="10s")
    box.request("more", cpu(4)), box.wait(20)
    assert (box.states["more"]["phase"], not_survived(box)) == ("waiting", {})


def test_a_late_answer_to_a_probe_does_not_take_the_reserve():
    box = Sandbox(survive_loss_of="name", probe_timeout="5s")
    box.send("target.configured", name="a", probe=True), box.hosts(a=cpu(8), b=cpu(4))
    box.request("w", cpu(4)), box.report("b", cpu(2)), box.wait(10)
    assert box.states["w"]["phase"] == "waiting"
    box.send("probe.answered", workload="w", target="a", answer="reserved")
    assert (box.states["w"]["phase"], not_survived(box)) == ("waiting", {})
