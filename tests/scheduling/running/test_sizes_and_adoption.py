"""Sizes that follow reports, and `adopt_listed`."""

import pytest
from msgspec.structs import replace

from billet_scheduling.facts.reports import keys_to_revisit
from tests.support.fleet import Fleet
from tests.support.sandbox import Sandbox


def cpu(count):
    return {"cpu": count}


def listing(box, size, listed="ready", target="a", **details):
    details = {"vm": {"resources": size} | details}
    return box.report(target, cpu(16), requested=size, details=details, **{listed: ["vm"]})


def sizes(box):
    return [event["resources"] for event in box.seen("workload.resized")]


def running(size, **asked):
    box = Sandbox()
    box.hosts(a=cpu(16))
    box.request("vm", size, running_on="a", **asked)
    return box


def test_a_size_follows_only_in_the_resources_that_are_named():
    box = running({"cpu": 2, "licence": 1})
    listing(box, cpu(6)), listing(box, cpu(6)), listing(box, {"cpu": 1, "disk": 0})
    assert sizes(box) == [{"cpu": "6", "licence": "1"}, {"cpu": "1", "licence": "1"}]


def test_a_workload_that_is_not_ready_only_grows():
    box = running(cpu(4))
    listing(box, cpu(1), "not_ready"), listing(box, cpu(5), "not_ready")
    assert sizes(box) == [{"cpu": "5"}]


def test_a_quota_counts_the_reported_size():
    box = running(cpu(2), queue="team")
    box.queue("team", quota=cpu(8))
    listing(box, cpu(7))
    assert box.request("next", cpu(2), queue="team")["reason"] == "quota"
    listing(box, cpu(6))
    assert box.state("next") == "placed a"


@pytest.mark.parametrize(("asked", "real"), [(2, 6), (6, 2)])
def test_a_move_and_a_new_placement_need_the_larger_of_size_and_request(asked, real):
    box = running(cpu(asked))
    listing(box, cpu(real))
    box.hosts(b=cpu(5))
    assert box.send("workload.move_requested", workload="vm")["reason"] == "no_room"
    box.provisioner("stopped", "vm")
    box.hosts(b=cpu(6))
    assert (box.state("vm"), box.states["vm"]["resources"]) == ("placed b", {"cpu": "6"})


def test_another_size_in_a_request_is_pointed_to_resize():
    answer = running(cpu(2)).request("vm", cpu(4))
    assert (answer["reason"], "billet resize" in answer["message"]) == ("immutable", True)


def test_what_is_listed_already_is_adopted_when_the_policy_says_so():
    box = Sandbox()
    box.report(
        "a", cpu(8), ready=["VM-1"], not_ready=["off"], details={"VM-1": {"resources": cpu(2)}}
    )
    box.send("pool.configured", adopt_listed=True)
    assert (box.states["vm-1"]["workload"], box.state("vm-1")) == ("VM-1", "running a")
    assert (box.state("off"), box.seen("workload.placed")) == ("placed a", [])


def test_a_report_gives_constraints_but_no_queue_or_priority():
    box = Sandbox(adopt_listed=True)
    listing(box, cpu(1), request={"bundle": "shop", "queue": "admin", "priority": 9})
    request = box.pool.workloads["vm"].request
    assert (request.constraints.bundle, request.queue, request.priority) == ("shop", "default", 0)
    listing(box, cpu(1), request={"movable": True})
    request = box.pool.workloads["vm"].request
    assert (request.constraints.bundle, request.movable) == (None, True)


def test_a_bad_request_in_a_report_names_its_field():
    answer = listing(Sandbox(), cpu(1), request={"max_per_domain": 1})
    assert answer["message"].startswith("details.vm.request.max_per_domain: ")


def test_a_request_takes_an_adopted_workload_over_at_its_reported_size():
    box = Sandbox(adopt_listed=True, lost_after="1s")
    listing(box, cpu(6))
    assert box.request("vm", cpu(2), queue="team", bundle="mine")["phase"] == "running"
    listing(box, cpu(6), request={"bundle": "theirs"})
    workload = box.pool.workloads["vm"]
    assert (workload.size, workload.request.constraints.bundle) == (cpu(6000), "mine")
    box.hosts(a=cpu(16)), box.wait(2)
    assert box.states["vm"]["phase"] == "lost"


def test_an_id_that_was_gone_is_adopted_anew_but_a_deleted_one_that_stays_is_not():
    box = Sandbox(adopt_listed=True, lost_after="1s")
    listing(box, cpu(1)), box.hosts(a=cpu(16)), box.wait(2)
    assert box.state("vm") == "released gone"
    listing(box, cpu(2))
    assert box.state("vm") == "running a"
    box.send("workload.deleted", workload="vm")
    listing(box, cpu(3))
    assert box.state("vm") == "released deleted"


def test_an_adopted_workload_that_shrank_moves_at_its_new_size():
    fleet = Fleet({"a": cpu(8), "b": cpu(2)})
    fleet.add("vm", "a", cpu(6))
    fleet.report().add("vm", "a", cpu(2))
    assert fleet.report().box.send("workload.move_requested", workload="vm")["to"] == "b"


def test_a_reported_zero_stands_against_the_request_that_takes_over():
    box = Sandbox(adopt_listed=True)
    listing(box, {"cpu": 1, "disk": 0}), box.request("vm", {"cpu": 1, "disk": 9})
    assert box.pool.workloads["vm"].size == {"cpu": 1000, "disk": 0}


def test_details_that_vanish_have_their_workload_loaded():
    """A later report of the same batch may have them again, and would adopt it over itself."""
    box = Sandbox()
    box.report("a", {"cpu": 8}, ready=["vm"], details={"vm": {"resources": {"cpu": 2}}})
    stored = box.pool.targets["a"].report
    assert keys_to_revisit(stored, replace(stored, details={}), {}) == {"vm"}


def test_a_resized_amount_stands_against_the_request_that_takes_over():
    box = Sandbox(adopt_listed=True)
    listing(box, cpu(2)), box.send("workload.resize_requested", workload="vm", resources=cpu(2))
    box.request("vm", cpu(4))
    assert box.pool.workloads["vm"].size == cpu(2000)


def test_one_that_may_get_its_gpu_back_moves_only_to_its_own_model():
    box = Sandbox(models={"gpu": "model"})
    box.report("a", {"gpu": 1}, labels={"model": "t4"})
    box.report("b", {"gpu": 1}, labels={"model": "a100"})
    box.adopt("vm", "a", {"gpu": 1})
    details = {"vm": {"resources": {"gpu": 0}}}
    box.report("a", {"gpu": 1}, labels={"model": "t4"}, ready=["vm"], details=details)
    assert box.send("workload.move_requested", workload="vm")["reason"] == "no_room"
