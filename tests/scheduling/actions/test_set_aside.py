"""What is left out after a round has failed, and for how long."""

import pytest

from billet_scheduling.actions.set_aside import Failure
from billet_scheduling.round import run_round
from tests.support.sandbox import Sandbox

CPU = {"cpu": 2}


def fail(pool, action, workload=None):
    pool._begin()
    run_round(pool.agenda, (), [Failure(action, "raised KeyError", workload)])
    pool.round_at = None
    pool._commit()
    pool.settle()


@pytest.fixture
def pool():
    pool = Sandbox(report_ttl="100d", provision_timeout="100d")
    pool.hosts(host={"cpu": 1})
    pool.request("w", CPU, priority=1)
    return pool


def test_a_workload_is_tried_again_three_times_and_then_only_when_it_is_asked_for(pool):
    for minutes in (1, 10, 100):
        fail(pool, "allocate", "w")
        pool.wait(60 * minutes - 1)
        assert pool.state("w") == "waiting set_aside"
        pool.wait(2)
        assert pool.state("w") == "waiting insufficient_capacity"
    fail(pool, "allocate", "w")
    pool.hosts(host=CPU)
    pool.wait(10**6)
    assert "not tried again by itself" in pool.states["w"]["message"]
    assert pool.request("w", CPU)["phase"] == "placed"


def test_those_of_its_shape_go_with_it_and_come_back_when_the_pool_is_configured(pool):
    pool.request("alike", CPU, priority=1)
    pool.request("other", CPU)
    fail(pool, "allocate", "w")
    pool.hosts(host={"cpu": 6})
    assert (pool.state("alike"), pool.state("other")) == ("waiting set_aside", "placed host")
    pool.send("pool.configured")
    assert pool.state("w") == pool.state("alike") == "placed host"


def test_a_nominee_gives_up_its_room(pool):
    pool.request("w", CPU, gates=["hold"])
    pool.hosts(host=CPU)
    pool.adopt("low", "host", CPU)
    assert pool.request("w", CPU, priority=1)["phase"] == "nominated"
    fail(pool, "nominees", "w")
    assert pool.state("w") == "waiting set_aside"


def test_a_workload_whose_search_failed_evicts_nobody_but_still_takes_free_room(pool):
    fail(pool, "preempt", "w")
    assert "No room is made for it: the action preempt raised" in pool.states["w"]["message"]
    pool.adopt("low", "host", {"cpu": 1})
    pool.hosts(host=CPU)
    assert pool.victims() == []
    pool.send("workload.deleted", workload="low")
    assert pool.state("w") == "placed host"


def test_an_action_that_keeps_failing_is_left_out_for_a_while(pool):
    for _ in range(3):
        fail(pool, "preempt", "w")
    pool.adopt("low", "host", {"cpu": 1})
    pool.request("high", {"cpu": 1}, priority=1)
    assert pool.victims() == []
    pool.wait(61)
    assert pool.victims() == ["low"]


def test_while_allocate_is_set_aside_a_new_request_is_told_so(pool):
    fail(pool, "allocate")
    assert pool.request("small", {"cpu": 1})["reason"] == "set_aside"
    pool.wait(61)
    assert pool.state("small") == "placed host"


def test_asking_again_for_one_member_brings_back_its_gang(pool):
    gang = {"name": "g", "size": 2}
    for name in ("first", "second"):
        pool.request(name, CPU, gang=gang)
    fail(pool, "allocate", "first")
    pool.hosts(host={"cpu": 6})
    pool.request("second", CPU, gang=gang)
    assert pool.state("first") == pool.state("second") == "placed host"
