"""Resizes: growth is reserved once, from the decision until a report shows it."""

import pytest

from billet import queries
from billet_scheduling.actions.set_aside import Failure, set_aside
from billet_scheduling.views.explain import explain
from billet_scheduling.views.plan import plan
from tests.support.fleet import Fleet
from tests.support.sandbox import Sandbox


def cpu(count):
    return {"cpu": count}


def one_vm(movable=False, **hosts):
    fleet = Fleet({"a": cpu(8)} | hosts)
    fleet.add("vm", "a", cpu(2), movable=movable)
    return fleet.report()


def resize(box, size, workload="vm", **fields):
    return box.send("workload.resize_requested", workload=workload, resources=size, **fields)


def free(box, target):
    return box.index().targets.accounts[target].available("cpu", 0) // 1000


def without_details(box, used):
    box.report("a", cpu(8), requested=cpu(used), ready=["vm"])


def test_growth_that_comes_in_steps_is_counted_once():
    fleet = one_vm()
    resize(fleet.box, cpu(6))
    for size in (2, 4, 6):
        fleet.add("vm", "a", cpu(size))
        assert free(fleet.report().box, "a") == 2
    assert fleet.box.pool.workloads["vm"].resize is None


def test_without_details_it_ends_with_a_report_from_after_the_provisioners_word():
    box = Sandbox()
    without_details(box, 2), box.request("vm", cpu(2)), resize(box, cpu(6)), box.wait(10)
    assert box.request("vm", cpu(2))["resizing"] == {"cpu": "6"}
    box.provisioner("provisioned", "vm", target="a", resources=cpu(6))
    box.report("a", cpu(8), requested=cpu(2), ready=["vm"], age_s=5)
    assert (free(box, "a"), box.seen("workload.resized")) == (2, [])
    without_details(box, 6)
    assert (free(box, "a"), box.states["vm"]["type"]) == (2, "workload.resized")
    assert [box.request("vm", cpu(size))["type"] for size in (2, 6)] == ["workload.running"] * 2


def test_a_second_resize_waits_for_the_first_and_a_late_refusal_does_not_end_it():
    box = one_vm().box
    resize(box, cpu(6))
    assert resize(box, cpu(3))["reason"] == resize(box, cpu(4))["reason"] == "queued"
    for _ in range(2):
        box.provisioner("refused", "vm", resources=cpu(6))
    assert (box.states["vm"]["type"], free(box, "a")) == ("workload.resizing", 4)


def test_a_resize_that_is_answered_but_never_shows_gives_way_to_the_next():
    box = one_vm().box
    resize(box, cpu(6)), resize(box, cpu(1)), box.wait(10 * 60)
    box.provisioner("provisioned", "vm", target="a", resources=cpu(6)), box.wait(29 * 60)
    assert (box.states["vm"]["type"], free(box, "a")) == ("workload.resize_waiting", 2)
    box.wait(60)
    assert (box.states["vm"]["resources"], free(box, "a")) == ({"cpu": "1"}, 6)


@pytest.mark.parametrize("states_sizes", [True, False])
@pytest.mark.parametrize("first", [1, 8])
def test_a_resize_with_no_answer_is_undone_only_once_it_is_over(first, states_sizes):
    box = Sandbox(report_ttl="9h")

    def report(size, others=0):
        details = {"vm": {"resources": cpu(size)}} if states_sizes else {}
        box.report("a", cpu(8), requested=cpu(size + others), ready=["vm"], details=details)

    box.hosts(a=cpu(8)), box.request("vm", cpu(6)), report(6)
    resize(box, cpu(first)), resize(box, cpu(6)), box.wait(3600), report(6)
    assert box.states["vm"]["type"] == "workload.resize_waiting"
    assert free(box, "a") == 8 - max(6, first)
    box.provisioner("provisioned", "vm", target="a", resources=cpu(first))
    report(first, others=8 - first)
    can_be_undone = first > 6
    assert box.states["vm"]["type"] == (
        "workload.resizing" if can_be_undone else "workload.resize_waiting"
    )
    assert free(box, "a") == 0


def test_an_answered_shrink_that_no_report_could_show_is_not_taken_over():
    box = Sandbox(report_ttl="9h")
    box.hosts(a=cpu(8)), box.request("vm", cpu(6)), without_details(box, 6)
    resize(box, cpu(1)), without_details(box, 1), box.request("other", cpu(7))
    box.provisioner("provisioned", "vm", target="a", resources=cpu(1))
    resize(box, cpu(6)), box.wait(3600)
    assert (box.state("other"), box.states["vm"]["type"]) == ("placed a", "workload.resize_waiting")


def test_a_resend_is_only_answered_again():
    fleet = one_vm()
    resize(fleet.box, cpu(4), ref="first")
    fleet.add("vm", "a", cpu(5))
    assert resize(fleet.report().box, cpu(4), ref="first")["type"] == "workload.running"


@pytest.mark.parametrize("resize_first", [True, False])
def test_it_has_its_place_in_line(resize_first):
    fleet = one_vm()
    fleet.add("other", "a", cpu(6))
    box = fleet.report().box
    steps = [lambda: resize(box, cpu(6)), lambda: box.request("new", cpu(4))]
    for step in steps if resize_first else reversed(steps):
        step()
    del fleet.homes["other"]
    box.send("workload.deleted", workload="other"), fleet.report()
    assert (box.states["vm"]["type"] == "workload.resizing") == resize_first
    assert (box.states["new"]["phase"] == "waiting") == resize_first


def test_it_evicts_nobody():
    box = one_vm().box
    box.adopt("job", "a", cpu(6), priority=-1)
    assert (resize(box, cpu(4))["detail"], box.victims()) == ({"insufficient:cpu": 1}, [])
    assert explain(box.index(), queries.ExplainRequest(workload="vm")).fitting == 0


def test_overcommit_does_not_let_it_outgrow_its_host():
    (box := one_vm().box).send("pool.configured", overcommit={"cpu": 400})
    assert resize(box, cpu(9))["type"] == "workload.resize_waiting"


def test_after_a_live_move_the_growth_is_ordered_and_stays_reserved():
    fleet = one_vm(movable=True, b=cpu(16))
    assert (resize(fleet.box, cpu(12))["to"], free(fleet.box, "a")) == ("b", 6)
    fleet.finish_moves(), fleet.report()
    state = fleet.box.states["vm"]
    assert (state["type"], state["target"], free(fleet.box, "b")) == ("workload.resizing", "b", 4)


def test_after_a_stop_it_is_placed_at_its_new_size():
    box = one_vm(movable=True, b=cpu(16)).box
    resize(box, cpu(12))
    assert box.provisioner("stopped", "vm")["resources"] == {"cpu": "12"}
    assert (box.state("vm"), box.pool.workloads["vm"].resize) == ("placed b", None)


def test_a_refused_move_ends_it_and_a_removed_destination_does_not():
    box = one_vm(movable=True, b=cpu(16), c=cpu(16)).box
    resize(box, cpu(12)), box.send("target.removed", name="b", force=True)
    assert box.states["vm"]["to"] == "c"
    box.provisioner("refused", "vm"), box.wait(120)
    assert (box.state("vm"), free(box, "c")) == ("running a", 16)


def test_a_workload_with_no_place_changes_its_request():
    box = one_vm().box
    box.request("big", cpu(99))
    assert resize(box, cpu(1), "big")["type"] == "workload.placed"


def test_plan_shows_it_and_warns_of_a_missing_unit():
    fleet = Fleet({"a": {"memory": "64Gi"}})
    fleet.add("vm", "a", {"memory": 2**30})
    message = {"type": "workload.resize_requested", "workload": "vm", "resources": {"memory": 16}}
    planned = plan(fleet.report().box.pool.copy(), queries.PlanRequest(messages=[message]))
    assert [one.resources for one in planned.workloads[0].resizes] == [{"memory": "16"}]
    assert [one.code for one in planned.warnings] == ["wrong_unit"]


@pytest.mark.parametrize(
    ("workload", "size", "words"),
    [
        ("vm", {}, "one resource or more"),
        ("nobody", cpu(1), "is unknown"),
        ("job", cpu(3), "its pods"),
    ],
)
def test_what_cannot_be_resized_is_refused(workload, size, words):
    box = one_vm().box
    box.request("job", pods=[{"resources": cpu(1)}])
    assert words in resize(box, size, workload)["message"]


def test_a_late_refusal_of_a_resize_is_no_refusal_to_create():
    box = Sandbox(report_ttl="1h")
    box.report("a", cpu(8)), box.request("vm", cpu(2)), box.report("b", cpu(8))
    box.provisioner("provisioned", "vm", target="a")
    resize(box, cpu(4)), resize(box, cpu(3))
    for _ in range(2):
        box.provisioner("refused", "vm", resources=cpu(4))
    assert (box.state("vm"), free(box, "a")) == ("placed a", 5)


@pytest.mark.parametrize(("stated", "state"), [(cpu(6), "evicting"), (cpu(2), "running")])
def test_a_move_is_not_ended_by_a_resent_refusal_of_a_resize(stated, state):
    box = one_vm(b=cpu(4)).box
    resize(box, cpu(6)), box.provisioner("refused", "vm", resources=cpu(6))
    box.send("workload.move_requested", workload="vm")
    box.provisioner("refused", "vm", resources=stated)
    assert box.states["vm"]["phase"] == state


def test_a_resize_is_not_ended_by_a_resent_refusal_of_a_move():
    box = one_vm(b=cpu(4)).box
    box.send("workload.move_requested", workload="vm"), resize(box, cpu(8))
    for _ in range(2):
        box.provisioner("refused", "vm", ref="the move")
    assert free(box, "a") == 0


def test_an_answer_that_comes_after_a_move_does_not_take_it_back():
    fleet = one_vm(b=cpu(6))
    resize(fleet.box, cpu(6)), fleet.box.send("workload.move_requested", workload="vm")
    fleet.box.provisioner("provisioned", "vm", target="b")
    fleet.box.provisioner("provisioned", "vm", target="a", resources=cpu(6))
    assert (fleet.box.state("vm"), free(fleet.box, "b")) == ("placed b", 0)


def test_the_partial_size_of_a_starting_workload_does_not_end_a_shrink():
    def report():
        box.report("a", cpu(8), not_ready=["vm"], details={"vm": {"resources": cpu(2)}})

    box = Sandbox()
    box.report("a", cpu(8)), box.request("vm", cpu(8)), report(), resize(box, cpu(4)), report()
    assert free(box, "a") == 0
    box.provisioner("provisioned", "vm", target="a", resources=cpu(4)), box.wait(1), report()
    assert free(box, "a") == 4


@pytest.mark.parametrize(
    ("later", "ordered"), [(cpu(2), {"cpu": "2"}), ({"disk": 1}, {"cpu": "8", "disk": "1"})]
)
def test_a_resize_that_takes_over_from_another_is_ordered_with_it(later, ordered):
    box = Fleet({"a": {"cpu": 8, "disk": 8}}, report_ttl="1h").report().box
    box.request("vm", cpu(2)), box.provisioner("provisioned", "vm", target="a")
    details = {"vm": {"resources": cpu(2)}}
    box.report("a", {"cpu": 8, "disk": 8}, requested=cpu(2), ready=["vm"], details=details)
    resize(box, cpu(8)), box.provisioner("provisioned", "vm", target="a", resources=cpu(8))
    resize(box, later), box.wait(30 * 60)
    assert (box.states["vm"]["type"], box.states["vm"]["resources"]) == (
        "workload.resizing",
        ordered,
    )


@pytest.mark.parametrize("later", [6, 5])
def test_one_that_takes_over_from_a_shrink_keeps_its_room_when_reports_show_that_shrink(later):
    box = Sandbox(report_ttl="1h")

    def report(size, age_s=0):
        listed = {"ready": ["vm"], "details": {"vm": {"resources": cpu(size)}}}
        box.report("a", cpu(8), requested=cpu(size), age_s=age_s, **listed)

    box.hosts(a=cpu(8)), box.request("vm", cpu(6)), report(6)
    resize(box, cpu(1)), box.provisioner("provisioned", "vm", target="a", resources=cpu(1))
    resize(box, cpu(later)), box.wait(30 * 60)
    assert box.states["vm"]["type"] == "workload.resizing"
    report(6, age_s=60), report(1)
    assert free(box, "a") == 8 - later
    report(later)
    assert (box.pool.workloads["vm"].resize, free(box, "a")) == (None, 8 - later)


def test_a_repeat_of_the_request_does_not_undo_the_resize_of_a_waiting_workload():
    box = one_vm().box
    box.request("new", cpu(2), gates=["approval"]), resize(box, cpu(4), "new")
    assert [box.request("new", cpu(2))["resources"] for _ in range(2)] == [{"cpu": "4"}] * 2


def test_after_a_move_its_queue_is_asked_for_the_whole_growth():
    box = Sandbox()
    box.queue("q", quota=cpu(8)), box.report("a", cpu(32)), box.request("vm", cpu(8), queue="q")
    box.report("a", cpu(32), requested=cpu(2), ready=["vm"], details={"vm": {"resources": cpu(2)}})
    box.request("other", cpu(6), queue="q"), box.report("b", cpu(32))
    box.send("workload.move_requested", workload="vm")
    box.provisioner("provisioned", "vm", target="b")
    assert resize(box, cpu(7))["reason"] == "quota"


def test_a_resize_whose_rule_fails_is_set_aside_until_it_is_asked_for_again():
    fleet = one_vm()
    fleet.add("other", "a", cpu(6))
    resize(box := fleet.report().box, cpu(4))
    box.pool.begin(box.now)
    set_aside(box.index(), Failure("allocate", "a fault", "vm"))
    assert box.pool.changes.events[-1].reason == "set_aside"
    del fleet.homes["other"]
    box.send("workload.deleted", workload="other"), fleet.report()
    assert free(box, "a") == 6
    assert resize(box, cpu(4))["type"] == "workload.resizing"


def with_two_gpus():
    box = Sandbox(report_ttl="1h")
    box.report("a", {"cpu": 4, "gpu": 2}, devices={"gpu": {"0": 0, "1": 0}})
    box.request("vm", {"cpu": 2, "gpu": 2}, movable=True)
    box.provisioner("provisioned", "vm", target="a")
    return box


@pytest.mark.parametrize(("gpus", "devices"), [(1, {"gpu": ["0"]}), (0, None)])
def test_after_a_stop_it_gets_only_the_devices_of_its_new_size(gpus, devices):
    box = with_two_gpus()
    box.report("b", {"cpu": 8, "gpu": 2}, devices={"gpu": {"0": 0, "1": 0}})
    resize(box, {"cpu": 8, "gpu": gpus})
    assert box.provisioner("stopped", "vm").get("devices") == devices


@pytest.mark.parametrize("is_asked_for", [True, False])
def test_one_that_shrinks_to_no_gpu_gives_up_its_devices(is_asked_for):
    box = with_two_gpus()
    if is_asked_for:
        resize(box, {"gpu": 0})
    box.report(
        "a",
        {"cpu": 4, "gpu": 2},
        requested=cpu(2),
        devices={"gpu": {"0": 0, "1": 0}},
        ready=["vm"],
        details={"vm": {"resources": {"cpu": 2, "gpu": 0}}},
    )
    assert box.request("next", {"gpu": 2})["type"] == "workload.placed"


def test_a_refusal_that_comes_after_its_move_has_ended_is_no_refusal_to_create():
    box = one_vm(b=cpu(4)).box
    box.send("workload.move_requested", workload="vm")
    box.provisioner("provisioned", "vm", target="b"), box.provisioner("refused", "vm")
    assert box.state("vm") == "placed b"


def test_the_devices_for_its_growth_stay_held_after_a_live_move():
    box = Sandbox(report_ttl="1h")
    box.report("a", {"gpu": 1}, devices={"gpu": {"0": 0}})
    box.request("vm", {"gpu": 0.5}, movable=True), box.provisioner("provisioned", "vm", target="a")
    devices = {"gpu": {"0": 0, "1": 0, "2": 0}}
    box.report("b", {"gpu": 3}, devices=devices)
    resize(box, {"gpu": 2}), box.provisioner("provisioned", "vm", target="b")
    box.send("target.cordoned", name="a")
    assert box.request("next", {"gpu": 0.5})["devices"] == {"gpu": ["2"]}


def test_a_resize_and_a_move_are_no_repeats_of_other_messages_with_their_ref():
    box = one_vm(b=cpu(4)).box
    box.request("vm", cpu(2), ref="build-7")
    assert resize(box, cpu(3), ref="build-7")["type"] == "workload.resizing"
    assert box.send("workload.move_requested", workload="vm", ref="build-7")["to"] == "b"


def test_on_a_stale_target_it_is_told_so_once():
    (box := one_vm(movable=True).box).wait(24 * 3600)
    assert resize(box, cpu(4))["message"].count("a has no fresh report") == 1


@pytest.mark.parametrize(("gpus", "models"), [(1, {"gpu": "t4"}), (0, {})])
def test_one_that_waits_to_get_its_gpu_back_takes_the_model_of_a_new_target_with_any(gpus, models):
    box = Sandbox(models={"gpu": "model"}, report_ttl="1h")
    box.report("a", {"gpu": 1}, labels={"model": "t4"})
    box.request("vm", {"gpu": 1}, movable=True), box.provisioner("provisioned", "vm", target="a")
    resize(box, {"gpu": 0}), resize(box, {"gpu": 1})
    details = {"vm": {"resources": {"gpu": 0}}}
    full = {"capacity": {"gpu": 1}, "requested": {"gpu": 1}, "labels": {"model": "t4"}}
    box.report("a", ready=["vm"], details=details, **full)
    box.report("b", **full) if gpus else box.report("b", cpu(1))
    box.send("workload.move_requested", workload="vm")
    box.provisioner("provisioned", "vm", target="b")
    assert box.pool.workloads["vm"].hardware.models == models
