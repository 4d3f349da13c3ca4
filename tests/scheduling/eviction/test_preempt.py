import pytest

from tests.support.sandbox import Sandbox


def cpu(count):
    return {"cpu": count}


@pytest.mark.parametrize("hosts", ["aaaa", "abba"], ids=["on one target", "across targets"])
@pytest.mark.parametrize(
    ("guests", "victims"),
    [
        pytest.param([(2, 1), (1, 0), (1, 0), (0, 0)], "12", id="the lowest top priority"),
        pytest.param([(2, 0), (1, 0), (1, 0), (0, 0)], "0", id="then the fewest"),
        pytest.param([(2, 0), (0, 0), (2, 0), (0, 0)], "2", id="then the most recently placed"),
    ],
)
def test_the_victims_have(guests, victims, hosts):
    pool = Sandbox()
    pool.hosts(**{host: cpu(4 // len(set(hosts))) for host in sorted(set(hosts))})
    for n, (size, priority) in enumerate(guests):
        pool.adopt(str(n), hosts[n], cpu(size), priority=priority)
    pool.request("urgent", cpu(2), priority=9)
    assert "".join(sorted(pool.victims())) == victims


def test_a_cheap_victim_is_spared_if_a_dearer_one_must_go_anyway():
    pool = Sandbox()
    pool.hosts(a=cpu(4))
    pool.adopt("cheap", "a", cpu(1))
    pool.adopt("dear", "a", cpu(3), priority=1)
    pool.request("urgent", cpu(3), priority=9)
    assert pool.victims() == ["dear"]


@pytest.mark.parametrize(
    "shelter", [{"priority": 1}, {"preemptible": False}, {"queue": "other"}], ids=str
)
def test_only_preemptible_work_of_lower_priority_in_the_same_queue_is_taken(shelter):
    pool = Sandbox()
    pool.hosts(a=cpu(1))
    pool.adopt("w", "a", cpu(1), **shelter)
    assert pool.request("urgent", cpu(1), priority=1)["phase"] == "waiting"


def test_a_victim_on_any_target_makes_room_under_a_limit():
    pool = Sandbox()
    pool.queue("default", limit=cpu(1))
    pool.hosts(a=cpu(1), b=cpu(1))
    pool.adopt("spot", "a", cpu(1))
    pool.request("urgent", cpu(1), priority=1, selector={"name": "b"})
    assert (pool.victims(), pool.state("urgent")) == (["spot"], "placed b")


def test_no_victim_makes_room_under_a_quota():
    pool = Sandbox()
    pool.queue("default", quota=cpu(1))
    pool.hosts(a=cpu(2))
    pool.adopt("spot", "a", cpu(2))
    assert pool.request("firm", cpu(2), priority=1)["reason"] == "quota"
    assert not pool.victims()


def test_a_victim_that_refused_is_asked_again_after_retry_after():
    pool = Sandbox()
    pool.hosts(a=cpu(1))
    pool.adopt("spot", "a", cpu(1))
    pool.request("urgent", cpu(1), priority=1)
    pool.provisioner("refused", "spot")
    pool.wait(59)
    assert (pool.state("spot"), pool.states["urgent"]["phase"]) == ("placed a", "waiting")
    pool.wait(2)
    assert pool.state("spot") == "evicting a"


def test_room_that_takes_too_long_to_come_is_no_longer_counted_on():
    pool = Sandbox(eviction_timeout=10)
    pool.report("a", cpu(2), requested=cpu(2), ready=["stuck", "spot"])
    pool.request("stuck", cpu(1))
    pool.request("spot", cpu(1), preemptible=True)
    pool.send("workload.deleted", workload="stuck")
    pool.request("urgent", cpu(1), priority=1)
    assert not pool.victims()
    pool.wait(11)
    assert pool.victims() == ["spot"]


def test_a_paused_pool_evicts_nobody():
    pool = Sandbox()
    pool.hosts(a=cpu(1))
    pool.send("pool.paused")
    pool.adopt("spot", "a", cpu(1))
    pool.request("urgent", cpu(1), priority=1)
    assert not pool.victims()
    pool.send("pool.paused", paused=False)
    assert pool.victims() == ["spot"]
