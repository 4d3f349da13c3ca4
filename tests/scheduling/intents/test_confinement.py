"""`only_in_queues`: a message changes no workload of another queue."""

import pytest

from tests.support.sandbox import Sandbox

RED = {"only_in_queues": ["Red"]}


@pytest.fixture
def box():
    box = Sandbox()
    box.report("a", {"cpu": 8}, ready=["guest"]), box.report("b", {"cpu": 8})
    box.request("theirs", {"cpu": 1}, queue="blue", bundle="pair")
    return box


@pytest.mark.parametrize("workload", ["THEIRS", "guest"])
@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("requested", {"queue": "red"}),
        ("deleted", {}),
        ("resize_requested", {"resources": {"cpu": 2}}),
        ("move_requested", {}),
    ],
)
def test_it_does_not_reach_what_is_anothers_or_only_listed(box, workload, kind, fields):
    before = dict(box.pool.workloads)
    assert box.send(f"workload.{kind}", workload=workload, **fields, **RED)["reason"] == "forbidden"
    assert box.pool.workloads == before


@pytest.mark.parametrize(
    "fields", [{}, {"queue": "red", "running_on": "a"}, {"queue": "red", "bundle": "pair"}]
)
def test_a_request_stays_in_its_queue(box, fields):
    assert box.request("mine", {"cpu": 1}, **fields, **RED)["reason"] == "forbidden"


def test_a_released_id_passes_to_whoever_requests_it(box):
    box.send("workload.deleted", workload="theirs")
    assert box.send("workload.deleted", workload="theirs", **RED)["reason"] == "forbidden"
    assert box.request("theirs", {"cpu": 1}, queue="red", **RED)["queue"] == "red"
    late = box.send("workload.deleted", workload="theirs", only_in_queues=["blue"])
    assert late["reason"] == "forbidden"


def test_an_unknown_id_can_be_deleted_again_and_again(box):
    for _ in range(2):
        assert box.send("workload.deleted", workload="never", **RED)["queue"] == "red"


def test_a_move_takes_along_nobody_of_another_queue(box):
    box.request("mine", {"cpu": 1}, queue="red", bundle="pair")
    assert box.send("workload.move_requested", workload="mine", **RED)["reason"] == "forbidden"
    assert box.request("mine", {"cpu": 1}, queue="red", bundle="pair", **RED)["phase"] == "placed"
    box.send("workload.deleted", workload="theirs")
    assert box.send("workload.move_requested", workload="mine", **RED)["phase"] == "evicting"


@pytest.mark.parametrize(
    "tie", [{"group": "web"}, {"bundle": "web"}, {"gang": {"name": "web", "size": 2}}]
)
def test_a_name_is_another_queues_from_its_first_request_to_its_last_release(box, tie):
    def ask():
        return box.request("mine", {"cpu": 1}, queue="red", **tie, **RED).get("reason")

    box.request("waits", {"cpu": 1}, queue="blue", gates=["later"], **tie)
    assert ask() == "forbidden"
    box.send("workload.deleted", workload="waits")
    assert ask() != "forbidden"
