"""A running workload that turns not ready, and ready again."""

import pytest
from msgspec.structs import replace

from billet_scheduling.facts.slices import WorkloadLookup, lookups_for_facts
from billet_scheduling.model.time import to_datetime
from tests.support.sandbox import Sandbox, parsed

ROOM = {"cpu": 8}


@pytest.fixture
def box():
    box = Sandbox()
    box.hosts(a=ROOM)
    box.request("w", {"cpu": 1}, movable=True)
    box.report("a", ROOM, ready=["w"])
    return box


def latest(box):
    event = box.states["w"]
    return event["type"], event["phase"], event.get("not_ready", False)


def test_it_keeps_its_phase_and_is_running_again_once_it_is_ready(box):
    box.report("a", ROOM, not_ready=["w"])
    assert latest(box) == ("workload.not_ready", "running", False)
    box.report("a", ROOM, ready=["w"])
    assert latest(box) == ("workload.running", "running", False)


def test_asking_again_is_answered_with_a_type_that_every_client_knows(box):
    box.report("a", ROOM, not_ready=["w"])
    answer = box.request("w", {"cpu": 1}, movable=True)
    assert (answer["type"], answer["not_ready"]) == ("workload.running", True)


def test_the_new_type_never_answers_a_message_even_for_a_record_of_an_earlier_version(box):
    box.report("a", ROOM, not_ready=["w"])
    box.pool.load_workload("w", replace(box.pool.workloads["w"], turned_not_ready=False))
    assert box.provisioner("provisioned", "w", target="a")["type"] == "input.accepted"
    assert len(box.seen("workload.not_ready")) == 2


def test_an_eviction_is_not_repeated_and_its_end_says_that_the_workload_is_not_ready(box):
    box.hosts(b=ROOM)
    box.send("target.cordoned", name="a", drain=True)
    box.report("a", ROOM, not_ready=["w"])
    assert (box.victims(), box.seen("workload.not_ready")) == (["w"], [])
    box.provisioner("refused", "w")
    assert latest(box) == ("workload.running", "running", True)


def test_a_new_attempt_starts_afresh(box):
    box.report("a", ROOM, not_ready=["w"])
    box.hosts(b=ROOM)
    box.provisioner("stopped", "w")
    box.report("b", ROOM, ready=["w"])
    assert latest(box) == ("workload.running", "running", False)


def test_a_report_with_the_same_ready_workloads_loads_none_of_them(box):
    box.report("a", ROOM, not_ready=["w"])
    box.report("a", ROOM, ready=["w"])
    report = {"type": "capacity.reported", "target": "a", "ready": ["w"]}
    message = parsed(report | {"observed_at": to_datetime(box.now + 1)})
    lookups = [one for one in lookups_for_facts(box.pool, [message]) if type(one) is WorkloadLookup]
    assert ([one.keys for one in lookups], box.pool.watchers["a"]) == ([set()], set())
