import pytest

from tests.support.hardware import host, pods
from tests.support.sandbox import Sandbox


def device_of(event):
    return event["devices"]["gpu"]


def test_a_fraction_takes_the_fullest_device_and_whole_ones_the_lowest_numbers():
    box = Sandbox()
    host(box, "a", 0.2, 0.5, *[0] * 10)
    assert device_of(box.request("half", {"gpu": 0.5})) == ["1"]
    assert device_of(box.request("three", {"gpu": 3})) == ["2", "3", "4"]


@pytest.mark.parametrize(
    ("need", "words"),
    [
        (0.6, "needs 0.6 gpu on one device; the most free on a device is 0.5, on a"),
        (2, "needs 2 gpu as whole devices; the number that are wholly free is 0, on a"),
        (1.5, "it can never fit: needs 1.5 gpu, but more than 1 takes whole devices"),
    ],
)
def test_a_wait_says_how_the_room_is_split(need, words):
    box = Sandbox()
    host(box, "a", 0.5, 0.5, 0.5, 0.5)
    waiting = box.request("w", {"gpu": need})
    assert (waiting["reason"], waiting["detail"]) == (
        "insufficient_capacity",
        {"fragmented:gpu": 1},
    )
    assert waiting["message"].startswith(words)


def test_a_resource_with_devices_has_no_ceiling_and_no_overcommit():
    box = Sandbox(overcommit={"gpu": 200})
    host(box, "a", 1, ceiling={"gpu": 8})
    assert box.request("w", {"gpu": 1})["phase"] == "waiting"


def test_a_released_workload_keeps_its_device_while_the_report_lists_it():
    box = Sandbox()
    host(box, "a", 0, 0)
    box.request("old", {"gpu": 1})
    host(box, "a", 0, 0, ready=["old"], requested={"gpu": 1})
    box.send("workload.deleted", workload="old")
    assert device_of(box.request("new", {"gpu": 1})) == ["1"]


@pytest.mark.parametrize("told_by", ["provisioner", "report"])
def test_reality_replaces_the_devices_that_billet_chose(told_by):
    box = Sandbox()
    host(box, "a", 0, 0)
    box.request("first", {"gpu": 1})
    if told_by == "provisioner":
        box.provisioner("provisioned", "first", target="a", devices={"gpu": ["1"]})
    else:
        host(box, "a", 0, 0, ready=["first"], details={"first": {"devices": {"gpu": ["1"]}}})
    host(box, "a", 0, 0, ready=["first"])
    assert device_of(box.request("second", {"gpu": 1})) == ["0"]


def test_an_adopted_workload_takes_a_device_though_nobody_says_which():
    box = Sandbox()
    host(box, "a", 0, 0)
    box.adopt("old", "a", {"gpu": 0.6}, preemptible=False)
    phases = [box.request(name, {"gpu": 0.6})["phase"] for name in ("one", "two")]
    assert phases == ["placed", "waiting"]


def test_an_adopted_workload_is_not_counted_twice_where_the_shares_show_it():
    box = Sandbox()
    host(box, "a", 0, 0.6, ready=["old"])
    box.request("old", {"gpu": 0.6})
    assert device_of(box.request("new", {"gpu": 1})) == ["0"]


def test_a_move_reserves_a_device_at_its_destination_and_keeps_it():
    box = Sandbox()
    host(box, "a", 0)
    box.request("w", {"gpu": 0.5}, movable=True)
    host(box, "b", 0.9, 0)
    box.send("target.cordoned", name="a", drain=True)
    assert device_of(box.states["w"]) == ["1"]
    assert box.request("other", {"gpu": 0.6})["phase"] == "waiting"
    assert device_of(box.provisioner("stopped", "w")) == ["1"]


def test_a_move_whose_device_was_taken_meanwhile_is_placed_anew():
    box = Sandbox()
    host(box, "a", 0)
    box.request("w", {"gpu": 1}, movable=True)
    host(box, "b", 0, 0)
    box.send("target.cordoned", name="a", drain=True)
    host(box, "b", 0.1, 0)
    box.provisioner("stopped", "w")
    assert device_of(box.states["w"]) == ["1"]


def test_the_members_of_a_gang_each_get_room_on_a_device():
    box = Sandbox()
    host(box, "a", 0, 0)
    for n in range(3):
        box.request(f"m{n}", {"gpu": 0.6}, gang={"name": "g", "size": 3})
    assert not box.seen("workload.placed")
    host(box, "a", 0, 0, 0)
    assert [device_of(event) for event in box.seen("workload.placed")] == [["0"], ["1"], ["2"]]


def test_balance_puts_a_fraction_where_it_leaves_the_least():
    box = Sandbox(strategy="balance")
    host(box, "a", 0, 1)
    host(box, "b", 0.5, 0.5)
    assert box.request("w", {"gpu": 0.5})["target"] == "b"


@pytest.mark.parametrize(
    ("count", "share", "phase"), [(5, 0.6, "waiting"), (6, 0.5, "placed"), (3, 0.3, "placed")]
)
def test_pods_get_devices_only_if_their_fractions_really_fit_them(count, share, phase):
    box = Sandbox()
    host(box, "a", 0, 0, 0)
    assert box.request("w", pods=pods(count, share))["phase"] == phase


def test_a_workload_still_counts_in_full_if_one_of_its_devices_is_unknown():
    box = Sandbox()
    host(box, "a", 0, 0)
    box.request("w", {"gpu": 2})
    box.provisioner("provisioned", "w", target="a", devices={"gpu": ["0", "renamed"]})
    host(box, "a", 0, 0, ready=["w"])
    assert box.request("other", {"gpu": 1})["phase"] == "waiting"


def test_an_odd_amount_is_placed_once_the_target_stops_reporting_devices():
    box = Sandbox()
    host(box, "a", 0, 0)
    box.request("w", {"gpu": 1.5})
    box.report("a", {"gpu": 2, "cpu": 64}, requested={"gpu": 0})
    assert box.state("w") == "placed a"
