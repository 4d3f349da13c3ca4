import json

import pytest

from billet_scheduling.messages import parse_message
from tests.support.sandbox import Sandbox

CPU = {"cpu": 4}


@pytest.fixture
def pool():
    """`w` fills target a, and runs."""
    pool = Sandbox()
    pool.hosts(a=CPU)
    pool.request("w", CPU)
    pool.report("a", CPU, requested=CPU, ready=["W"])
    return pool


def test_a_listing_takes_over_from_the_reservation(pool):
    assert pool.state("w") == "running a"
    assert pool.seen("capacity.updated")[-1]["available"] == {"cpu": "0"}


def test_the_reservation_is_back_when_a_report_no_longer_lists_it(pool):
    assert pool.report("a", CPU)["available"] == {"cpu": "0"}


def test_an_older_report_never_replaces_a_newer_one(pool):
    assert pool.report("a", {"cpu": 40}, age_s=5)["reason"] == "outdated"
    assert pool.request("next", CPU)["phase"] == "waiting"


def test_at_equal_times_the_later_message_wins():
    pool, report = Sandbox(), {"target": "a", "observed_at": "2030-03-17T17:46:40Z"}
    pool.send("capacity.reported", **report, capacity={"cpu": 1})
    assert pool.send("capacity.reported", **report, capacity=CPU)["available"] == {"cpu": "4"}


@pytest.mark.parametrize(("ahead_s", "reason"), [(59, None), (61, "clock_skew")])
def test_a_report_may_be_up_to_a_minute_ahead(ahead_s, reason):
    assert Sandbox().report("a", CPU, age_s=-ahead_s).get("reason") == reason


def test_a_failed_collection_makes_a_target_stale_and_leaves_its_workloads(pool):
    pool.report("a", {"cpu": 40}, current=False)
    assert pool.request("next", CPU)["detail"] == {"stale": 1}
    assert pool.state("w") == "running a"


@pytest.mark.parametrize(
    ("new_targets", "detail"), [("cordoned", {"cordoned": 1}), ("refused", {})]
)
def test_a_first_report_may_be_kept_from_taking_work(new_targets, detail):
    pool = Sandbox(new_targets=new_targets)
    pool.hosts(a=CPU)
    assert pool.request("w", CPU)["detail"] == detail


def test_a_workload_stays_while_two_targets_list_it_and_drifts_when_its_own_does_not(pool):
    pool.report("b", CPU, ready=["w"])
    assert pool.state("w") == "running a"
    pool.report("a", CPU)
    assert [(e["intended"], e["target"]) for e in pool.seen("workload.drifted")] == [("a", "b")]


def test_a_workload_drifts_when_collection_fails_on_its_own_target_and_another_lists_it(pool):
    pool.report("b", CPU, ready=["w"])
    pool.report("a", current=False)
    assert pool.state("w") == "running b"


def test_only_its_own_target_can_say_that_a_workload_finished(pool):
    pool.report("b", CPU, finished=["w"])
    assert pool.state("w") == "running a"
    pool.report("a", CPU, finished=["w"])
    assert pool.state("w") == "released finished"


@pytest.mark.parametrize("finished", [["w"], []])
def test_a_workload_that_failed_is_released_as_failed(pool, finished):
    pool.report("a", CPU, finished=finished, failed=["W"])
    assert pool.state("w") == "released finished"
    assert pool.states["w"]["failed"] is True
    assert pool.send("workload.deleted", workload="w")["failed"] is True


def test_a_workload_that_succeeded_is_not_released_as_failed(pool):
    pool.report("a", CPU, finished=["w", "other"], failed=["other"])
    assert "failed" not in pool.states["w"]


def test_a_target_cannot_take_an_id_that_is_still_leaving_it(pool):
    pool.send("workload.deleted", workload="w")
    assert pool.request("w", {})["detail"] == {"still_present": 1}
    pool.report("a", CPU, ready=["w"])
    assert pool.state("w") == "waiting no_eligible_target"
    pool.report("a", CPU)
    assert pool.state("w") == "placed a"


def test_a_report_observed_before_a_release_does_not_end_the_leaving(pool):
    pool.wait(10)
    pool.send("workload.deleted", workload="w")
    pool.report("a", CPU, age_s=5)
    assert pool.request("w", CPU)["detail"] == {"still_present": 1}


def test_a_request_is_adopted_where_even_an_old_report_lists_it():
    pool = Sandbox()
    pool.report("a", CPU, ready=["w"], age_s=3600)
    pool.request("w", CPU)
    assert [event["type"] for event in pool.events[1:]] == [
        "workload.confirmed",
        "workload.running",
    ]


def test_a_removed_target_loses_its_workloads_and_returns_only_by_configuration(pool):
    assert pool.send("target.removed", name="a")["reason"] == "in_use"
    pool.send("target.removed", name="a", force=True)
    assert pool.state("w") == "lost a"
    assert pool.report("a", CPU)["reason"] == "unknown_target"
    pool.send("target.configured", name="a")
    pool.report("a", CPU, ready=["w"])
    assert pool.state("w") == "running a"


def test_of_two_reports_of_one_time_the_later_sent_stands_whichever_is_handled_first():
    pool = Sandbox()
    for sent_ns, cpu in ((2, 8), (1, 4), (2, 8)):
        body = {"type": "capacity.reported", "observed_at": "2030-01-01T00:00:00Z"}
        data = json.dumps(body | {"capacity": {"cpu": cpu}}).encode()
        pool.deliver(parse_message("billet.v1.report.test.a", data, sent_ns=sent_ns))
    outcomes = [event.get("reason") or event["available"] for event in pool.events]
    assert outcomes == [{"cpu": "8"}, "outdated", {"cpu": "8"}]
