from tests.support.sandbox import Sandbox

CPU = {"cpu": 4}


def with_one_placed(**policy):
    pool = Sandbox(**{"report_ttl": "3650d"} | policy)
    pool.hosts(a=CPU)
    pool.request("w", CPU)
    return pool


def test_an_overdue_workload_is_announced_once_and_keeps_its_room():
    pool = with_one_placed(provision_timeout=10)
    pool.wait(9)
    assert not pool.seen("workload.overdue")
    pool.wait(100)
    assert len(pool.seen("workload.overdue")) == 1
    assert pool.request("next", CPU)["phase"] == "waiting"


def test_an_overdue_workload_makes_way_where_the_pool_says_so():
    pool = with_one_placed(provision_timeout=10, on_overdue="release")
    pool.request("next", CPU)
    pool.wait(11)
    assert (pool.state("w"), pool.state("next")) == ("released overdue", "placed a")


def test_a_listed_workload_is_never_overdue():
    pool = with_one_placed(provision_timeout=10)
    pool.report("a", CPU, not_ready=["w"])
    pool.wait(100)
    assert not pool.seen("workload.overdue")


def test_a_new_timeout_applies_to_what_is_placed_already():
    pool = with_one_placed()
    pool.send("pool.configured", provision_timeout=1)
    pool.wait(2)
    assert pool.seen("workload.overdue")


def test_a_lost_workload_frees_its_room_and_gets_a_new_place_only_once_stopped():
    pool = with_one_placed(lost_after=10)
    pool.report("a", CPU, ready=["w"])
    pool.hosts(a=CPU, b=CPU)
    pool.wait(100)
    assert pool.state("w") == "lost a"
    assert pool.request("next", CPU)["target"] == "a"
    pool.provisioner("stopped", "w")
    assert pool.state("w") == "placed b"


def test_a_silent_target_loses_nothing():
    pool = with_one_placed(lost_after=10, report_ttl=5)
    pool.report("a", CPU, ready=["w"])
    pool.hosts(a=CPU)
    pool.wait(100)
    assert pool.state("w") == "running a"


def test_a_waiting_workload_hears_when_a_target_goes_stale():
    pool = with_one_placed(report_ttl=5)
    pool.request("next", CPU)
    pool.wait(6)
    assert pool.state("next") == "waiting capacity_unknown"


def test_an_idle_pool_asks_for_no_round():
    assert with_one_placed().round_at is None


def test_a_pool_comes_to_rest_with_no_patience_at_all():
    pool = Sandbox(eviction_timeout=0, retry_after=0, starvation_after=0, stale_gang_after=0)
    pool.hosts(a=CPU)
    pool.adopt("spot", "a", CPU)
    pool.request("urgent", CPU, priority=1)
    pool.wait(3)
    pool.provisioner("stopped", "spot")
    assert (pool.state("urgent"), pool.victims()) == ("placed a", ["spot"])
