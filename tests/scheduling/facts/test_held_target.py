"""A probe's yes and a move's stop are checked like a first placement."""

import pytest

from tests.support.sandbox import Sandbox

CPU = {"cpu": 4}
CHANGES = {
    "cordoned": lambda pool, **kept: pool.send("target.cordoned", name="to"),
    "tainted": lambda pool, **kept: pool.send("target.configured", name="to", taints=["x"], **kept),
    "relabelled": lambda pool, **kept: pool.report("to", CPU, labels={"zone": "bad"}),
    "unhealthy": lambda pool, **kept: pool.report("to", CPU, healthy=False),
    "stale": lambda pool, **kept: pool.report("to", current=False),
    "shrunk": lambda pool, **kept: pool.report("to", {"cpu": 3}),
    "filled": lambda pool, **kept: pool.adopt("other", "to", {"cpu": 1}, preemptible=False),
}
each_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)


def probing(**request):
    pool = Sandbox()
    pool.send("target.configured", name="to", probe=True)
    pool.hosts(to=CPU)
    pool.request("w", CPU, avoid={"zone": "bad"}, **request)
    return pool


def say_yes(pool):
    return pool.send("probe.answered", workload="w", target="to", answer="reserved")


def moving():
    pool = Sandbox()
    pool.hosts(source=CPU, to=CPU)
    pool.adopt("w", "source", CPU, avoid={"zone": "bad"})
    pool.send("target.cordoned", name="source", drain=True)
    return pool


def test_where_nothing_changed_the_answer_is_the_placement():
    assert say_yes(probing())["type"] == "workload.placed"
    assert moving().provisioner("stopped", "w")["type"] == "workload.placed"


@each_change
@pytest.mark.parametrize("is_paused", [False, True])
def test_a_yes_from_a_target_that_changed_places_nothing(change, is_paused):
    pool = probing()
    pool.send("pool.paused", paused=is_paused)
    change(pool, probe=True)
    say_yes(pool)
    pool.send("pool.paused", paused=False)
    assert pool.states["w"]["phase"] == "waiting"
    assert [event["candidate"] for event in pool.seen("probe.cancelled")] == ["to"]


@each_change
def test_a_move_whose_destination_changed_is_placed_anew(change):
    pool = moving()
    pool.report("third", CPU)
    change(pool)
    pool.provisioner("stopped", "w")
    assert pool.state("w") == "placed third"


def test_a_nominee_does_not_cost_a_move_its_room():
    pool = moving()
    pool.report("to", {"cpu": 6})
    pool.adopt("low", "to", {"cpu": 2}, movable=False)
    assert pool.request("high", {"cpu": 2}, priority=1)["phase"] == "nominated"
    assert pool.provisioner("stopped", "w")["target"] == "to"


def test_a_gate_ends_a_probe():
    pool = probing()
    pool.request("w", CPU, gates=["hold"])
    say_yes(pool)
    assert pool.state("w") == "waiting gated"


def test_a_lower_limit_ends_a_probe():
    pool = probing()
    pool.queue("default", limit={"cpu": 3})
    say_yes(pool)
    assert pool.state("w") == "waiting quota"


def test_a_move_that_was_given_a_gate_waits_once_it_has_stopped():
    pool = moving()
    pool.request("w", CPU, gates=["hold"], preemptible=True, movable=True)
    pool.provisioner("stopped", "w")
    assert pool.state("w") == "waiting gated"


APART = {"group": "db", "spread_by": "rack", "max_per_domain": 1}


def in_racks(pool, **racks):
    for name, rack in racks.items():
        pool.report(name, CPU, labels={"rack": rack})


@pytest.mark.parametrize("peer", [APART | {"running_on": "beside"}, {"group": "db"}])
def test_a_probe_ends_when_another_of_its_group_turns_up_in_the_domain(peer):
    pool = Sandbox()
    pool.send("target.configured", name="to", probe=True)
    in_racks(pool, to="r1")
    assert pool.request("w", CPU, **APART)["phase"] == "probing"
    in_racks(pool, beside="r1")
    pool.request("peer", CPU, **peer)
    say_yes(pool)
    assert pool.states["w"]["phase"] == "waiting"


@pytest.mark.parametrize(("peer_leaves", "target"), [(False, "third"), (True, "to")])
def test_a_move_does_not_end_in_a_domain_that_has_filled_up(peer_leaves, target):
    pool = Sandbox()
    in_racks(pool, source="r0", to="r1")
    pool.adopt("w", "source", CPU, **APART)
    pool.send("target.cordoned", name="source", drain=True)
    in_racks(pool, beside="r1", third="r2")
    pool.adopt("peer", "beside", CPU, **APART)
    if peer_leaves:
        pool.send("workload.deleted", workload="peer")
    pool.provisioner("stopped", "w")
    assert pool.state("w") == f"placed {target}"


@pytest.mark.parametrize("labels", [{"rack": "r2"}, {}], ids=["another rack", "no rack"])
def test_a_move_does_not_end_away_from_its_gang(labels):
    pool, gang = Sandbox(), {"name": "g", "size": 2, "together_by": "rack"}
    in_racks(pool, source="r1", mate="r1", to="r1")
    pool.adopt("w", "source", CPU, gang=gang)
    pool.adopt("mate", "mate", CPU, gang=gang)
    pool.send("target.cordoned", name="source", drain=True)
    assert pool.states["w"]["to"] == "to"
    in_racks(pool, third="r1")
    pool.report("to", CPU, labels=labels)
    pool.provisioner("stopped", "w")
    assert pool.state("w") == "placed third"
