"""Repairing constraints and evening out loads."""

import pytest

from benchmarks import failover
from benchmarks import rebalancing as benchmark
from billet import queries
from billet_scheduling.views.rebalancing import rebalancing
from billet_scheduling.views.targets import list_targets
from tests.support.fleet import Fleet


def cpu(count):
    return {"cpu": count}


def skewed(sizes=(1,) * 8, policy=None, **rebalance):
    rebalance = {"by": "requested", "after": "0s"} | rebalance
    fleet = Fleet({"a": cpu(10), "b": cpu(10)}, **{"rebalance": rebalance} | (policy or {}))
    for number, size in enumerate(sizes):
        fleet.add(f"vm{number}", "a", cpu(size))
    return fleet


def test_it_waits_for_after_and_keeps_to_max_moves():
    fleet = skewed(after="1m").report()
    fleet.box.wait(59)
    assert fleet.moving() == {}
    fleet.box.wait(2)
    assert len(fleet.moving()) == 2


def test_a_short_peak_moves_nothing():
    fleet = skewed((4, 4), after="1m")
    for home in "abab":
        fleet.homes["vm1"] = home
        fleet.report().box.wait(40)
    assert fleet.box.victims() == []


def test_short_peaks_on_one_target_after_another_move_nothing():
    fleet = Fleet({"a": cpu(10), "b": cpu(10)}, rebalance={"after": "1m"})
    for busy in "abab":
        for number, home in enumerate("aabb"):
            fleet.add(f"vm{number}", home, cpu(2), cpu(2 if home == busy else 0.1))
        fleet.report().box.wait(40)
    assert fleet.box.victims() == []


def test_the_move_that_helps_most_is_made_and_the_smallest_of_its_near_equals():
    assert skewed((1, 4, 3, 1)).settle().moved == ["vm1"]
    assert skewed((3.9, 4.1, 0.2)).settle().moved == ["vm0"]


def test_usage_counts_and_a_move_that_no_report_shows_yet_is_done():
    fleet = Fleet({"a": cpu(10), "b": cpu(10)}, rebalance={"after": "0s", "max_moves": 9})
    for number, used in enumerate((2, 2, 2, 2, 0.1)):
        fleet.add(f"vm{number}", "a", cpu(2), cpu(used))
    fleet.report().box.wait(1)
    assert sorted(fleet.finish_moves()) == ["vm0", "vm1"]
    for guest in fleet.moved:
        fleet.box.provisioner("provisioned", guest, target="b")
    fleet.box.wait(1), fleet.report("a").box.wait(1), fleet.report("b").box.wait(1)
    assert fleet.box.victims() == ["vm0", "vm1"]


def test_a_refused_move_is_not_asked_again_within_the_cooldown():
    fleet = skewed((4, 4), {"report_ttl": "2h"})
    fleet.add("vm1", "a", cpu(4), movable=False)
    fleet.report().box.provisioner("refused", "vm0")
    fleet.box.wait(3500)
    assert fleet.box.victims() == ["vm0"]
    fleet.box.wait(200)
    assert fleet.box.victims() == ["vm0", "vm0"]


def test_only_spread_evens_out():
    assert skewed(policy={"strategy": "pack"}).settle().moved == []


def test_a_target_that_can_take_nothing_does_not_keep_the_others_moving():
    fleet = skewed((1,) * 8, threshold=40)
    fleet.hosts["tiny"] = cpu(0.5)
    fleet.homes |= {f"vm{number}": "b" for number in range(3)}
    assert fleet.settle().moved == []


@pytest.mark.parametrize(
    ("guests", "moved"),
    [
        ({"x": ("a", {"selector": {"name": "b"}})}, ["x"]),
        ({name: (home, {"bundle": "b"}) for name, home in zip("xyz", "bab", strict=True)}, ["y"]),
        (
            {
                name: ("a", {"group": "g", "max_per_domain": 1, "movable": name == "y"})
                for name in "xy"
            },
            ["y"],
        ),
    ],
)
def test_the_fewest_moves_mend_what_is_shown_as_broken(guests, moved):
    fleet = Fleet({"a": cpu(99), "b": cpu(99)})
    for name, (home, request) in guests.items():
        fleet.add(name, home, cpu(1), **request)

    def broken():
        return list_targets(fleet.box.pool, queries.TargetsRequest(), fleet.box.index).broken

    assert (fleet.settle().moved, len(broken())) == ([], 1)
    fleet.box.send("pool.configured", rebalance={})
    assert (fleet.settle().moved, broken()) == (moved, [])


def test_the_preview_needs_no_policy_and_its_moves_can_all_be_requested():
    box = skewed(policy={"rebalance": None}).report().box
    preview = rebalancing(box.pool.copy(), queries.RebalanceRequest(by="requested"))
    assert (preview.enabled, preview.gap_before, preview.gap_after) == (False, 80, 20)
    answers = [
        box.send("workload.move_requested", workload=m.workload, to=m.to) for m in preview.moves
    ]
    assert [answer["type"] for answer in answers] == ["workload.evicting"] * 3


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        (True, "give a map"),
        ({"by": "load"}, "use usage or requested"),
        ({"treshold": 1}, "did you mean threshold"),
        ({"threshold": 101}, "from 0 to 100"),
    ],
)
def test_a_bad_policy_names_its_fix(stated, words):
    assert words in Fleet({}).box.send("pool.configured", rebalance=stated)["message"]


def test_the_benchmarks_run():
    for case in benchmark.measure(hosts=10, vms=200, minutes=1).values():
        assert case["lower_bound"] <= case["moves_to_threshold"] <= case["moves_until_rest"]
    assert failover.measure_case(targets=20, free=0.5, requests=3)["placed"]["count"]


def test_a_placement_that_opens_a_gap_is_noticed_before_the_next_report():
    fleet = skewed((1, 1), threshold=25).report()
    (
        fleet.box.wait(1),
        fleet.box.request("pinned", cpu(5), selector={"name": "a"}),
        fleet.box.wait(1),
    )
    assert len(fleet.moving()) == 2


def test_a_bundle_that_breaks_its_own_limit_is_not_moved_about():
    fleet = Fleet({"a": {"cpu": 8}, "b": {"cpu": 8}}, rebalance={})
    fleet.add("x", "a", {"cpu": 1}, bundle="k", group="g", max_per_domain=1)
    fleet.add("y", "a", {"cpu": 1}, bundle="k", group="g")
    assert fleet.settle().moved == []


def test_evening_out_keeps_the_limit_of_a_member_that_stays():
    policy = {"by": "requested", "after": "0s"}
    fleet = Fleet({"a": {"cpu": 10}, "b": {"cpu": 10}}, rebalance=policy)
    fleet.add("x", "b", {"cpu": 1}, group="g", max_per_domain=1, movable=False)
    fleet.add("y", "a", {"cpu": 3}, group="g"), fleet.add("z", "a", {"cpu": 6}, movable=False)
    assert fleet.settle().moved == []


def test_a_repair_passes_over_the_best_target_if_it_would_crowd_another_member_there():
    fleet = Fleet({"a": cpu(8), "best": cpu(64), "next": cpu(8)}, rebalance={"after": "1h"})
    fleet.add("alone", "best", cpu(1), movable=False, group="g", max_per_domain=1)
    fleet.add("mover", "a", cpu(1), group="g", max_per_domain=2)
    for name in ("second", "third"):
        fleet.add(name, "a", cpu(1), movable=False, group="g")
    assert fleet.report().moving() == {"mover": "next"}
