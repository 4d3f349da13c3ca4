"""The room that the queues divide."""

import pytest

from tests.support.sandbox import Sandbox


def gpu(count):
    return {"gpu": count}


@pytest.fixture
def pool():
    """Queues a and b each want all there is, which is 8 on each of two targets."""
    pool = Sandbox(actions=["allocate"], report_ttl="1m", eviction_timeout="30s")
    pool.hosts(one=gpu(8), two=gpu(8))
    for name in "ab":
        pool.queue(name, quota=gpu(0))
        pool.request(f"{name}-huge", gpu(100), queue=name, preemptible=True)
    return pool


def share(pool, queue="a"):
    pool.pool.begin(pool.now)
    pool.agenda.refresh()
    return pool.agenda.index.queues.share(queue)["gpu"] / 1000


@pytest.mark.parametrize(
    "close",
    [
        lambda pool: pool.send("target.cordoned", name="two"),
        lambda pool: pool.send("target.configured", name="two", schedulable=False),
        lambda pool: pool.report("two", gpu(8), healthy=False),
        lambda pool: pool.report("two", current=False, healthy=False),
    ],
)
def test_of_a_closed_target_only_what_the_queues_hold_is_divided(pool, close):
    pool.adopt("held", "two", gpu(2), queue="b")
    assert share(pool) == 8
    close(pool)
    assert share(pool) == 5


def test_what_things_outside_billet_hold_is_not_divided(pool):
    pool.adopt("held", "two", gpu(2), queue="b")
    pool.report("two", gpu(8), requested=gpu(6), ready=["held", "stranger"])
    assert share(pool) == 6


def test_a_stale_target_keeps_its_last_figures(pool):
    pool.report("two", gpu(8), requested=gpu(4))
    pool.wait(120)
    assert share(pool) == 6


def test_a_workload_that_is_leaving_changes_no_share_unless_it_stays_too_long(pool):
    pool.adopt("held", "two", gpu(2), queue="b")
    pool.report("two", gpu(8), requested=gpu(2), ready=["held"])
    pool.send("workload.deleted", workload="held")
    assert share(pool) == 8
    pool.wait(31)
    assert share(pool) == 7


def test_what_is_held_outside_the_leaves_is_not_divided_among_them(pool):
    pool.adopt("orphan", "two", gpu(4), queue="missing")
    assert share(pool) == 6
    pool.queue("team", quota=gpu(12))
    pool.queue("a", parent="team")
    pool.adopt("of-the-parent", "one", gpu(5), queue="team")
    assert share(pool) == 7


def test_a_smaller_share_of_others_wakes_reclaim():
    pool = Sandbox()
    pool.hosts(used=gpu(2), spare=gpu(2))
    pool.send("target.configured", name="spare", taints=["reserved"])
    for name in "ab":
        pool.queue(name, quota=gpu(0))
    for n in range(2):
        pool.adopt(f"a{n}", "used", gpu(1), queue="a")
    pool.request("claim", gpu(1), queue="b", preemptible=True)
    assert pool.victims() == []
    pool.report("spare", gpu(2), requested=gpu(2))
    assert pool.victims() == ["a1"]


def test_a_cordoned_target_that_does_not_check_a_resource_adds_none_of_it(pool):
    pool.send("target.configured", name="two", overcommit={"gpu": 0}, schedulable=False)
    assert share(pool) == 4
