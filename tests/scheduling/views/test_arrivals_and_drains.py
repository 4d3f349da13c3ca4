"""What is told of how a workload came to its target, and of what a drain leaves behind."""

import pytest
from msgspec.structs import replace

from billet import queries
from billet_scheduling.views.drains import drain_progress
from billet_scheduling.views.targets import list_targets
from tests.scheduling.views.test_views import index_of, shown, why
from tests.support.sandbox import Sandbox

ROOM = {"cpu": 8}


@pytest.fixture
def box():
    """`w` is placed on `a`, the roomiest of three targets."""
    box = Sandbox()
    box.hosts(a=ROOM, b={"cpu": 6}, c={"cpu": 4})
    box.request("w", {"cpu": 2}, movable=True)
    return box


def story(box):
    steps = ("placed", "adopted", "moved", "drifted", "found")
    return [f"{m.what} {m.message}" for m in shown(box, "w").timeline if m.what in steps]


def move_live(box):
    box.send("target.cordoned", name="a", drain=True)
    box.provisioner("provisioned", "w", target="b")


def drain(box):
    progress = drain_progress(index_of(box), queries.DrainRequest(target="a"))
    [target] = list_targets(box.pool, queries.TargetsRequest(name="a"), box.index).targets
    assert target.drained == progress.is_empty
    return progress


def listed(box):
    return {guest.workload: guest.cause for guest in drain(box).listed}


def test_the_target_that_won_is_still_named_after_a_drift_and_a_release(box):
    box.provisioner("provisioned", "w", target="b")
    told = why(box, "w")
    assert (told.decision.target, told.arrived_by, told.came_from) == ("a", "drift", "a")
    assert shown(box, "w").reality.leaving == ["a"]

    box.send("workload.deleted", workload="w")

    assert (why(box, "w").decision.target, why(box, "w").arrived_by) == ("a", None)
    assert story(box) == ["placed on a", "drifted from a to b"]


def test_a_live_move_is_explained_by_the_decision_that_chose_its_destination(box):
    move_live(box)
    told = why(box, "w")
    assert (told.arrived_by, told.decision.target, told.eviction.reason) == ("move", "b", "drain")

    box.provisioner("provisioned", "w", target="c")

    told = why(box, "w")
    assert (told.arrived_by, told.decision.target, told.eviction) == ("drift", "b", None)
    assert story(box) == [
        "placed on a",
        "moved from a to b: target a is draining",
        "drifted from b to c",
    ]


def test_the_first_target_outlasts_any_number_of_drifts_and_the_record_stays_small(box):
    for n in range(20):
        box.report(f"t{n}", {"cpu": 2})
        box.provisioner("provisioned", "w", target=f"t{n}")

    assert (shown(box, "w").intent.first_target, why(box, "w").came_from) == ("a", "t18")
    assert len(story(box)) == 9


def test_a_lost_workload_that_is_found_where_it_was_has_not_moved(box):
    box.report("a", ROOM, ready=["w"])
    box.report("a", ROOM)
    while box.state("w") != "lost a":
        box.wait(30)
        box.report("a", ROOM)
    box.report("a", ROOM, ready=["w"])

    assert (why(box, "w").decision.target, why(box, "w").arrived_by) == ("a", "placement")
    assert story(box) == ["placed on a", "found on a again"]


def test_a_drift_that_an_earlier_version_stored_names_no_winner(box):
    box.provisioner("provisioned", "w", target="b")
    stored = box.pool.workloads["w"]
    as_released = replace(stored, placement=replace(stored.placement, relocations=()))
    box.pool.load_workload("w", as_released)

    assert (why(box, "w").decision.target, shown(box, "w").intent.first_target) == (None, None)


def test_a_need_to_scale_up_does_not_follow_a_workload_to_another_target():
    box = Sandbox()
    box.report("a", {"cpu": 1}, ceiling=ROOM)
    box.request("w", {"cpu": 2})
    assert shown(box, "w").needs_scale_up
    box.report("b", ROOM)

    box.provisioner("provisioned", "w", target="b")

    assert not shown(box, "w").needs_scale_up


def test_a_target_is_drained_once_its_last_workload_has_moved(box):
    box.report("a", ROOM, ready=["w"])
    box.send("target.cordoned", name="a", drain=True)
    assert not drain(box).is_empty

    box.provisioner("provisioned", "w", target="b")

    assert drain(box).is_empty


def test_a_moved_workload_holds_up_a_drain_if_a_later_report_still_lists_it(box):
    move_live(box)
    box.report("a", ROOM, not_ready=["w"])
    assert listed(box) == {"w": "left"}

    box.report("a", ROOM)

    assert drain(box).is_empty


def test_a_target_is_not_drained_while_it_lists_any_guest(box):
    box.adopt("twin", "b", {"cpu": 1})
    box.report("b", {"cpu": 6}, ready=["twin"])
    box.report("a", ROOM, ready=["w", "twin"], not_ready=["stranger"])
    box.send("workload.deleted", workload="w")
    box.send("target.cordoned", name="a", drain=True)

    assert listed(box) == {"stranger": "unknown", "twin": "duplicate", "w": "unknown"}
    assert (drain(box).unknown, drain(box).is_empty) == (2, False)
