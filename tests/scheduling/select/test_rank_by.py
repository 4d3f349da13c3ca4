"""`rank_by`, for workloads that do not need all of its resources."""

import pytest

from tests.support.sandbox import Sandbox


def a_fleet(**policy):
    pool = Sandbox(**policy)
    pool.report("busy", {"cpu": 100, "nic": 30}, requested={"cpu": 80})
    pool.report("idle-1", {"cpu": 10, "nic": 6})
    pool.report("idle-2", {"cpu": 10, "nic": 9})
    return pool


def test_workloads_that_take_no_nic_go_to_the_least_loaded_target():
    pool = a_fleet(rank_by=["nic"], default_resources={"cpu": 2, "nic": 3})
    targets = [pool.request(workload, {"nic": 0})["target"] for workload in "abcd"]
    assert targets == ["idle-1", "idle-2", "idle-1", "idle-2"]


@pytest.mark.parametrize("size", [{"cpu": 2, "nic": 1}, {"cpu": 2, "nic": 3}, {}])
def test_a_workload_that_takes_nics_or_nothing_at_all_goes_to_the_most_free_nics(size):
    assert a_fleet(rank_by=["nic"]).request("w", size)["target"] == "busy"


def test_the_ranking_starts_at_the_first_resource_that_the_workload_needs():
    pool = a_fleet(rank_by=["nic", "cpu"])
    pool.report("roomy", {"cpu": 1000}, requested={"cpu": 900})
    assert pool.request("w", {"cpu": 2})["target"] == "roomy"


def test_a_later_resource_breaks_ties_even_if_the_workload_does_not_need_it():
    pool = a_fleet(rank_by=["cpu", "nic"])
    assert pool.request("w", {"cpu": 2}, avoid={"name": "busy"})["target"] == "idle-2"


def test_pack_keeps_a_workload_that_takes_no_nic_away_from_the_free_nics():
    assert a_fleet(rank_by=["nic"], strategy="pack").request("w", {"cpu": 2})["target"] == "idle-1"
