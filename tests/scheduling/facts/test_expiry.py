import pytest

from tests.support.sandbox import Sandbox


def a_full_pool(**policy):
    sandbox = Sandbox(report_ttl="9d", provision_timeout="9d", **policy)
    sandbox.hosts(a={"gpu": 8})
    sandbox.adopt("old", "a", {"gpu": 8})
    return sandbox


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "insufficient_capacity"),
        ({"gates": ["review"]}, "gated"),
        ({"gang": {"name": "g", "size": 2}}, "gang_incomplete"),
    ],
)
def test_a_workload_expires_with_its_last_reason_for_waiting(fields, reason):
    sandbox = a_full_pool()
    waiting = sandbox.request("late", {"gpu": 8}, wait_timeout="1m", **fields)
    sandbox.wait(59)
    assert sandbox.state("late") == f"waiting {reason}"
    sandbox.wait(1)
    released = sandbox.states["late"]
    assert (released["reason"], released["wait_reason"]) == ("expired", reason)
    assert released["message"] == waiting["message"]


def test_a_nominee_expires_and_its_room_goes_to_the_next():
    sandbox = Sandbox(starvation_after="0s")
    sandbox.hosts(a={"gpu": 8})
    sandbox.adopt("old", "a", {"gpu": 4})
    sandbox.request("large", {"gpu": 8}, wait_timeout="1m")
    sandbox.request("small", {"gpu": 4})
    assert sandbox.state("large") == "nominated a"
    sandbox.wait(60)
    assert sandbox.states["large"]["wait_reason"] == "insufficient_capacity"
    assert sandbox.state("small") == "placed a"


def test_a_workload_that_has_had_a_place_never_expires():
    sandbox = Sandbox()
    sandbox.hosts(a={"gpu": 8})
    sandbox.request("job", {"gpu": 8}, wait_timeout="10s", preemptible=True)
    sandbox.request("urgent", {"gpu": 8}, priority=1)
    sandbox.provisioner("stopped", "job")
    sandbox.wait(60)
    assert sandbox.states["job"]["phase"] == "waiting"


def test_a_refused_placement_was_no_place():
    sandbox = Sandbox()
    sandbox.hosts(a={"gpu": 8})
    sandbox.request("job", {"gpu": 8}, wait_timeout="10s")
    sandbox.provisioner("refused", "job")
    sandbox.wait(10)
    assert sandbox.state("job") == "released expired"


@pytest.mark.parametrize(
    ("again", "phase"), [("60s", "released"), ("61s", "waiting"), (None, "waiting")]
)
def test_only_another_timeout_moves_the_deadline(again, phase):
    sandbox = a_full_pool()
    sandbox.request("late", {"gpu": 8}, wait_timeout="1m")
    sandbox.wait(50)
    sandbox.request("late", {"gpu": 8}, wait_timeout=again)
    sandbox.wait(50)
    assert sandbox.states["late"]["phase"] == phase


def test_a_timeout_of_zero_gets_one_try():
    sandbox = Sandbox()
    sandbox.hosts(a={"gpu": 8})
    for name in ("fits", "late"):
        sandbox.request(name, {"gpu": 8}, wait_timeout=0)
    sandbox.wait(1)
    assert (sandbox.state("fits"), sandbox.state("late")) == ("placed a", "released expired")


def test_the_timeout_begins_again_when_the_clock_falls():
    sandbox = a_full_pool()
    sandbox.request("late", {"gpu": 8}, wait_timeout="1m")
    sandbox.set_clock_back(3600)
    sandbox.wait(61)
    assert sandbox.state("late") == "released expired"


@pytest.mark.parametrize("fields", [{"duration": 0}, {"duration": "soon"}, {"wait_timeout": -1}])
def test_a_bad_time_is_refused_by_the_name_of_its_field(fields):
    answer = Sandbox().request("job", {"gpu": 1}, **fields)
    assert answer["type"] == "input.rejected"
    assert answer["message"].startswith(f"{next(iter(fields))}: ")
