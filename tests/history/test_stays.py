"""Which stays the rules leave, and the timeline that is made of them."""

import pytest

from billet_scheduling.views.stays import stay_shown
from billet_scheduling.views.timeline import timeline_of
from billet_services.wording.history import how_it_ended
from tests.support.sandbox import parsed
from tests.support.stays import SandboxWithHistory

ROOM = {"cpu": 8}


@pytest.fixture
def box():
    """`w` runs on `a`, the roomier of two targets."""
    box = SandboxWithHistory()
    box.hosts(a=ROOM, b={"cpu": 6})
    box.request("w", {"cpu": 2}, preemptible=True)
    box.report("a", ROOM, requested={"cpu": 2}, ready=["w"])
    return box


def stays(box, key="w"):
    shown = map(stay_shown, box.history.of(key))
    return [f"{one.began_by} {one.target}: {how_it_ended(one).split(':')[0]}" for one in shown]


def timeline(box, since_stay=0):
    moments = timeline_of(box.pool.workloads["w"], box.history.of("w")[since_stay:])
    return [moment.what for moment in moments]


def report_size(box, cpu):
    box.report("a", ROOM, ready=["w"], details={"w": {"resources": {"cpu": cpu}}})


def evict(box):
    box.request("urgent", ROOM, priority=10)
    assert box.state("w") == "evicting a"


def test_an_eviction_is_still_told_once_the_workload_has_another_place(box):
    evict(box)
    box.provisioner("stopped", "w")

    assert stays(box) == ["placed a: evicted (preempt, for urgent)", "placed b: not yet"]
    story = ["requested", "placed", "running", "evicting", "evicted", "leaving", "placed"]
    assert timeline(box) == story


def test_an_eviction_that_is_called_off_ends_no_stay(box):
    evict(box)
    box.provisioner("refused", "w")
    assert stays(box) == ["placed a: not yet"]


def test_a_victim_that_is_deleted_was_evicted_and_one_that_finishes_was_not(box):
    evict(box)
    box.report("a", ROOM, finished=["w"])
    assert stays(box) == ["placed a: released (finished)"]

    box.request("more-urgent", ROOM, priority=20, preemptible=False)
    box.adopt("v", "b", {"cpu": 6})
    box.request("claimant", {"cpu": 6}, priority=5)
    box.send("workload.deleted", workload="v")
    assert stays(box, "v") == ["adopted b: evicted (preempt, for claimant)"]


def test_a_resize_begins_a_stay_when_it_is_real_and_so_does_a_reported_size(box):
    box.send("workload.resize_requested", workload="w", resources={"cpu": 4})
    assert stays(box) == ["placed a: not yet"]
    report_size(box, 4)
    report_size(box, 4)
    report_size(box, 3)

    assert stays(box)[:2] == ["placed a: resized (requested)", "resized a: resized (reported)"]
    assert [stay.size["cpu"] for stay in box.history.of("w")] == [2000, 4000, 3000]
    moments = timeline_of(box.pool.workloads["w"], box.history.of("w"))
    assert [m.message for m in moments if m.what == "resized"] == [
        "from cpu=2 to cpu=4, as requested",
        "from cpu=4 to cpu=3, as reported",
    ]


def test_a_live_move_and_a_drift_go_on_with_the_attempt(box):
    box.send("target.cordoned", name="a", drain=True)
    box.provisioner("provisioned", "w", target="b")
    box.provisioner("provisioned", "w", target="a")

    assert stays(box) == [
        "placed a: moved to b (drain)",
        "moved b: drifted to a",
        "drifted a: not yet",
    ]
    assert len({stay.attempt for stay in box.history.of("w")}) == 1


def test_the_record_fills_in_for_stays_that_are_no_longer_kept(box):
    box.provisioner("provisioned", "w", target="b")
    assert timeline(box) == ["requested", "placed", "running", "drifted", "leaving"]
    assert timeline(box, since_stay=1) == ["requested", "placed", "drifted", "leaving"]


def test_a_move_by_restart_is_an_eviction_and_only_the_first_placement_is_a_wait(box):
    box.send("target.cordoned", name="a", drain=True)
    box.provisioner("stopped", "w")

    assert stays(box) == ["placed a: evicted to b (drain)", "placed b: not yet"]
    assert [stay.waited_us for stay in box.history.of("w")] == [0, None]


def test_a_lost_workload_holds_nothing_until_it_is_found(box):
    while box.state("w") != "lost a":
        box.report("a", ROOM)
        box.wait(30)
    assert timeline(box) == ["requested", "placed", "running", "lost"]
    box.wait(10)
    box.report("a", ROOM, ready=["w"])

    assert stays(box) == ["placed a: lost", "found a: not yet"]
    lost, found = box.history.of("w")
    assert found.began_at - lost.ended_at >= 10 * 10**6


def test_a_stop_a_refusal_and_a_failover_are_told_apart(box):
    box.provisioner("stopped", "w")
    box.report("a", ROOM)
    box.provisioner("refused", "w", message="no such image")
    box.send("target.failed", name="a")

    assert stays(box) == ["placed a: stopped", "placed b: refused", "placed a: target failed"]
    assert timeline(box).count("refused") == 1


def test_new_metadata_begins_a_stay_and_a_mere_repeat_does_not(box):
    for team in ("red", "red", "blue"):
        box.request("w", {"cpu": 2}, preemptible=True, metadata={"team": team})
    assert [stay.request.metadata.get("team") for stay in box.history.of("w")] == [
        None,
        "red",
        "blue",
    ]


def test_a_guest_is_counted_in_its_queue_only_from_when_it_is_requested_there():
    box = SandboxWithHistory(adopt_listed=True, default_resources={"cpu": 1})
    box.queue("red")
    report_size(box, 3)
    box.request("w", {"cpu": 3}, queue="red")

    assert stays(box) == ["adopted a: changed", "changed a: not yet"]
    assert [stay.request.queue for stay in box.history.of("w")] == ["default", "red"]


def test_an_adoption_whose_report_corrects_its_size_is_one_stay():
    box = SandboxWithHistory()
    box.request("w", {"cpu": 1})
    report_size(box, 3)
    [stay] = box.history.of("w")
    assert (stay.began_by, stay.size, stay.ready_at) == ("adopted", {"cpu": 3000}, stay.began_at)


def test_an_id_that_is_used_twice_in_one_transaction_has_each_stay_and_its_own_timeline(box):
    again = {"type": "workload.requested", "workload": "W", "running_on": "b"}
    delete = {"type": "workload.deleted", "workload": "w"}
    box.deliver(*map(parsed, (delete, again, delete, again)))

    ended = "released (deleted)"
    assert stays(box) == [f"placed a: {ended}", f"adopted b: {ended}", "adopted b: not yet"]
    assert timeline(box).count("adopted") == 1
    assert "placed" not in timeline(box)
