"""Nominees, whether they evicted for their room or are starving."""

import pytest

from tests.support.sandbox import Sandbox


def cpu(count):
    return {"cpu": count}


def nominated(pool=None, **fields):
    """`urgent` waits for `spot` to leave a."""
    pool = pool or Sandbox(report_ttl="1h")
    pool.report("a", cpu(1), requested=cpu(1), ready=["spot"])
    pool.request("spot", cpu(1), preemptible=True)
    assert pool.request("urgent", cpu(1), priority=1, **fields)["phase"] == "nominated"
    return pool


def test_a_nominee_starts_only_once_a_report_shows_the_room():
    pool = nominated()
    pool.provisioner("stopped", "spot")
    assert pool.state("urgent") == "nominated a"
    pool.hosts(a=cpu(1))
    assert (pool.state("urgent"), pool.states["spot"]["phase"]) == ("placed a", "waiting")


def test_a_nominee_goes_elsewhere_as_soon_as_it_fits_there():
    pool = nominated()
    pool.hosts(b=cpu(1))
    assert (pool.state("urgent"), pool.state("spot")) == ("placed b", "evicting a")


def test_a_nominee_goes_to_a_target_that_refused_it_once_that_may_be_tried_again():
    pool = Sandbox()
    pool.hosts(a=cpu(1), b=cpu(1))
    pool.adopt("spot", "a", cpu(1))
    pool.request("urgent", cpu(1), priority=1)
    pool.provisioner("refused", "urgent")
    assert pool.state("urgent") == "nominated a"
    pool.wait(61)
    assert pool.state("urgent") == "placed b"


def test_the_earlier_nominee_gets_the_first_room_that_is_freed():
    pool = Sandbox()
    pool.hosts(a=cpu(2))
    for name in "xy":
        pool.adopt(name, "a", cpu(1))
    pool.request("early", cpu(1), priority=1)
    pool.request("late", cpu(1), priority=2)
    pool.provisioner("stopped", pool.victims()[-1])
    assert (pool.state("early"), pool.state("late")) == ("placed a", "nominated a")


def test_a_nominee_is_said_to_wait_before_its_room_is_given_to_another():
    pool = Sandbox(eviction_timeout=10)
    pool.hosts(a=cpu(3))
    pool.adopt("deaf", "a", cpu(2))
    pool.request("urgent", cpu(3), priority=1)
    pool.request("small", cpu(1), priority=2)
    first = len(pool.events)
    pool.wait(11)
    told = [(event["workload"], event["phase"]) for event in pool.events[first:]]
    assert told[:2] == [("urgent", "waiting"), ("small", "placed")]


def test_a_nominee_keeps_its_room_on_a_stale_target_but_not_on_a_cordoned_one():
    pool = nominated()
    pool.report("a", current=False)
    assert pool.state("urgent") == "nominated a"
    pool.send("target.cordoned", name="a")
    assert pool.state("urgent") == "waiting no_eligible_target"


@pytest.mark.parametrize(
    ("queue", "reason"),
    [
        ({"name": "default", "limit": cpu(0)}, "quota"),
        ({"name": "child", "parent": "default"}, "unknown_queue"),
    ],
)
def test_a_nominee_gives_up_its_room_when_its_queue_no_longer_allows_it(queue, reason):
    pool = Sandbox()
    pool.queue("default")
    nominated(pool).queue(**queue)
    assert pool.state("urgent") == f"waiting {reason}"


@pytest.mark.parametrize(("limit", "terms"), [(1, {}), (9, {"group": "db", "max_per_domain": 1})])
def test_a_nominee_gives_up_its_room_when_an_adoption_fills_its_queue_or_group(limit, terms):
    pool = Sandbox()
    pool.queue("default", limit=cpu(limit))
    nominated(pool, **terms).adopt("found", "a", cpu(1), preemptible=False, **terms)
    assert pool.states["urgent"]["phase"] == "waiting"


def starving(**policy):
    """`large` has starved, and holds a, where one of three CPUs is free."""
    pool = Sandbox(starvation_after=5, eviction_timeout=10, **policy)
    pool.hosts(a=cpu(3), tiny=cpu(1))
    pool.adopt("firm", "tiny", cpu(1), preemptible=False)
    pool.adopt("x", "a", cpu(1), preemptible=False)
    pool.adopt("y", "a", cpu(1))
    pool.request("large", cpu(3))
    pool.wait(6)
    assert pool.state("large") == "nominated a"
    return pool


def test_one_workload_at_a_time_is_guarded_and_its_room_is_kept_past_the_timeout():
    pool = starving()
    pool.request("small", cpu(1))
    pool.wait(100)
    assert {event["workload"] for event in pool.seen("workload.nominated")} == {"large"}
    assert pool.states["small"]["phase"] == "waiting"


def test_a_drain_does_not_take_a_starving_workloads_room_as_it_is_chosen_afresh():
    pool = starving()
    pool.request("firm", cpu(1), movable=True)
    pool.send("target.cordoned", name="tiny", drain=True)
    pool.wait(100)
    assert not pool.victims()


def test_a_claimant_does_not_take_a_starving_workloads_room_as_it_is_chosen_afresh():
    pool = starving()
    pool.wait(7)
    pool.request("medium", cpu(2), priority=1)
    pool.wait(3)
    assert len(pool.seen("workload.nominated")) == 2
    assert (pool.state("large"), pool.victims()) == ("nominated a", [])


def test_the_guard_skips_what_the_targets_could_never_hold():
    pool = Sandbox(starvation_after=1)
    pool.report("a", cpu(2), requested=cpu(2))
    pool.request("huge", cpu(3))
    for name in "xyz":
        pool.request(name, cpu(1), gang={"name": "g", "size": 3})
    pool.wait(100)
    assert not pool.seen("workload.nominated")
