import pytest

from tests.support.sandbox import Sandbox

CPU = {"cpu": 4}


@pytest.fixture
def pool():
    """`w` is probing a, and b would be asked next."""
    pool = Sandbox()
    for name in "ab":
        pool.send("target.configured", name=name, probe=True)
    pool.hosts(a=CPU, b=CPU)
    pool.request("w", CPU)
    return pool


def answer(pool, target, said):
    pool.send("probe.answered", workload="w", target=target, answer=said)


def cancelled(pool):
    return [event["candidate"] for event in pool.seen("probe.cancelled")]


@pytest.mark.parametrize("said", ["gated", "unschedulable"])
def test_a_no_moves_on_at_once_and_leaves_the_probe_standing(pool, said):
    answer(pool, "a", said)
    assert (pool.state("w"), cancelled(pool)) == ("probing b", [])
    answer(pool, "b", "reserved")
    assert (pool.state("w"), cancelled(pool)) == ("placed b", ["a"])


def test_silence_moves_on_after_probe_timeout(pool):
    pool.wait(31)
    assert pool.state("w") == "probing b"


def test_a_late_yes_places_the_workload_if_it_still_fits(pool):
    answer(pool, "a", "gated")
    answer(pool, "a", "reserved")
    assert (pool.state("w"), cancelled(pool)) == ("placed a", ["b"])


def test_a_late_yes_is_cancelled_if_the_room_is_gone(pool):
    answer(pool, "a", "gated")
    pool.request("other", CPU)
    answer(pool, "a", "reserved")
    assert (pool.state("w"), cancelled(pool)) == ("probing b", ["a"])


def test_a_yes_waits_for_the_end_of_a_pause(pool):
    pool.send("pool.paused")
    answer(pool, "a", "reserved")
    pool.wait(60)
    assert pool.state("w") == "probing a"
    pool.send("pool.paused", paused=False)
    assert pool.state("w") == "placed a"


def test_a_release_cancels_every_probe(pool):
    answer(pool, "a", "gated")
    pool.send("workload.deleted", workload="w")
    assert cancelled(pool) == ["a", "b"]


def test_a_gang_does_not_use_probe_targets(pool):
    assert pool.request("g", CPU, gang={"name": "g", "size": 1})["detail"] == {"needs_probe": 2}
