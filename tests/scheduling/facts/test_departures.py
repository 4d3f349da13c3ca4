"""Listings of a workload that has left, and of one that has come back."""

import pytest

from billet_scheduling.model.time import to_datetime
from tests.support.sandbox import Sandbox

CPU = {"cpu": 4}


@pytest.fixture
def pool():
    """`w` runs on a."""
    pool = Sandbox(lost_after="10s")
    pool.hosts(a=CPU, b=CPU, c=CPU)
    pool.request("w", CPU)
    reports(pool, a=["w"])
    return pool


def reports(pool, times=1, **listed):
    for _ in range(times):
        for target, keys in listed.items():
            pool.report(target, CPU, requested=CPU if keys else {}, ready=keys)


def delete_and_request(pool, workload="w"):
    pool.send("workload.deleted", workload=workload)
    return pool.request(workload, CPU)


def test_two_reports_of_each_target_bring_it_back_and_one_does_not(pool):
    pool.provisioner("provisioned", "w", target="b")
    reports(pool, times=2, a=["w"])
    reports(pool, b=[])
    assert pool.state("w") == "placed b"
    reports(pool, b=[])
    assert pool.state("w") == "running a"
    assert pool.seen("capacity.updated")[-1]["available"] == {"cpu": "4"}


def test_a_report_that_comes_twice_counts_once(pool):
    pool.provisioner("provisioned", "w", target="b")
    reports(pool, times=2, b=[])
    observed_at = to_datetime(pool.now)
    for _ in range(2):
        pool.send("capacity.reported", target="a", observed_at=observed_at, ready=["w"])
    assert pool.state("w") == "placed b"


def test_it_stays_where_it_is_while_both_targets_list_it(pool):
    pool.provisioner("provisioned", "w", target="b")
    reports(pool, times=3, a=["w"], b=["w"])
    assert pool.state("w") == "running b"


def test_it_comes_back_from_a_target_that_has_gone_silent(pool):
    pool.provisioner("provisioned", "w", target="b")
    pool.wait(3600)
    reports(pool, times=2, a=["w"])
    assert pool.state("w") == "running a"


def test_what_an_earlier_attempt_left_is_followed_only_once_the_present_one_is_lost(pool):
    pool.provisioner("stopped", "w")
    reports(pool, times=3, a=["w"], b=[])
    assert pool.state("w") == "placed b"
    reports(pool, b=["w"])
    reports(pool, times=3, a=["w"], b=[])
    pool.wait(11)
    assert pool.state("w") == "lost b"
    reports(pool, times=2, a=["w"])
    assert pool.state("w") == "running a"


def test_a_deleted_id_is_not_adopted_from_a_second_target_that_listed_it(pool):
    reports(pool, b=["w"])
    assert delete_and_request(pool)["type"] == "workload.placed"
    assert pool.state("w") == "placed c"


def test_nor_is_one_that_billet_never_knew_or_had_released_already(pool):
    reports(pool, b=["stranger"])
    assert delete_and_request(pool, "stranger")["target"] == "c"
    pool.send("workload.deleted", workload="stranger")
    pool.report("d", CPU, ready=["stranger"])
    assert delete_and_request(pool, "stranger")["phase"] == "waiting"


@pytest.mark.parametrize("is_requested_first", [True, False])
def test_nor_from_a_report_that_was_on_its_way(pool, is_requested_first):
    pool.wait(5)
    pool.send("workload.deleted", workload="w")
    if is_requested_first:
        pool.request("w", CPU)
    pool.report("c", CPU, ready=["w"], age_s=2)
    pool.request("w", CPU)
    assert pool.state("w") == "placed b"


def test_a_stopped_workload_is_not_adopted_from_an_older_report_either(pool):
    reports(pool, b=["w"])
    pool.provisioner("stopped", "w")
    assert pool.state("w") == "placed c"


def test_a_report_from_after_the_deletion_has_it_adopted(pool):
    pool.send("workload.deleted", workload="w")
    reports(pool, b=["w"])
    pool.request("w", CPU)
    assert pool.state("w") == "running b"


def test_a_job_that_finishes_on_the_target_it_was_thought_to_have_left_is_released(pool):
    pool.provisioner("provisioned", "w", target="b")
    for _ in range(2):
        assert pool.state("w") == "placed b"
        reports(pool, b=[])
        pool.report("a", CPU, finished=["w"])
    assert pool.states["w"]["phase"] == "released"


def test_what_a_move_left_behind_may_finish_while_the_workload_runs_on(pool):
    pool.provisioner("provisioned", "w", target="b")
    for _ in range(3):
        reports(pool, b=["w"])
        pool.report("a", CPU, finished=["w"])
    assert pool.state("w") == "running b"


def test_a_finish_from_before_the_deletion_does_not_release_the_next_workload_of_that_id():
    pool = Sandbox()
    pool.report("a", CPU, age_s=10)
    pool.send("workload.deleted", workload="w")
    assert pool.request("w", CPU)["target"] == "a"
    pool.report("a", CPU, age_s=5, finished=["w"])
    assert pool.state("w") == "placed a"
