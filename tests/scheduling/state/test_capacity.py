import pytest

from tests.support.sandbox import Sandbox


def available(pool, capacity, **fields):
    return pool.report("a", capacity, **fields)["available"]


def test_the_larger_of_requested_and_usage_counts_in_each_resource():
    figures = {"requested": {"cpu": 5, "gpu": 1}, "usage": {"cpu": 2, "gpu": 3}}
    assert available(Sandbox(), {"cpu": 8, "gpu": 4}, **figures) == {"cpu": "3", "gpu": "1"}


def test_headroom_comes_off_after_overcommit():
    pool = Sandbox(overcommit={"cpu": 150})
    pool.send("target.configured", name="a", headroom={"cpu": 2})
    assert available(pool, {"cpu": 8}) == {"cpu": "10"}


def test_a_targets_overcommit_overrides_the_pools_per_resource():
    pool = Sandbox(overcommit={"cpu": 200, "gpu": 200})
    pool.send("target.configured", name="a", overcommit={"gpu": 100})
    assert available(pool, {"cpu": 4, "gpu": 4}) == {"cpu": "8", "gpu": "4"}


def test_an_unchecked_resource_is_neither_shown_nor_a_reason_to_wait():
    pool = Sandbox(overcommit={"cpu": 0})
    assert available(pool, {"cpu": 1, "gpu": 1}) == {"gpu": "1"}
    assert pool.request("w", {"cpu": 100})["phase"] == "placed"


def test_a_starting_workload_counts_for_what_the_report_does_not_show_yet():
    pool = Sandbox()
    pool.hosts(a={"cpu": 8})
    pool.request("w", {"cpu": 3})
    starting = {"requested": {"cpu": 1}, "not_ready": ["w"], "counted": {"W": {"cpu": 1}}}
    assert available(pool, {"cpu": 8}, **starting) == {"cpu": "5"}


def test_an_unknown_starting_workload_has_the_default_size():
    pool = Sandbox(default_resources={"cpu": 2})
    assert available(pool, {"cpu": 8}, not_ready=["stranger", ""]) == {"cpu": "6"}


def test_a_resource_that_a_workload_does_not_need_may_be_overdrawn():
    pool = Sandbox()
    pool.report("a", {"cpu": 4, "gpu": 1}, requested={"gpu": 2})
    assert pool.request("w", {"cpu": 1, "gpu": 0})["phase"] == "placed"


def test_a_stated_zero_is_not_replaced_by_the_default():
    pool = Sandbox(default_resources={"cpu": 2, "gpu": 1})
    pool.hosts(a={"cpu": 4})
    assert pool.request("w", {"gpu": 0})["resources"] == {"cpu": "2", "gpu": "0"}


@pytest.mark.parametrize(
    ("fit_against", "target", "needs_scale_up"),
    [("current_then_ceiling", "full-size", False), ("ceiling", "growing", True)],
)
def test_the_basis_decides_whether_a_target_grows(fit_against, target, needs_scale_up):
    pool = Sandbox(fit_against=fit_against)
    pool.report("full-size", {"cpu": 4})
    pool.report("growing", {"cpu": 1}, ceiling={"cpu": 100})
    placed = pool.request("w", {"cpu": 2})
    assert (placed["target"], placed["needs_scale_up"]) == (target, needs_scale_up)


def test_a_configured_ceiling_overrides_the_reported_one_per_resource():
    pool = Sandbox()
    pool.send("target.configured", name="a", ceiling={"cpu": 2})
    pool.report("a", {}, ceiling={"cpu": 8, "gpu": 8})
    assert pool.request("wide", {"cpu": 3})["detail"] == {"insufficient:cpu": 1}
    assert pool.request("tall", {"cpu": 2, "gpu": 8})["phase"] == "placed"


def test_a_size_is_learned_from_reports_in_which_most_workloads_are_ready():
    pool = Sandbox(learn=["cpu"], default_resources={"cpu": 1})
    pool.report("a", {"cpu": 100}, requested={"cpu": 4}, usage={"cpu": 6}, ready=["x", "y"])
    pool.report("b", {"cpu": 100}, requested={"cpu": 90}, ready=["z"], not_ready=["n"])
    assert pool.request("w")["resources"] == {"cpu": "3"}


def test_the_last_learned_size_stands_and_a_held_size_is_fixed():
    pool = Sandbox(learn=["cpu"])
    pool.report("a", {"cpu": 100}, requested={"cpu": 4}, ready=["x"])
    pool.request("early")
    pool.report("a", {"cpu": 100}, requested={"cpu": 7}, ready=["x"])
    pool.report("a", {"cpu": 100})
    assert [pool.request(w)["resources"]["cpu"] for w in ("early", "late")] == ["4", "7"]


def test_sums_far_past_64_bits_stay_exact():
    pool = Sandbox()
    pool.hosts(a={"disk": "1Pi"})
    for n in range(20):
        pool.adopt(f"w{n}", "a", {"disk": "1Pi"}, preemptible=False)
    assert available(pool, {"disk": "1Pi"}) == {"disk": "-19Pi"}
    assert pool.request("one-more", {"disk": 1})["reason"] == "insufficient_capacity"
