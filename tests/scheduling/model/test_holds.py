from billet_scheduling.model.holds import holds
from tests.support.sandbox import Sandbox

SIZE = {"cpu": 2000}


def a_running_workload():
    box = Sandbox()
    box.hosts(a={"cpu": 2})
    box.request("w", {"cpu": 2}, preemptible=True)
    box.report("a", {"cpu": 2}, requested={"cpu": 2}, ready=["w"])
    return box


def held(box):
    return holds(box.pool.workloads["w"])


def releasing(box):
    return [(room.target, room.size, room.has_left) for room in held(box).releasing]


def test_a_listed_workload_occupies_its_target_and_reserves_nothing():
    box = a_running_workload()
    assert (held(box).targets, held(box).reserved, releasing(box)) == (("a",), {}, [])
    assert held(box).occupied == held(box).allocated == SIZE


def test_a_move_holds_both_ends_and_counts_once_in_its_queue():
    box = a_running_workload()
    box.hosts(b={"cpu": 2})
    box.send("target.cordoned", name="a", drain=True)

    assert (held(box).targets, held(box).reserved) == (("a", "b"), {"b": SIZE})
    assert releasing(box) == [("a", SIZE, False)]
    assert held(box).allocated == held(box).occupied == SIZE


def test_a_victim_leaves_its_queues_allocation_and_still_occupies_its_room():
    box = a_running_workload()
    box.request("urgent", {"cpu": 2}, priority=1)

    assert (held(box).allocated, held(box).occupied) == ({}, SIZE)


def test_a_released_workload_holds_only_the_room_that_it_is_leaving():
    box = a_running_workload()
    box.send("workload.deleted", workload="w")

    assert (held(box).targets, held(box).occupied, held(box).allocated) == ((), {}, {})
    assert releasing(box) == [("a", SIZE, True)]
